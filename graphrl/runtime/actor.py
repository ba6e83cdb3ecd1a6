"""The policy as functions of arrays."""

from __future__ import annotations

import numpy as np

from graphrl.backend import tf
from graphrl.runtime.function import Function
from graphrl.runtime.model import Model
from graphrl.specs import Column


class Actor:
    """Functions of a batch of observation parts and, for a recurrent policy, its `state`.

    greedy:  `action`, free of all noise, and the next `state`.
    noisy:   the same with noisy layers on. It takes a `key`: a seed and a counter.
    explore: as `noisy`, with the policy's `sample` in place of the action, and its extras.
    value:   `value`.
    """

    def __init__(self, model: Model, *, few_rows: bool = True) -> None:
        """Without `few_rows` it uses only the ops that every device and converter knows."""
        algorithm, self.state_size = model.algorithm, model.algorithm.state_size
        with model.building(), tf.name_scope("actor"):
            feeds = model.placeholders(model.specs.obs_columns() | {"state": Column((self.state_size,))}, None)
            state = feeds["state"] if self.state_size else feeds.pop("state")
            key = tf.placeholder(tf.int64, [2], "key")
            with model.forward_pass().active():
                obs = model.prepare_obs(feeds)
                value = algorithm.value(obs, state)
            with model.forward_pass(few_rows=few_rows).active():
                calm = algorithm.policy(obs, state)
            with model.forward_pass(key, few_rows=few_rows).active():
                noisy = algorithm.policy(obs, state)

        greedy, shaken = {"action": calm.greedy}, {"action": noisy.greedy}
        explore = {"sample": noisy.greedy if noisy.sample is None else noisy.sample, **noisy.extras}
        if self.state_size:
            greedy["state"], shaken["state"], explore["state"] = calm.state, noisy.state, noisy.state
        self.greedy = Function(model, feeds, greedy)
        self.noisy = Function(model, feeds | {"key": key}, shaken)
        self.explore = Function(model, feeds | {"key": key}, explore)
        self.value = Function(model, feeds, {"value": value})

    def first_state(self, count: int) -> np.ndarray:
        return np.zeros((count, self.state_size), np.float32)
