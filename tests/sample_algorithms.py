"""Algorithms with one quirk each, written on the public API alone."""

import dataclasses

import numpy as np

from graphrl.extend import (
    A2C,
    DDPG,
    DQN,
    DRQN,
    PPO,
    SGD,
    Adder,
    Column,
    Exploration,
    Loss,
    Objective,
    OfflineAlgorithm,
    Optimizer,
    Policy,
    RolloutAdder,
    dense,
    normal,
    scope,
    tf,
)


def doubled_in_training(x, training):
    return 2 * x if training else x


class Echo:
    """Adds an extra that is ten times the observation, and logs how far the batch's copy is from that."""

    def policy(self, obs, state):
        policy = super().policy(obs, state)
        return dataclasses.replace(policy, extras=policy.extras | {"echo": 10 * obs["obs"], "unread": obs["obs"]})

    def objective(self, batch):
        objective = super().objective(batch)
        return dataclasses.replace(objective, stats={"echo": batch.echo, "miss": tf.abs(self.miss(batch))})

    def miss(self, batch):
        return batch.echo - 10 * batch.obs["obs"]


class EchoDQN(Echo, DQN):
    pass


class EchoA2C(Echo, A2C):
    pass


class EchoDRQN(Echo, DRQN):
    def miss(self, batch):
        start, length = self.settings.burn_in, self.settings.sequence_length
        obs = tf.reshape(batch.obs["obs"], [-1, batch.first.shape[1], 1])[:, start : start + length]
        return (batch.echo - 10 * obs) * batch.mask[:, :, None]


class Cloning(OfflineAlgorithm):
    """Behaviour cloning of continuous actions."""

    action_kinds = ("Box",)

    def policy(self, obs, state):
        with scope("main/actor"):
            return Policy(greedy=dense("output", self.nets.encode(obs), self.specs.action.size))

    def value(self, obs, state):
        return tf.zeros(tf.shape(obs["obs"])[:1])

    def objective(self, batch):
        error = self.policy(batch.obs, None).greedy - batch.action
        return Objective({"actor": Loss(tf.reduce_sum(tf.square(error), axis=1), trains="main/actor")})


class EchoCloning(Echo, Cloning):
    pass


class Ends(Adder):
    """Stores only the last step of each episode, with a column of its own."""

    def __init__(self):
        self.columns = dict.fromkeys(("obs", "next_obs", "action"), Column((1,)))
        self.columns |= dict.fromkeys(("reward", "discount", "length"), Column(()))
        self.length = 0

    def abandon(self, envs):
        self.length = 0

    def add(self, step):
        self.length += 1
        if not step.done[0]:
            return {}
        length, self.length = self.length, 0
        items = {"action": step.action, "reward": step.reward, "discount": np.zeros(1), "length": np.array([length])}
        return items | {"obs": step.obs["obs"], "next_obs": step.next_obs["obs"]}


class OnlyEnds(DDPG):
    def adder(self, extras):
        return Ends()

    def objective(self, batch):
        return dataclasses.replace(super().objective(batch), stats={"length": batch.length, "reward": batch.reward})


class Rewards(RolloutAdder):
    computed, standardized, logged = ("gain", "centred"), ("centred",), ("top",)

    def compute(self, rollout, value, next_value):
        return {"gain": rollout.reward, "centred": rollout.reward}

    def statistics(self, computed):
        return {"top": float(computed["gain"].max())}


class Reinforce(A2C):
    """Has no column or loss called value, log_prob or advantage, and stops after its second epoch's statistics."""

    def adder(self):
        return Rewards()

    def policy(self, obs, state):
        return dataclasses.replace(super().policy(obs, state), extras={})

    def objective(self, batch):
        assert not {"value", "log_prob", "advantage"} & set(vars(batch))
        loss = Loss(-self.networks(batch.obs, None)[0].log_prob(batch.action) * batch.centred, trains="main/policy")
        return Objective({"actor": loss}, stats={"gain": batch.gain, "spread": tf.square(batch.centred)})

    epochs = 0

    def stop_early(self, stats):
        self.epochs += 1
        return stats["gain"] == 3.75 and self.epochs % 2 == 0


class SignDescent(Optimizer):
    def build(self):
        self.counts = self.slots("count")

    def apply(self, gradients, rate):
        steps = [var.assign_sub(rate * tf.sign(g)) for var, g in zip(self.variables, gradients, strict=True)]
        return tf.group(steps, [count.assign_add(tf.ones(count.shape)) for count in self.counts])


class OwnOptimizers(DDPG):
    def objective(self, batch):
        critic, actor = super().objective(batch).losses.values()
        critic, actor = (
            dataclasses.replace(critic, optimizer=SGD()),
            dataclasses.replace(actor, optimizer=SignDescent()),
        )
        return Objective({"critic": critic, "actor": actor})


class Staged(PPO):
    def losses(self, policy_loss, value_loss):
        return {"value": Loss(value_loss, "main/value"), "policy": Loss(policy_loss, "main/policy", stage=1)}


class NoisyLoss(A2C):
    def objective(self, batch):
        each_row, whole_batch = normal(tf.shape(batch.action))[:, 0], normal([])
        batch.advantage += each_row + whole_batch
        return Objective(super().objective(batch).losses, stats={"each_row": each_row, "whole_batch": whole_batch})


class Fading(Exploration):
    """Scales the action down in each episode. It ignores the mask of `reset`, so it needs a single environment."""

    size = 1.0

    def choose(self, policy, step, rng):
        self.size *= 0.5
        return policy["sample"] * self.size

    def reset(self, envs):
        self.size = 1.0


class OnlyEndsFading(OnlyEnds):
    def exploration(self):
        return Fading()


class Counts(Exploration):
    def __init__(self):
        self.steps = iter(range(100))

    def choose(self, policy, step, rng):
        return policy["sample"] / (1 + next(self.steps))


class Counting(DDPG):
    def exploration(self):
        return Counts()
