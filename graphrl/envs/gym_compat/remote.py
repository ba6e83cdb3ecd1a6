"""An environment under another interpreter: the run's end of `guest/hosted.py`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphrl.core.errors import InputError, RunError
from graphrl.envs.gym_compat.standalone import wire
from graphrl.envs.process import EnvProcess


class Remote:
    """Has the methods of `guest.adapter.Adapter`. `recipe` holds the other arguments of `guest.hosted.Hosted`."""

    def __init__(self, python: str, name: str, *recipe: Any) -> None:
        self._process = EnvProcess(name, python)
        try:
            self._process.call(".hosted:Hosted", *recipe)
        except BaseException as error:
            self.close()
            if isinstance(error, InputError | RunError):
                raise InputError(f"{error}\nIt could not be made. Check env, env_kwargs and env_python.") from None
            raise

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments: wire.unpack(self._process.call("call", method, wire.pack(arguments)))

    def close(self) -> None:
        self._process.close()
