"""The main loop of a process that holds environments, under `env_processes` and `env_python` alike."""

import contextlib
import importlib
import traceback

from .adapter import close
from .channel import Channel
from .parent_watchdog import follow_parent


def serve(incoming: int, outgoing: int, memory: int) -> None:
    """Answer requests until the channel closes, which also happens if the run is killed.

    A request is (name, arguments, whether to spin for the next one). The first names, as `module:function`, what makes
    the object to serve, and the others name its methods. A reply is (True, result), or (False, (the error's class
    names, its message, its traceback)).
    """
    follow_parent()
    channel, served, eager = Channel(incoming, outgoing, memory), None, False
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            if eager:
                channel.spin()
            name, arguments, eager = channel.receive()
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
