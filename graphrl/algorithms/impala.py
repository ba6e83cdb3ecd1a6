"""IMPALA (Espeholt et al., 2018, arXiv:1802.01561): an actor-critic whose workers may lag behind the learner."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from graphrl.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings
from graphrl.config.fields import default, setting
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.schedules import Schedule
from graphrl.core.specs import Arrays, Specs, Step
from graphrl.data.rollout import RolloutAdder
from graphrl.graph.objective import Batch, Objective


@dataclass(frozen=True, kw_only=True)
class IMPALASettings(PolicyGradientSettings):
    worker_mode: Literal["pipelined", "free_running"] = setting(  # type: ignore[assignment]
        "pipelined", "pipelined is reproducible; free_running never waits for a slow worker.", needs=("workers",)
    )
    num_envs: int = default(8)
    rollout_steps: int = default(40)
    batch_size: int | None = default(320)
    n_epochs: int = default(1)
    sequence_length: int = setting(20, "The steps of a trajectory, over which V-trace and any LSTM run.", at_least=1)
    gae_lambda: float = setting(1, "V-trace's lambda, a factor on each trace coefficient.", at_least=0, at_most=1)
    learning_rate: Schedule = default(1e-3)
    ent_coef: Schedule = default(0.01)
    rho_clip: float = setting(1, "The upper limit of the importance weights of TD errors and advantages.", above=0)
    c_clip: float = setting(1, "The upper limit of the trace coefficients.", above=0)
    normalize_advantage: ClassVar[bool] = False  # type: ignore[misc]
    unbiased_advantage_std: ClassVar[bool] = False  # type: ignore[misc]
    balance_minibatches: ClassVar[bool] = False  # type: ignore[misc]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_sequences()
        if self.c_clip > self.rho_clip:
            raise InputError("V-trace needs a c_clip that is at most rho_clip. Lower c_clip.")


class TrajectoryAdder(RolloutAdder):
    """Stores what V-trace needs. `final_value` is the worker's value of the last observation before a time limit."""

    computed, needs_values = ("reward", "done", "final_value"), False

    def compute(self, rollout: Step, value: np.ndarray, next_value: np.ndarray) -> Arrays:
        return {"reward": rollout.reward, "done": rollout.done, "final_value": next_value}


class IMPALA(PolicyGradient[IMPALASettings]):
    """IMPALA: an actor-critic that corrects for stale rollouts with V-trace, so that workers never wait for updates."""

    settings_class, trains_on_sequences = IMPALASettings, True
    key_settings = (
        "learning_rate", "gamma", "workers", "num_envs", "rollout_steps",
        "batch_size", "sequence_length", "ent_coef", "lstm_size", "worker_mode",
    )  # fmt: skip

    def __init__(self, settings: IMPALASettings, specs: Specs) -> None:
        super().__init__(settings, specs)
        if self.value_heads():
            raise InputError(f"V-trace trains one value, but {settings.algo} has value_heads. Subclass PPO instead.")

    def adder(self) -> TrajectoryAdder:
        return TrajectoryAdder()

    def objective(self, batch: Batch) -> Objective:
        s = self.settings
        pi, value, state = self.networks(batch.obs, batch.state, batch.first, training=True)
        log_prob, entropy = pi.log_prob(batch.action), pi.entropy()
        ratio = tf.exp(log_prob - batch.log_prob)
        target, advantage = self.vtrace(batch, ratio, value, self.networks(batch.last_obs, state)[1])

        # Policy:  maximize log pi(a | s) A + ent_coef * entropy.   Value:  V(s) -> v
        policy_loss = -log_prob * advantage - batch.ent_coef * entropy
        stats = {"entropy": entropy, "clip_fraction": tf.cast(ratio > s.rho_clip + 1e-3, tf.float32)}
        return Objective(self.losses(policy_loss, s.vf_coef * tf.square(value - target)), stats=stats)

    def vtrace(
        self, batch: Batch, ratio: tf.Tensor, value: tf.Tensor, last_value: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return each step's value target v and advantage A, without gradients. `last_value` is [B], the rest [B * T].

        v_t - V_t = rho_t delta_t + gamma c_t (v_t+1 - V_t+1),   delta_t = r_t + gamma V_t+1 - V_t
        A_t = rho_t (r_t + gamma v_t+1 - V_t),   rho = min(rho_clip, ratio),   c = lambda min(c_clip, ratio)
        """
        s, columns = self.settings, (ratio, value, batch.reward, batch.done, batch.final_value)
        ratio, value, reward, done, final_value = (tf.reshape(x, [-1, s.sequence_length]) for x in columns)
        rho, c = tf.minimum(ratio, s.rho_clip), s.gae_lambda * tf.minimum(ratio, s.c_clip)
        next_value = tf.where_v2(done > 0, final_value, tf.concat([value[:, 1:], last_value[:, None]], axis=1))
        delta, carry = reward + s.gamma * next_value - value, s.gamma * (1 - done)
        corrections = [tf.zeros_like(last_value)]  # v - V, from the trajectory's end back to its start.
        for term, factor in zip(*(tf.unstack(x, axis=1)[::-1] for x in (rho * delta, carry * c)), strict=True):
            corrections.append(term + factor * corrections[-1])
        correction = tf.stack(corrections[::-1], axis=1)
        target, advantage = value + correction[:, :-1], rho * (delta + carry * correction[:, 1:])
        return tf.stop_gradient(tf.reshape(target, [-1])), tf.stop_gradient(tf.reshape(advantage, [-1]))
