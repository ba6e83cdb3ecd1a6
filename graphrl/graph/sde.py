"""Generalized state-dependent exploration, or gSDE (Raffin et al., 2021, arXiv:2005.05719)."""

from __future__ import annotations

from graphrl.config.training import SDESettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.graph import context, variables
from graphrl.graph.distributions import Gaussian, SquashedSample, squash
from graphrl.graph.layers import matmul

LOG_STD = "sde_log_std"  # The name of the variable, [F, D].
VARIANCE_EPSILON = 1e-6  # Keeps the density finite where all features are 0.


class StateDependentGaussian(Gaussian):
    """A Gaussian whose noise is a random linear function of the policy's last hidden layer:

        action = mean + features W,    W ~ N(0, sigma^2),    so that    variance = features^2 sigma^2

    `mean` is [B, D], `features` [B, F], and sigma [F, D] is a variable in the current scope. W depends only on sigma
    and the forward pass's key, so the collector holds W by holding that key. Densities are the marginals over W.
    """

    def __init__(self, mean: tf.Tensor, features: tf.Tensor, log_std_init: float) -> None:
        self._features = features
        self._sigma = tf.exp(variables.variable(LOG_STD, [features.shape[1], mean.shape[1]], log_std_init))
        variance = matmul(tf.square(features), tf.square(self._sigma))
        super().__init__(mean, 0.5 * tf.log(variance + VARIANCE_EPSILON))

    def _noise(self) -> tf.Tensor:
        """Return features W. Each environment has its own W, and a whole update shares one, as in Stable-Baselines3."""
        shape = self._sigma.shape.as_list()
        if not context.current().acting:
            return matmul(self._features, self._sigma * context.shared_normal(LOG_STD, shape))
        matrices = self._sigma * context.normal([tf.shape(self._features)[0], *shape])
        return tf.reduce_sum(self._features[:, :, None] * matrices, axis=1)

    def sample(self) -> tf.Tensor:
        with context.acting():  # On-policy algorithms sample only to act.
            return self._mean + self._noise()

    def squashed_sample(self, epsilon: float) -> SquashedSample:
        """Return a reparameterized sample through a tanh. `epsilon` is as for `tanh_gaussian`."""
        return squash(self._mean, self._log_std, self._noise() / self._std, epsilon)


def refuse_if_unused(settings: SDESettings) -> None:
    """Raise if `use_sde` is on, but a subclass has replaced the distribution that would have used it."""
    if settings.use_sde and not any(variables.name_of(var).endswith(LOG_STD) for var in variables.under("main")):
        raise InputError(f"use_sde has no effect: {settings.algo} builds its own distribution of actions. Remove it.")
