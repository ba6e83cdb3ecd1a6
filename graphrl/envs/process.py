"""A subprocess that holds environments: the run's end of `guest/server.py`."""

from __future__ import annotations

import contextlib
import mmap
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from graphrl.core.errors import ConstructionError, EnvDiedError, InputError, RunError
from graphrl.envs.gym_compat import standalone
from graphrl.envs.gym_compat.standalone.channel import Channel
from graphrl.user_code.shipping import Shipment

T = TypeVar("T")

CLOSE_SECONDS, BUSY_CLOSE_SECONDS = 30, 5

# A plain subprocess, because multiprocessing would run the user's script again, and a fork is unsafe beside TensorFlow.
# It imports the guest package alone. Another interpreter keeps the path that `-c` gives it.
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
    """Serves one object, under the interpreter `python` or else under this one. `name` is the environment's.

    An end that `spins` keeps its core busy while it waits for the other, so it must have a core to itself.
    """

    def __init__(self, name: str, python: str | None = None, *, spins: bool = False, we_spin: bool = False) -> None:
        self._spins, self._we_spin = spins, we_spin
        self._subject, self._is_ours = f"{name} under {python}" if python else name, python is None
        (their_in, our_out), (our_in, their_out), memory = os.pipe(), os.pipe(), _shared_memory()
        self._channel, self._busy, theirs = Channel(our_in, our_out, memory), False, (their_in, their_out, memory)
        arguments = [str(Path(standalone.__file__)), *map(str, theirs), *([] if python else sys.path)]
        try:
            self._child = subprocess.Popen(
                [python or sys.executable, "-c", _CHILD, *arguments],
                pass_fds=theirs,
                start_new_session=True,  # Ctrl-C must leave it alive for the last checkpoint.
                stdin=subprocess.DEVNULL,
                env={"PYTHONHASHSEED": "0", **os.environ},  # The order of a set is the same in every run.
            )
        except OSError as error:
            self._channel.close()
            raise InputError(
                f"Cannot run env_python, {python}: {error.strerror}. Name an interpreter, such as VENV/bin/python."
            ) from None
        finally:
            os.close(their_in)
            os.close(their_out)

    def serve(self, make: Callable[[], object]) -> None:
        """Ask a process of this interpreter to serve what `make` returns. Call `receive` next."""
        self.send(f"{__name__}:{_unpack_and_call.__name__}", Shipment.pack(make))

    def call(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def send(self, method: str, *arguments: Any) -> None:
        self._busy = True
        try:
            self._channel.send((method, arguments, self._spins))
        except (OSError, ValueError):  # A closed channel raises the second.
            raise self._died() from None

    def wait(self, seconds: float) -> bool:
        return self._channel.wait(seconds)

    def receive(self) -> Any:
        try:
            if self._we_spin:
                self._channel.spin()
            succeeded, content = self._channel.receive()
        except (EOFError, OSError):
            raise self._died() from None
        self._busy = False
        if succeeded:
            return content
        classes, message, trace = content
        for kind in (ConstructionError, InputError, EnvDiedError, RunError) if self._is_ours else ():
            if kind.__name__ in classes:
                raise kind(message)
        if "RefusalError" in classes:
            raise InputError(f"{self._subject}: {message}")
        raise RunError(f"{self._subject} raised an exception in its process:\n{trace.rstrip()}")

    def _died(self) -> EnvDiedError:
        self.close()
        hint = " Set env_processes to 0 to see why." * self._is_ours
        return EnvDiedError(f"An environment's process died with status {self._child.poll()}: {self._subject}.{hint}")

    def close(self) -> None:
        self._channel.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(BUSY_CLOSE_SECONDS if self._busy else CLOSE_SECONDS)
        self._child.kill()


def call_apart(name: str, function: Callable[[], T], seconds: float) -> T:
    """Call a function that may crash or hang in a new process, and return its result."""
    with contextlib.closing(EnvProcess(name)) as process:
        process.serve(lambda: function)
        process.receive()
        process.send("__call__")
        if not process.wait(seconds):
            raise RunError(f"It gave no answer for {seconds:g} seconds.")
        result: T = process.receive()
        return result


def _unpack_and_call(parcel: Shipment) -> object:
    return parcel.unpack()()


def _shared_memory() -> int:
    """The descriptor of a file without a name."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("graphrl")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, mmap.PAGESIZE)
    return descriptor
