"""The parent's side of an environment subprocess. The child runs `gym_compat/standalone/server.py`."""

from __future__ import annotations

import contextlib
import mmap
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any, TypeVar

from graphrl.core.errors import ConstructionError, EnvDiedError, InputError, RunError
from graphrl.envs.gym_compat import standalone
from graphrl.envs.gym_compat.standalone.adapter import UnusableEnvError
from graphrl.envs.gym_compat.standalone.channel import Channel
from graphrl.envs.gym_compat.standalone.factory import shorten
from graphrl.user_code.shipping import Shipment

T = TypeVar("T")

CLOSE_SECONDS, BUSY_CLOSE_SECONDS = 30, 5

# A plain subprocess, because multiprocessing would run the user's script again, and a fork is unsafe beside TensorFlow.
# The child imports only the standalone package. Under `env_python`, it keeps the `sys.path` that `-c` gives it.
_CHILD = """
import sys
if sys.version_info < (3, 6):
    sys.exit("graphrl needs Python 3.6 or later for env_python.")
import importlib.util as util
package, descriptors, sys.path[:], sys.argv[1:] = sys.argv[1], sys.argv[2:5], sys.argv[5:] or sys.path, []
if not util.find_spec("numpy"):
    sys.exit("NumPy is not installed for " + sys.executable + ".")
spec = util.spec_from_file_location("graphrl_standalone", package)
sys.modules[spec.name] = util.module_from_spec(spec)
from graphrl_standalone.server import serve
serve(*map(int, descriptors))
"""


class EnvProcess:
    """A subprocess that holds one object and answers calls to its methods.

    It runs under the interpreter `python`, or else under this one. `name` is the environment's, for error messages.
    A side that spins busy-waits for the other, so it needs a core to itself.
    """

    def __init__(
        self, name: str, python: str | None = None, *, child_spins: bool = False, parent_spins: bool = False
    ) -> None:
        self._child_spins, self._parent_spins, self._same_python = child_spins, parent_spins, python is None
        self._subject = f"{shorten(name)} under {python}" if python else name
        (child_in, parent_out), (parent_in, child_out), memory = os.pipe(), os.pipe(), _shared_memory()
        self._channel, self._busy = Channel(parent_in, parent_out, memory), False
        child_fds = child_in, child_out, memory
        arguments = [standalone.__file__, *map(str, child_fds), *([] if python else sys.path)]
        try:
            self._child = subprocess.Popen(
                [python or sys.executable, "-c", _CHILD, *arguments],
                pass_fds=child_fds,
                start_new_session=True,  # Ctrl-C must leave the child alive for the last checkpoint.
                stdin=subprocess.DEVNULL,
                env={"PYTHONHASHSEED": "0", **os.environ},  # Sets then have the same order in every run.
            )
        except OSError as error:
            self._channel.close()
            raise InputError(
                f"Cannot run env_python, {python}: {error.strerror}. Name an interpreter, such as VENV/bin/python."
            ) from None
        finally:
            os.close(child_in)
            os.close(child_out)

    def serve(self, make: Callable[[], object]) -> None:
        """Ask a child of this interpreter to serve the object that `make` returns. Call `receive` next."""
        self.send(f"{__name__}:{_unpack_and_call.__name__}", Shipment.pack(make))

    def call(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def send(self, method: str, *arguments: Any) -> None:
        self._busy = True
        try:
            self._channel.send((method, arguments, self._child_spins))
        except (OSError, ValueError):  # A closed channel raises ValueError.
            raise self._died() from None

    def wait(self, seconds: float) -> bool:
        return self._channel.wait(seconds)

    def receive(self) -> Any:
        """Return the reply to the last `send`, or raise the child's error."""
        try:
            if self._parent_spins:
                self._channel.spin()
            succeeded, content = self._channel.receive()
        except (EOFError, OSError):
            raise self._died() from None
        self._busy = False
        if succeeded:
            return content
        class_names, message, trace = content
        if self._same_python:
            for kind in (ConstructionError, InputError, EnvDiedError, RunError):
                if kind.__name__ in class_names:
                    raise kind(message)
        if UnusableEnvError.__name__ in class_names:
            raise InputError(f"{self._subject}: {message}")
        raise RunError(f"{self._subject} raised an exception in its process:\n{trace.rstrip()}")

    def _died(self) -> EnvDiedError:
        self.close()
        hint = " Set env_processes to 0 to see why." if self._same_python else ""
        return EnvDiedError(f"An environment's process died with status {self._child.poll()}: {self._subject}.{hint}")

    def close(self) -> None:
        self._channel.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(BUSY_CLOSE_SECONDS if self._busy else CLOSE_SECONDS)
        self._child.kill()


def call_in_subprocess(name: str, function: Callable[[], T], seconds: float) -> T:
    """Call a function in a new process, in case it crashes or hangs, and return its result."""
    with contextlib.closing(EnvProcess(name)) as process:
        process.serve(lambda: function)
        process.receive()
        process.send("__call__")
        if not process.wait(seconds):
            raise RunError(f"It gave no answer for {seconds:g} seconds.")
        return process.receive()


def _unpack_and_call(shipment: Shipment) -> object:
    return shipment.unpack()()


def _shared_memory() -> int:
    """Return the descriptor of an anonymous file."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("graphrl")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, mmap.PAGESIZE)
    return descriptor
