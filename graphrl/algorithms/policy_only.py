"""The policy of an imported agent whose algorithm graphrl lacks. It acts, and cannot be trained."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from graphrl.algorithms.base import Agent, Policy
from graphrl.config.fields import setting
from graphrl.config.settings import AgentSettings
from graphrl.core.backend import tf
from graphrl.graph.distributions import Categoricals, describe, describe_squashed, tanh_gaussian
from graphrl.graph.objective import Batch, Objective, Tensors
from graphrl.graph.observations import Obs
from graphrl.graph.variables import scope, variable


@dataclass(frozen=True, kw_only=True)
class PolicyOnlySettings(AgentSettings):
    output: Literal["argmax", "softmax", "linear", "tanh", "tanh_gaussian"] = setting(
        "linear", "What turns the output layer into an action."
    )
    output_clip: float | None = setting(None, "Clip the output to this size before the tanh.", above=0)


class PolicyOnly(Agent[PolicyOnlySettings]):
    settings_class = PolicyOnlySettings
    action_kinds = ("Box", "Discrete", "MultiDiscrete", "MultiBinary")
    unit_actions = has_critic = False

    def output(self, obs: Obs) -> tf.Tensor:
        s, action = self.settings, self.specs.action
        size = sum(action.choices) if action.kind != "Box" else action.size * (1 + (s.output == "tanh_gaussian"))
        with scope("main/policy"):
            return self.nets.head("output", self.nets.hidden(self.nets.encode(obs)), size)

    def range(self) -> list[tf.Tensor]:
        """The middle of the actions, and how far they reach from it."""
        with scope("main/policy"):
            return [variable(name, [self.specs.action.size], 0.0, trainable=False) for name in ("middle", "reach")]

    def gaussian(self, output: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        mean, log_std = tf.split(output, 2, axis=1)
        return mean, tf.clip_by_value(log_std, -20, 2)

    def policy(self, obs: Obs, state: tf.Tensor) -> Policy:
        s, output = self.settings, self.output(obs)
        if self.specs.action.kind != "Box":
            pi = Categoricals(output, self.specs.action)
            return Policy(pi.mode(), pi.sample() if s.output == "softmax" else None)
        if s.output == "linear":
            return Policy(output)
        middle, reach = self.range()
        if s.output == "tanh":
            output = tf.clip_by_value(output, -s.output_clip, s.output_clip) if s.output_clip else output
            return Policy(middle + reach * tf.tanh(output))
        draw = tanh_gaussian(*self.gaussian(output))
        return Policy(middle + reach * draw.mode, middle + reach * draw.action)

    def internals(self, obs: Obs, state: tf.Tensor, action: tf.Tensor) -> Tensors:
        if self.settings.output == "softmax":
            return describe(Categoricals(self.output(obs), self.specs.action), action)
        if self.settings.output == "tanh_gaussian":
            middle, reach = self.range()
            return describe_squashed(*self.gaussian(self.output(obs)), (action - middle) / reach, reach)
        return {}

    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        return tf.fill(tf.shape(state)[:1], float("nan"))

    def objective(self, batch: Batch) -> Objective:
        raise TypeError("An imported policy has no losses.")
