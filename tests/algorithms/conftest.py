import numpy as np
import pytest

from graphrl.core.backend import tf
from graphrl.graph import variables
from graphrl.graph.objective import Batch

import support


class Bench:
    """An algorithm's objective on a given batch, with given weights and all others 0. Noise is 0 unless `noisy`."""

    def __init__(self, algo, env, batch, weights, *, noisy=False, **settings):
        self.model = model = support.model(algo, env, **{"hidden_sizes": [], **settings})
        with model.building(), model.forward_pass(tf.constant([0, 0], tf.int64) if noisy else None).active():
            tensors = {name: tf.constant(value) for name, value in batch.items()}
            tensors |= {name: {"obs": tensors[name]} for name in ("obs", "next_obs") if name in tensors}
            for prefix in ("", "next_"):
                if prefix + "action_mask" in tensors:
                    tensors[prefix + "obs"]["action_mask"] = tensors[prefix + "action_mask"]
            self.tensors = tensors
            self.objective = model.algorithm.objective(Batch(**{"state": None, "first": None} | tensors))
        self.trains = {name: loss.scopes for name, loss in self.objective.losses.items()}
        model.start(finalize=False)
        model.write({name: np.zeros_like(value) for name, value in model.get_state().items()})
        model.write({name: np.reshape(value, model.variables[name].shape) for name, value in weights.items()})

    def __call__(self, tensor):
        return self.model.session.run(tensor)

    def loss(self, name):
        return self(self.objective.losses[name].value)

    def act(self):
        """Return the greedy actions and any values for the batch's observations."""
        algorithm, obs = self.model.algorithm, self.tensors["obs"]
        with self.model.building(), self.model.forward_pass().active():
            values = algorithm.value(obs, None) if algorithm.has_critic else []
            return self([algorithm.policy(obs, None).greedy, values])

    def gradient(self, name, variable):
        """Return the gradient of a loss's mean for one variable."""
        with self.model.building():
            mean = tf.reduce_mean(self.objective.losses[name].value)
            return self(tf.gradients(mean, self.model.variables[variable])[0])

    def reached_by(self, name):
        """Return the scopes, two levels deep, to which a loss sends any gradient."""
        with self.model.building():
            pool = tf.trainable_variables()
            found = tf.gradients(self.objective.losses[name].value, pool)
        names = [variables.name_of(var) for var, gradient in zip(pool, found, strict=True) if gradient is not None]
        return {"/".join(name.split("/")[:2]) for name in names}


@pytest.fixture
def bench():
    return Bench
