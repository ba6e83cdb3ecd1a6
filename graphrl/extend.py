"""The public building blocks for a custom algorithm, network, optimizer, exploration, adder or callback."""

from graphrl.algorithms.a2c import A2C
from graphrl.algorithms.base import Algorithm, ConstrainedProblem, OfflineAlgorithm, OnPolicyAlgorithm, Policy
from graphrl.algorithms.bc import BC
from graphrl.algorithms.c51 import C51
from graphrl.algorithms.cql import CQL
from graphrl.algorithms.d4pg import D4PG
from graphrl.algorithms.ddpg import DDPG
from graphrl.algorithms.dqn import DQN, DQNSettings
from graphrl.algorithms.drqn import DRQN
from graphrl.algorithms.iqn import IQN
from graphrl.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings
from graphrl.algorithms.ppo import PPO, PPOSettings
from graphrl.algorithms.sac import SAC, SACSettings
from graphrl.algorithms.td3 import TD3, TD3Settings
from graphrl.algorithms.td3_bc import TD3BC
from graphrl.algorithms.trpo import TRPO
from graphrl.algorithms.vpg import VPG
from graphrl.config.fields import default, setting
from graphrl.config.training import OfflineSettings, ReplaySettings, RolloutSettings
from graphrl.core.backend import tf
from graphrl.core.schedules import Schedule
from graphrl.core.specs import Column, Step
from graphrl.data.adder import Adder
from graphrl.data.advantages import AdvantageAdder
from graphrl.data.exploration import Boltzmann, EpsilonGreedy, Exploration, GaussianNoise, OrnsteinUhlenbeckNoise
from graphrl.data.n_step import NStepAdder
from graphrl.data.rollout import RolloutAdder
from graphrl.data.value_heads import ValueHead
from graphrl.graph.context import normal, uniform
from graphrl.graph.distributions import Categoricals, Gaussian, masked, select, tanh_gaussian
from graphrl.graph.encoders import Encoder
from graphrl.graph.layers import batch_norm, conv2d, dense
from graphrl.graph.losses import quantile_midpoints, quantile_regression, regression, td_error
from graphrl.graph.objective import Batch, Loss, Objective
from graphrl.graph.optimizers import SGD, Adam, Optimizer, RMSProp
from graphrl.graph.recurrent import lstm
from graphrl.graph.support import Support
from graphrl.graph.variables import scope, variable
from graphrl.training.callback import Callback

__all__ = [
    "A2C",
    "BC",
    "C51",
    "CQL",
    "D4PG",
    "DDPG",
    "DQN",
    "DRQN",
    "IQN",
    "PPO",
    "SAC",
    "SGD",
    "TD3",
    "TD3BC",
    "TRPO",
    "VPG",
    "Adam",
    "Adder",
    "AdvantageAdder",
    "Algorithm",
    "Batch",
    "Boltzmann",
    "Callback",
    "Categoricals",
    "Column",
    "ConstrainedProblem",
    "DQNSettings",
    "Encoder",
    "EpsilonGreedy",
    "Exploration",
    "Gaussian",
    "GaussianNoise",
    "Loss",
    "NStepAdder",
    "Objective",
    "OfflineAlgorithm",
    "OfflineSettings",
    "OnPolicyAlgorithm",
    "Optimizer",
    "OrnsteinUhlenbeckNoise",
    "PPOSettings",
    "Policy",
    "PolicyGradient",
    "PolicyGradientSettings",
    "RMSProp",
    "ReplaySettings",
    "RolloutAdder",
    "RolloutSettings",
    "SACSettings",
    "Schedule",
    "Step",
    "Support",
    "TD3Settings",
    "ValueHead",
    "batch_norm",
    "conv2d",
    "default",
    "dense",
    "lstm",
    "masked",
    "normal",
    "quantile_midpoints",
    "quantile_regression",
    "regression",
    "scope",
    "select",
    "setting",
    "tanh_gaussian",
    "td_error",
    "tf",
    "uniform",
    "variable",
]
