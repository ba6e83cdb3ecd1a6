"""Networks, shaped by the settings."""

from __future__ import annotations

from collections.abc import Sequence

from graphrl.backend import tf
from graphrl.config.settings import ReplaySettings, Settings
from graphrl.graph import encoders, layers
from graphrl.graph.initializers import HIDDEN_GAIN
from graphrl.graph.observations import Obs
from graphrl.graph.variables import scope
from graphrl.specs import ObsPart


class Networks:
    """Builds in the current variable scope. `training` marks the use of a network that its loss trains, which is
    the one in which batch norm reads the batch; every other use reads the moving statistics."""

    def __init__(self, settings: Settings, parts: Sequence[ObsPart]) -> None:
        self._settings, self._parts, self._encoders = settings, parts, encoders.choose(parts, settings)

    def encode(self, obs: Obs) -> tf.Tensor:
        """All parts of an observation, each through its encoder, as one [B, F] tensor."""
        features = []
        for part in self._parts:
            with scope(f"encoder/{part.name}"):
                features.append(encoders.encode(self._encoders[part.name], obs[part.name], part, self._settings))
        return features[0] if len(features) == 1 else tf.concat(features, axis=1)

    def hidden(
        self, x: tf.Tensor, sizes: Sequence[int] | None = None, *, noisy: bool = False, training: bool = False
    ) -> tf.Tensor:
        """The hidden layers of an MLP. If it is `noisy`, the last `noisy_layers` of them are."""
        s = self._settings
        sizes = s.hidden_sizes if sizes is None else sizes
        for i, size in enumerate(sizes):
            sigma = self._sigma(noisy and len(sizes) - i <= getattr(s, "noisy_layers", 0))
            x = tf.cast(x, s.precision)
            x = layers.dense(f"hidden_{i}", x, size, initializer=s.initializer, gain=HIDDEN_GAIN, sigma=sigma)
            if s.norm == "layer":
                x = layers.layer_norm(f"norm_{i}", tf.cast(x, tf.float32))
            elif s.norm == "batch":
                x = layers.batch_norm(f"norm_{i}", tf.cast(x, tf.float32), training=training)
            x = layers.activate(s.activation, x)
        return tf.cast(x, tf.float32)

    def head(self, name: str, x: tf.Tensor, size: int, *, gain: float = 1.0, noisy: bool = False) -> tf.Tensor:
        """An output layer. `gain` scales its first weights under the orthogonal initializer."""
        return layers.dense(name, x, size, initializer=self._settings.initializer, gain=gain, sigma=self._sigma(noisy))

    def _sigma(self, noisy: bool) -> float:
        s = self._settings
        return s.noisy_sigma if noisy and isinstance(s, ReplaySettings) and s.noisy_layers else 0
