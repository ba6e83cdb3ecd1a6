"""Recurrent DQN (Hausknecht and Stone, 2015, arXiv:1507.06527), and R2D2's additions (Kapturowski et al., 2019)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from graphrl.algorithms.base import Policy
from graphrl.algorithms.dqn import DQNSettings, ExploringQNetwork
from graphrl.algorithms.q_network import greedy_policy
from graphrl.config.fields import default, setting
from graphrl.config.training import SequenceSettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.specs import Arrays, Columns
from graphrl.data.adder import Adder
from graphrl.data.sequences import SequenceAdder
from graphrl.graph.distributions import select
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
    lstm_size: int = setting(128, "The width of the LSTM, which stands before the hidden layers.", at_least=1)
    stored_state: bool = setting(True, "Start each sequence from the state that the actor had, instead of zeros.")
    previous_action_and_reward: bool = setting(False, "The LSTM also reads those two, as in R2D2.")
    value_rescaling: bool = setting(False, "Learn h(Q), which grows like a square root, in place of Q.")
    priority_max_share: float = setting(
        0.9, "A priority is this share of the largest error, and the rest of the mean.",
        at_least=0, at_most=1, needs=("prioritized",),
    )  # fmt: skip

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.norm == "batch":
            raise InputError("Batch norm would count the padding in sequences. Set norm to layer or none.")


class DRQN(ExploringQNetwork[DRQNSettings]):
    """Recurrent DQN on replayed sequences; R2D2 is a preset."""

    settings_class = DRQNSettings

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
        """The values, [B, A] or with `first` [B, T, A], and the last state."""
        with scope(f"{net}/q"):
            x = self.nets.encode(obs, training=training)
            if self.feedback_size:  # The tanh keeps a raw reward of any size in range.
                x = tf.concat([x, obs["previous"][:, :-1], tf.tanh(obs["previous"][:, -1:])], axis=1)
            features, state = lstm("lstm", x, state, first)
            q = self.q_from(features, training=training)
        return q if first is None else tf.reshape(q, [-1, first.shape[1], q.shape[1]]), state

    def adapt_weights(self, theirs: Arrays, ours: Arrays) -> Arrays:
        """An LSTM that was trained without the previous action and reward gets weights of 0 for them."""
        name = "main/q/lstm/input/kernel"
        if name in theirs and name in ours and len(theirs[name]) + self.feedback_size == len(ours[name]):
            return theirs | {name: np.pad(theirs[name], [(0, self.feedback_size), (0, 0)])}
        return theirs

    def unscaled(self, q: tf.Tensor) -> tf.Tensor:
        return unsquash(q) if self.settings.value_rescaling else q

    def policy(self, obs: Obs, state: tf.Tensor) -> Policy:
        if not self.feedback_size:
            q, state = self.unroll("main", obs, state)
            return greedy_policy(self.unscaled(q), state)
        state, previous = tf.split(state, [2 * self.settings.lstm_size, self.feedback_size], axis=1)
        q, state = self.unroll("main", obs | {"previous": previous}, state)
        # The next state has the greedy action and no reward. Whoever steps the environment corrects both.
        chosen = tf.one_hot(tf.argmax(q, axis=1), self.feedback_size)
        return greedy_policy(self.unscaled(q), tf.concat([state, chosen], axis=1))

    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(self.policy(obs, state).extras["q"], axis=1)

    def objective(self, batch: Batch) -> Objective:
        """A sequence has `burn_in` steps that only warm the state, T trained steps, and n more to bootstrap from."""
        s, length = self.settings, batch.first.shape[1]
        start, end = s.burn_in, s.burn_in + s.sequence_length
        inputs, state = batch.obs, batch.state if s.stored_state else tf.zeros_like(batch.state)
        if self.feedback_size:
            inputs, state = inputs | {"previous": batch.per_step("previous").previous}, state[:, : -self.feedback_size]

        def unroll(net: str, state: tf.Tensor, begin: int, stop: int) -> tuple[tf.Tensor, tf.Tensor]:
            obs, trained = time_slice(inputs, length, begin, stop), (net, begin) == ("main", start)
            return self.unroll(net, obs, state, batch.first[:, begin:stop], training=trained)

        target_q, _ = unroll("target", state, 0, length)
        if s.burn_in:
            state = tf.stop_gradient(unroll("main", state, 0, start)[1])
        online_q, state = unroll("main", state, start, end)
        later_q, _ = unroll("main", state, end, length)

        # Q(s_t, a_t) -> h(r + discount * h^-1(Q_target(s_t+m, argmax Q(s_t+m)))), with h the identity or `squash`
        values = self.unscaled(self.next_value(tf.concat([online_q, later_q], axis=1), target_q[:, start:]))
        next_value = tf.gather(values, batch.bootstrap, batch_dims=1)
        q = select(online_q, batch.action)
        steps, h = batch.per_step("reward", "discount"), squash if s.value_rescaling else None
        error = td_error(tf.reshape(q, [-1]), steps.reward, steps.discount, tf.reshape(next_value, [-1]), h)
        error = batch.mask * tf.reshape(error, [-1, s.sequence_length])

        def mean(x: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(batch.mask * x, axis=1) / tf.reduce_sum(batch.mask, axis=1)

        share = s.priority_max_share
        priority = share * tf.reduce_max(tf.abs(error), axis=1) + (1 - share) * mean(tf.abs(error))
        loss = Loss(tf.reduce_sum(regression(error, s.huber_delta), axis=1), trains="main/q")
        return Objective({"q": loss}, priority=priority, stats={"q": mean(self.unscaled(q))})
