"""The policy of an imported agent whose algorithm graphrl lacks. It acts, and cannot be trained."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from graphrl.algorithms.base import Agent, Policy
from graphrl.backend import tf
from graphrl.config.fields import setting
from graphrl.config.settings import AgentSettings
from graphrl.graph.distributions import Categoricals, tanh_gaussian
from graphrl.graph.objective import Batch, Objective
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

    def policy(self, obs: Obs, state: tf.Tensor) -> Policy:
        s, action = self.settings, self.specs.action
        size = sum(action.choices) if action.kind != "Box" else action.size * (1 + (s.output == "tanh_gaussian"))
        with scope("main/policy"):
            output = self.nets.head("output", self.nets.hidden(self.nets.encode(obs)), size)
            if action.kind != "Box":
                pi = Categoricals(output, action)
                return Policy(pi.mode(), pi.sample() if s.output == "softmax" else None)
            if s.output == "linear":
                return Policy(output)
            middle, reach = (variable(name, [action.size], 0.0, trainable=False) for name in ("middle", "reach"))
        if s.output == "tanh":
            output = tf.clip_by_value(output, -s.output_clip, s.output_clip) if s.output_clip else output
            return Policy(middle + reach * tf.tanh(output))
        mean, log_std = tf.split(output, 2, axis=1)
        draw = tanh_gaussian(mean, tf.clip_by_value(log_std, -20, 2))
        return Policy(middle + reach * draw.mode, middle + reach * draw.action)

    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        return tf.fill(tf.shape(state)[:1], float("nan"))

    def objective(self, batch: Batch) -> Objective:
        raise TypeError("An imported policy has no losses.")
