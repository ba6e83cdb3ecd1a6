"""Proximal Policy Optimization (Schulman et al., 2017, arXiv:1707.06347)."""

from __future__ import annotations

from dataclasses import dataclass

from graphrl.algorithms.base import Algorithm, Batch, Loss, Objective, Policy
from graphrl.backend import tf
from graphrl.config.fields import replaced_by, setting
from graphrl.config.settings import RolloutSettings
from graphrl.errors import InputError
from graphrl.graph.distributions import Categoricals, Gaussian
from graphrl.graph.observations import Obs
from graphrl.graph.recurrent import lstm
from graphrl.graph.variables import scope, variable
from graphrl.schedules import Schedule
from graphrl.specs import Specs


@dataclass(frozen=True, kw_only=True)
class PPOSettings(RolloutSettings):
    """The defaults are those of OpenAI Baselines' ppo2 for MuJoCo, without normalization and value clipping."""

    learning_rate: Schedule = replaced_by("policy_learning_rate", "value_learning_rate")
    clip_range: Schedule = setting(0.2, "How far the probability ratio may move before it stops paying.", at_least=0)
    value_clip: float | None = setting(None, "Clip each value to this distance from the rollout's.", above=0)
    ent_coef: Schedule = setting(0, "The weight of the entropy bonus.", at_least=0)
    vf_coef: float = setting(0.5, "The weight of the value's squared error.", above=0)
    policy_learning_rate: Schedule | None = setting(None, "The policy's own learning rate.", at_least=0)
    value_learning_rate: Schedule | None = setting(None, "The value's own learning rate.", at_least=0)
    shared_network: bool = setting(False, "Policy and value share all but their output layers.")
    separate_optimizers: bool = setting(
        False, "Each loss moves the shared layers by its own Adam, rate and clipping.", needs=("shared_network",)
    )
    log_std_init: float = setting(0, "The first log deviation of a Gaussian policy.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.norm == "batch":
            raise InputError("Batch norm would make PPO's first ratio differ from 1. Set norm to layer or none.")


class PPO(Algorithm[PPOSettings]):
    """Proximal Policy Optimization: a clipped policy gradient on fresh rollouts."""

    settings_class = PPOSettings
    action_kinds = ("Box", "Discrete", "MultiDiscrete", "MultiBinary")
    unit_actions = False  # The Gaussian is in the environment's units, and is clipped only on its way there.
    scheduled = ("clip_range", "ent_coef")

    def __init__(self, settings: PPOSettings, specs: Specs) -> None:
        super().__init__(settings, specs)
        self.clips_jointly = not settings.separate_optimizers
        if settings.log_std_init and specs.action.kind != "Box":
            raise InputError(f"log_std_init has no effect on {specs.action.kind} actions. Leave it out.")

    @property
    def bodies(self) -> tuple[str, ...]:
        return ("shared",) if self.settings.shared_network else ("policy", "value")

    @property
    def state_size(self) -> int:
        return 2 * self.settings.lstm_size * len(self.bodies)

    def networks(
        self, obs: Obs, state: tf.Tensor, first: tf.Tensor | None = None
    ) -> tuple[Gaussian | Categoricals, tf.Tensor, tf.Tensor | None]:
        """The policy's distribution, the value and the next state. With `first`, [B, T], the rows are sequences."""
        s, action = self.settings, self.specs.action
        features, states = [], tf.split(state, len(self.bodies), axis=1) if s.lstm_size else []
        for i, body in enumerate(self.bodies):
            with scope(f"main/{body}"):
                x = self.nets.encode(obs)
                if s.lstm_size:
                    x, states[i] = lstm("lstm", x, states[i], first)
                features.append(self.nets.hidden(x))
        with scope("main/value"):
            value = tf.squeeze(self.nets.head("output", features[-1], 1), axis=1)
        with scope("main/policy"):
            pi: Gaussian | Categoricals
            if action.kind == "Box":
                mean = self.nets.head("output", features[0], action.size, gain=0.01)
                pi = Gaussian(mean, variable("log_std", [action.size], s.log_std_init))
            else:
                pi = Categoricals(self.nets.head("output", features[0], sum(action.choices), gain=0.01), action)
        return pi, value, tf.concat(states, axis=1) if states else None

    def policy(self, obs: Obs, state: tf.Tensor) -> Policy:
        pi, _, next_state = self.networks(obs, state)
        action = pi.sample()
        return Policy(pi.mode(), action, next_state, extras={"log_prob": pi.log_prob(action)})

    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        return self.networks(obs, state)[1]

    def objective(self, batch: Batch) -> Objective:
        s = self.settings
        if s.lstm_size:
            batch = batch.per_step("action", "log_prob", "value", "value_target", "advantage")
        pi, value, _ = self.networks(batch.obs, getattr(batch, "state", None), getattr(batch, "first", None))

        # Policy:  maximize min(r A, clip(r) A) + ent_coef * entropy,  r = pi(a | s) / pi_old(a | s)
        log_ratio = pi.log_prob(batch.action) - batch.log_prob
        ratio, entropy = tf.exp(log_ratio), pi.entropy()
        clipped = tf.clip_by_value(ratio, 1 - batch.clip_range, 1 + batch.clip_range)
        surrogate = tf.minimum(ratio * batch.advantage, clipped * batch.advantage)
        policy_loss = -surrogate - batch.ent_coef * entropy

        # Value:  V(s) -> the lambda-return. With value_clip, moving further than that from the old value gains nothing.
        error = tf.square(value - batch.value_target)
        if s.value_clip:
            near = batch.value + tf.clip_by_value(value - batch.value, -s.value_clip, s.value_clip)
            error = tf.maximum(error, tf.square(near - batch.value_target))
        value_loss = s.vf_coef * error

        losses = {"policy": Loss(policy_loss, trains="main/policy"), "value": Loss(value_loss, trains="main/value")}
        if s.separate_optimizers:
            losses = {name: Loss(loss.value, trains=(*loss.scopes, "main/shared")) for name, loss in losses.items()}
        elif s.shared_network:
            losses["policy"] = Loss(policy_loss + value_loss, trains=("main/policy", "main/shared"))
        stats = {
            "entropy": entropy,
            "approx_kl": ratio - 1 - log_ratio,  # Unbiased for KL(pi_old || pi), and never negative.
            "clip_fraction": tf.cast(tf.abs(ratio - 1) > batch.clip_range, tf.float32),
        }
        return Objective(losses, stats=stats)
