"""The `check` command."""

from collections.abc import Iterator, Sequence

from graphrl.config.layers import Layer
from graphrl.core.errors import InputError
from graphrl.envs.source import EnvFunction
from graphrl.training.check_device import check_device
from graphrl.training.check_env import Finding, check_env


def check_all(layers: Sequence[Layer], device: str | None, function: EnvFunction | None = None) -> Iterator[Finding]:
    """Check the environment that `layers` name, if any, and then `device`, if any."""
    keys = {key for layer in layers for key in layer.values}
    if "env" in keys:
        yield from check_env(layers, function)
    elif keys or not device:
        raise InputError("There is nothing to check. Name an environment with --env, or a GPU with --device gpu.")
    if device:
        yield from check_device(device)
