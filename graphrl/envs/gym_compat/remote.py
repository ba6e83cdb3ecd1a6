"""The parent's side of an environment under `env_python`. The child runs `standalone/served_env.py`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphrl.core.errors import InputError, RunError
from graphrl.envs.gym_compat.standalone import wire
from graphrl.envs.process import EnvProcess


class RemoteEnv:
    """A proxy with the methods of `GymAdapter`. `arguments` go to the constructor of `ServedEnv` in the child."""

    def __init__(self, python: str, name: str, arguments: tuple[Any, ...]) -> None:
        self._process = EnvProcess(name, python)
        try:
            self._process.call(".served_env:ServedEnv", *arguments)
        except BaseException as error:
            self.close()
            if isinstance(error, InputError | RunError):
                raise InputError(f"{error}\nIt could not be created. Check env, env_kwargs and env_python.") from None
            raise

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments: wire.unpack(self._process.call("call", method, wire.pack(arguments)))

    def close(self) -> None:
        self._process.close()
