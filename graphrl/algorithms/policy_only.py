"""The policy of an imported agent whose algorithm graphrl does not implement. It can act, but not train."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from graphrl.algorithms.base import Agent, Policy
from graphrl.config.fields import setting
from graphrl.config.settings import AgentSettings
from graphrl.core.backend import tf
from graphrl.graph.distributions import Categoricals, distribution_outputs, masked, squashed_outputs, tanh_gaussian
from graphrl.graph.objective import Batch, Objective, Tensors
from graphrl.graph.observations import Obs
from graphrl.graph.variables import scope, variable


@dataclass(frozen=True, kw_only=True)
class PolicyOnlySettings(AgentSettings):
    output: Literal["argmax", "softmax", "linear", "tanh", "tanh_gaussian"] = setting(
        "linear", "How the output layer becomes an action."
    )
    output_clip: float | None = setting(None, "Clip the output to +/- this value before the tanh.", above=0)


class PolicyOnly(Agent[PolicyOnlySettings]):
    settings_class = PolicyOnlySettings
    action_kinds = ("Box", "Discrete", "MultiDiscrete", "MultiBinary")
    unit_actions = False

    def output(self, obs: Obs) -> tf.Tensor:
        s, action = self.settings, self.specs.action
        if action.kind != "Box":
            size = sum(action.choices)
        else:
            size = 2 * action.size if s.output == "tanh_gaussian" else action.size
        with scope("main/policy"):
            return masked(self.nets.head("output", self.nets.hidden(self.nets.encode(obs)), size), obs)

    def action_bounds(self) -> list[tf.Tensor]:
        """Return the centre and the half-width of the action bounds."""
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
        centre, half_width = self.action_bounds()
        if s.output == "tanh":
            output = tf.clip_by_value(output, -s.output_clip, s.output_clip) if s.output_clip else output
            return Policy(centre + half_width * tf.tanh(output))
        sample = tanh_gaussian(*self.gaussian(output))
        return Policy(centre + half_width * sample.mode, centre + half_width * sample.action)

    def internals(self, obs: Obs, state: tf.Tensor, action: tf.Tensor) -> Tensors:
        if self.settings.output == "softmax":
            return distribution_outputs(Categoricals(self.output(obs), self.specs.action), action)
        if self.settings.output == "tanh_gaussian":
            centre, half_width = self.action_bounds()
            return squashed_outputs(*self.gaussian(self.output(obs)), (action - centre) / half_width, half_width)
        return {}

    def objective(self, batch: Batch) -> Objective:
        raise TypeError("An imported policy has no losses.")
