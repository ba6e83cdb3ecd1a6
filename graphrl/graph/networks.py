"""`Networks`, an algorithm's `nets`: encoders, hidden layers and output layers that follow the settings."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from graphrl.config.settings import AgentSettings
from graphrl.config.training import ReplaySettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.specs import ObsPart
from graphrl.graph import context, encoders, layers
from graphrl.graph.initializers import HIDDEN_GAIN
from graphrl.graph.observations import Obs
from graphrl.graph.variables import scope

FROZEN = "main/frozen"  # Under main, so that workers get it with the weights. It has no target network.


class Networks:
    """Builds layers in the current variable scope.

    Pass `training=True` in the call of a network that its own loss trains. Batch norm uses the batch's statistics in
    that call, and the moving averages in all others.
    """

    def __init__(self, settings: AgentSettings, parts: Sequence[ObsPart], by_part: dict[str, encoders.Encoder]) -> None:
        self._settings, self.encoders = settings, by_part
        self._names = {part.key: part.name for part in parts if part.name in by_part}
        self.noisy_layers = 0
        self._noise: dict[str, Any] = {}
        if isinstance(settings, ReplaySettings) and settings.noisy_layers:
            self.noisy_layers = settings.noisy_layers
            self._noise = {"sigma": settings.noisy_sigma, "truncated": settings.noisy_convention == "xlnwel"}
        # Whether any call so far has passed `noisy` or `training`. Without one, some settings have no effect.
        self.built_noisy = self.built_training = self.encoded_training = False

    def freeze(self, obs: Obs) -> Obs:
        """Apply the encoders' frozen stages. Algorithms receive the result as `obs`."""
        frozen = dict(obs)
        for name in filter(self.encoders.__contains__, obs):
            with scope(f"{FROZEN}/{name}", trainable=False), context.network_call(False):
                frozen[name] = self.encoders[name].frozen(obs[name])
        return frozen

    def names(self, keys: Collection[str]) -> list[str]:
        """Return the names of the observation's parts with these keys, or raise if the networks read no such part."""
        if unknown := [key for key in keys if key not in self._names]:
            raise InputError(
                f"The networks read no key {unknown[0]!r} of the observation. Choose from {', '.join(self._names)}."
            )
        if not self._names.keys() - keys:
            raise InputError(f"Without {', '.join(keys)}, a network would see nothing. Leave it at least one key.")
        return [self._names[key] for key in keys]

    def encode(self, obs: Obs, *, training: bool | None = None, without: Collection[str] = ()) -> tf.Tensor:
        """Encode each part of the observation, except the keys `without`, and concatenate the features to [B, F]."""
        left_out = self.names([without] if isinstance(without, str) else without)
        features = []
        self.encoded_training |= bool(training)
        for name, encoder in self.encoders.items():
            if name in left_out:
                continue
            flag = encoders.training_argument(encoder)
            options = {flag: bool(training)} if flag else {}
            with scope(f"encoder/{name}"), context.network_call(training):
                features.append(encoders.flatten(encoder(obs[name], **options)))
        return features[0] if len(features) == 1 else tf.concat(features, axis=1)

    def hidden(
        self,
        x: tf.Tensor,
        sizes: Sequence[int] | None = None,
        *,
        noisy: bool = False,
        training: bool = False,
        initializer: str | None = None,
        activation: str | None = None,
        extra_inputs: Sequence[tf.Tensor | None] = (),
    ) -> tf.Tensor:
        """Build the hidden layers of an MLP. With `noisy`, the last `noisy_layers` of them are noisy.

        `extra_inputs[0]` is concatenated to the second layer's input, `extra_inputs[1]` to the third's, and so on.
        """
        s = self._settings
        sizes = s.hidden_sizes if sizes is None else sizes
        initializer = initializer or s.initializer
        self.built_training |= training
        for i, size in enumerate(sizes):
            noise = self._noise_options(noisy and len(sizes) - i <= self.noisy_layers)
            x = tf.cast(x, s.precision)
            if 0 < i <= len(extra_inputs) and extra_inputs[i - 1] is not None:
                x = tf.concat([x, tf.cast(extra_inputs[i - 1], s.precision)], axis=1)
            x = layers.dense(f"hidden_{i}", x, size, initializer=initializer, gain=HIDDEN_GAIN, **noise)
            if s.norm in ("layer", "layer_tf1"):
                epsilon = layers.NORM_EPSILON if s.norm == "layer" else layers.TF1_LAYER_NORM_EPSILON
                x = layers.layer_norm(f"norm_{i}", tf.cast(x, tf.float32), epsilon)
            elif s.norm == "batch":
                x = layers.batch_norm(f"norm_{i}", tf.cast(x, tf.float32), training=training)
            x = layers.activate(activation or s.activation, x)
        return tf.cast(x, tf.float32)

    def head(
        self, name: str, x: tf.Tensor, size: int, *, gain: float = 1.0, noisy: bool = False, limit: float | None = None
    ) -> tf.Tensor:
        """Build an output layer. `gain` scales the orthogonal initializer.

        With a `limit`, the initial weights are uniform in [-limit, limit] instead.
        """
        initializer, gain = ("uniform", limit) if limit else (self._settings.initializer, gain)
        return layers.dense(name, x, size, initializer=initializer, gain=gain, **self._noise_options(noisy))

    def _noise_options(self, noisy: bool) -> dict[str, Any]:
        self.built_noisy |= noisy
        return self._noise if noisy else {}
