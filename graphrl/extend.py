"""What a user's own algorithm, network or callback needs."""

from graphrl.algorithms.base import Algorithm, Policy
from graphrl.backend import tf
from graphrl.config.fields import default, setting
from graphrl.config.training import ReplaySettings
from graphrl.data.exploration import Exploration, GaussianNoise
from graphrl.graph.context import normal
from graphrl.graph.encoders import Encoder
from graphrl.graph.layers import conv2d, dense
from graphrl.graph.losses import regression, td_error
from graphrl.graph.objective import Batch, Loss, Objective
from graphrl.graph.variables import scope, variable
from graphrl.results import Callback
from graphrl.schedules import Schedule

__all__ = [
    "Algorithm",
    "Batch",
    "Callback",
    "Encoder",
    "Exploration",
    "GaussianNoise",
    "Loss",
    "Objective",
    "Policy",
    "ReplaySettings",
    "Schedule",
    "conv2d",
    "default",
    "dense",
    "normal",
    "regression",
    "scope",
    "setting",
    "td_error",
    "tf",
    "variable",
]
