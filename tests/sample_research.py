"""Algorithms that use step info, `next_obs`, value heads and `rollout_outputs`, and report what they were given."""

import gymnasium as gym
import numpy as np

from graphrl.extend import (
    DQN,
    DRQN,
    PPO,
    Categoricals,
    Loss,
    Objective,
    OnPolicyAlgorithm,
    Policy,
    ValueHead,
    scope,
    tf,
    variable,
)


class Clock(gym.Env):
    """Three steps with reward 1. The observation is the time, and the cost is ten times the time after the step."""

    observation_space, action_space = gym.spaces.Box(0, 3, (1,)), gym.spaces.Discrete(2)

    def __init__(self, terminates=False):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        ends = self.t == 3
        return np.float32([self.t]), 1.0, ends and self.terminates, ends and not self.terminates, {"cost": 10 * self.t}


class ReadsInfo:
    def objective(self, batch):
        objective = super().objective(batch)
        return Objective(objective.losses, objective.priority, {"cost": batch.info["cost"]})


class DQNWithInfo(ReadsInfo, DQN):
    pass


class DRQNWithInfo(ReadsInfo, DRQN):
    pass


class KnownValues(OnPolicyAlgorithm):
    """Its heads' values are 1, 2, 3 and 4 times the observation plus one, whatever it is trained on."""

    action_kinds = ("Discrete",)

    def value_heads(self):
        return {
            "cost": ValueHead("cost", gamma=0.5, weight=0.1),
            "bonus": ValueHead("next_time", gamma=0.25, episodic=False),
            "short": ValueHead("reward", gamma=0, normalize=True),
        }

    def policy(self, obs, state):
        predicted_cost = -obs["obs"][:, 0]  # It must not stand in for the head's reward of the same name.
        return Policy(tf.zeros(tf.shape(obs["obs"])[:1], tf.int32), extras={"cost": predicted_cost})

    def value(self, obs, state):
        return (obs["obs"] + 1) * [1.0, 2, 3, 4]

    def rollout_outputs(self, batch):
        return {"next_time": batch.next_obs["obs"][:, 0], "unread": batch.info["cost"] + batch.reward}

    def objective(self, batch):
        with scope("main/unused"):
            loss = variable("x", [], 0.0) * batch.next_obs["obs"][:, 0] * batch.next_time
        return Objective({"unused": Loss(loss, trains="main/unused")}, stats={"cost": batch.info["cost"]})


class CostPPO(ReadsInfo, PPO):
    def value_heads(self):
        return {"cost": ValueHead("cost", gamma=0.5), "bonus": ValueHead("bonus", normalize=True, episodic=False)}

    def rollout_outputs(self, batch):
        with scope("main/bonus", trainable=False):
            return {"bonus": tf.square(self.nets.head("output", self.nets.encode(batch.next_obs), 1)[:, 0])}

    def objective(self, batch):
        objective = super().objective(batch)
        return Objective(objective.losses, stats=objective.stats | {"next_time": self.nets.encode(batch.next_obs)})


class HeadWithoutReward(PPO):
    def value_heads(self):
        return {"cost": ValueHead("cots")}


class HeadWithoutValue(KnownValues):
    def value(self, obs, state):
        return obs["obs"][:, 0]


class Reinforce(OnPolicyAlgorithm):
    """It has no critic."""

    action_kinds = ("Discrete",)

    def pi(self, obs):
        with scope("main/policy"):
            logits = self.nets.head("output", self.nets.encode(obs), self.specs.action.choices[0])
        return Categoricals(logits, self.specs.action)

    def policy(self, obs, state):
        return Policy(self.pi(obs).mode(), self.pi(obs).sample())

    def objective(self, batch):
        return Objective({"policy": Loss(-self.pi(batch.obs).log_prob(batch.action) * batch.advantage, "main/policy")})
