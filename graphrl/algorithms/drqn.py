"""Recurrent DQN (Hausknecht and Stone, 2015, arXiv:1507.06527), and R2D2's additions (Kapturowski et al., 2019)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphrl.algorithms.base import Policy
from graphrl.algorithms.dqn import DQN, DQNSettings
from graphrl.algorithms.q_network import greedy_policy
from graphrl.config.fields import default, setting
from graphrl.config.training import SequenceSettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.specs import Arrays, Columns
from graphrl.data.adder import Adder
from graphrl.data.sequences import SequenceAdder
from graphrl.graph.distributions import masked, select
from graphrl.graph.losses import regression, squash, td_error, unsquash
from graphrl.graph.objective import Batch, Loss, Objective
from graphrl.graph.observations import Obs
from graphrl.graph.recurrent import lstm, time_slice
from graphrl.graph.variables import scope


@dataclass(frozen=True, kw_only=True)
class DRQNSettings(DQNSettings, SequenceSettings):
    batch_size: int = default(16)
    n_step: int = default(3)
    hidden_sizes: tuple[int, ...] = default((128,))
    obs_low: ClassVar[None] = None  # type: ignore[misc]
    obs_high: ClassVar[None] = None  # type: ignore[misc]
    lstm_size: int = setting(128, "The size of the LSTM, which precedes the hidden layers.", at_least=1)
    stored_state: bool = setting(True, "Start each sequence from the actor's stored LSTM state, not from zeros.")
    previous_action_and_reward: bool = setting(False, "Feed the previous action and reward to the LSTM, as in R2D2.")
    value_rescaling: bool = setting(False, "Learn h(Q), R2D2's square-root rescaling, instead of Q.")
    priority_max_share: float = setting(
        0.9, "The weight of the maximum TD error in a sequence's priority; the mean has the rest.",
        at_least=0, at_most=1, needs=("prioritized",),
    )  # fmt: skip

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.norm == "batch":
            raise InputError("Batch norm would include the sequences' padding. Set norm to layer or none.")


class DRQN(DQN):
    """Recurrent DQN on replayed sequences; R2D2 is a preset."""

    settings: DRQNSettings
    settings_class = DRQNSettings
    key_settings = (
        "learning_rate", "gamma", "lstm_size", "sequence_length", "burn_in",
        "batch_size", "train_freq", "target_period", "n_step", "epsilon",
    )  # fmt: skip

    @property
    def state_size(self) -> int:
        return 2 * self.settings.lstm_size + self.feedback_size

    @property
    def feedback_size(self) -> int:
        return self.specs.action.choices[0] + 1 if self.settings.previous_action_and_reward else 0

    def adder(self, extras: Columns) -> Adder:
        s = self.settings
        return SequenceAdder(
            self.specs, s.num_envs, n=s.n_step, gamma=s.gamma, length=s.sequence_length, burn_in=s.burn_in,
            period=s.sequence_period or s.sequence_length, state_size=self.state_size,
            feedback_size=self.feedback_size, extras=extras,
        )  # fmt: skip

    def unroll(
        self, net: str, obs: Obs, state: tf.Tensor, first: tf.Tensor | None = None, *, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the Q-values and the final state. The values are [B, A], or [B, T, A] if `first` is given."""
        with scope(f"{net}/q"):
            x = self.nets.encode(obs, training=training)
            if self.feedback_size:  # The tanh keeps a raw reward of any size in range.
                x = tf.concat([x, obs["previous"][:, :-1], tf.tanh(obs["previous"][:, -1:])], axis=1)
            features, state = lstm("lstm", x, state, first)
            q = masked(self.q_head(self.q_hidden(features, training=training), training=training), obs)
        return q if first is None else tf.reshape(q, [-1, first.shape[1], q.shape[1]]), state

    def adapt_weights(self, loaded: Arrays, current: Arrays) -> Arrays:
        """Pad the LSTM's input kernel with zeros if it was trained without the previous action and reward."""
        name = "main/q/lstm/input/kernel"
        if name in loaded and name in current and len(loaded[name]) + self.feedback_size == len(current[name]):
            return loaded | {name: np.pad(loaded[name], [(0, self.feedback_size), (0, 0)])}
        return loaded

    def unscaled(self, q: tf.Tensor) -> tf.Tensor:
        return unsquash(q) if self.settings.value_rescaling else q

    def policy(self, obs: Obs, state: tf.Tensor) -> Policy:
        if not self.feedback_size:
            q, state = self.unroll("main", obs, state)
            return greedy_policy(self.unscaled(q), state)
        state, previous = tf.split(state, [2 * self.settings.lstm_size, self.feedback_size], axis=1)
        q, state = self.unroll("main", obs | {"previous": previous}, state)
        # The next state has the greedy action and no reward. `Actor.add_feedback` fills in the real ones.
        greedy_action = tf.one_hot(tf.argmax(q, axis=1), self.feedback_size)
        return greedy_policy(self.unscaled(q), tf.concat([state, greedy_action], axis=1))

    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(self.policy(obs, state).extras["q"], axis=1)

    def objective(self, batch: Batch) -> Objective:
        """Build the loss on sequences of `burn_in` warm-up steps, T trained steps and n steps to bootstrap from."""
        s, length = self.settings, batch.first.shape[1]
        start, end = s.burn_in, s.burn_in + s.sequence_length
        inputs = batch.obs
        state = batch.state if s.stored_state else tf.zeros_like(batch.state)
        if self.feedback_size:
            inputs = inputs | {"previous": batch.per_step("previous").previous}
            state = state[:, : -self.feedback_size]

        def unroll(net: str, state: tf.Tensor, begin: int, stop: int) -> tuple[tf.Tensor, tf.Tensor]:
            obs = time_slice(inputs, length, begin, stop)
            trained = net == "main" and begin == start
            return self.unroll(net, obs, state, batch.first[:, begin:stop], training=trained)

        target_q, _ = unroll("target", state, 0, length)
        if s.burn_in:
            state = tf.stop_gradient(unroll("main", state, 0, start)[1])
        online_q, state = unroll("main", state, start, end)
        lookahead_q, _ = unroll("main", state, end, length)

        # Q(s_t, a_t) -> h(r + discount * h^-1(Q_target(s_t+m, argmax Q(s_t+m)))), with h the identity or `squash`
        values = self.unscaled(self.next_value(tf.concat([online_q, lookahead_q], axis=1), target_q[:, start:]))
        next_value = tf.gather(values, batch.bootstrap, batch_dims=1)
        q = select(online_q, batch.action)
        steps = batch.per_step("reward", "discount")
        h = squash if s.value_rescaling else None
        error = td_error(tf.reshape(q, [-1]), steps.reward, steps.discount, tf.reshape(next_value, [-1]), h)
        error = batch.mask * tf.reshape(error, [-1, s.sequence_length])

        def masked_mean(x: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(batch.mask * x, axis=1) / tf.reduce_sum(batch.mask, axis=1)

        max_weight = s.priority_max_share
        priority = max_weight * tf.reduce_max(tf.abs(error), axis=1) + (1 - max_weight) * masked_mean(tf.abs(error))
        loss = Loss(tf.reduce_sum(regression(error, s.huber_delta), axis=1), trains="main/q")
        return Objective({"q": loss}, priority=priority, stats={"q": masked_mean(self.unscaled(q))})
