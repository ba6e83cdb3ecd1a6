"""The main loop of an environment subprocess, for both `env_processes` and `env_python`."""

import contextlib
import importlib
import traceback

from .adapter import close
from .channel import Channel
from .parent_watchdog import start_watchdog


def serve(incoming: int, outgoing: int, memory: int) -> None:
    """Answer requests until the channel closes, which also happens if the run is killed.

    A request is (name, arguments, whether to spin while waiting for the next). The first request names a
    `module:function` that creates the object to serve, and later ones name its methods. A reply is (True, result) or
    (False, (the names of the error's classes, its message, its traceback)).
    """
    start_watchdog()
    channel, served, spins = Channel(incoming, outgoing, memory), None, False
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            if spins:
                channel.spin()
            name, arguments, spins = channel.receive()
            try:
                if served is None:
                    module, _, function = name.partition(":")
                    served = getattr(importlib.import_module(module, __package__), function)(*arguments)
                    channel.send((True, None))
                else:
                    channel.send((True, getattr(served, name)(*arguments)))
            except Exception as error:
                classes = [cls.__name__ for cls in type(error).__mro__]
                channel.send((False, (classes, str(error), traceback.format_exc())))
    close(served)
