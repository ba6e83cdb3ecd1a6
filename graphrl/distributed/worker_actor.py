"""The Ray actor that holds a worker and runs the driver's calls on it."""

from __future__ import annotations

import contextlib
import os
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from graphrl.core import backend, global_rngs
from graphrl.core.errors import InputError, RunError
from graphrl.distributed import channel, cluster
from graphrl.distributed.worker import Worker
from graphrl.user_code import snapshots
from graphrl.user_code.shipping import Shipment

ERRORS = {"input": InputError, "run": RunError}
Reply = list[Any]  # Either [None, result], or [a key of ERRORS, the error's message].


class WorkerActor:
    """The first call builds the worker, so that errors in building reach the user as any other call's do."""

    def __init__(self, make_worker: Shipment, index: int, has_gpu: bool) -> None:
        if not has_gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Asking Ray for no GPU does not hide them.
        cluster.restore_home()
        backend.hide_gpus_from_eager()  # This keeps TensorFlow off the worker's GPU, which is for its simulator.
        backend.prepare()
        self._make_worker, self._index = make_worker, index
        self._worker: Worker[Any] | None = None

    def listen(self) -> tuple[tuple[str, int], bytes] | str:
        """Open a port for the channel. Return its address and secret, or the reason why no port could be opened."""
        try:
            self._listener = channel.Listener(cluster.node_address())
        except OSError as error:
            return str(error)
        return self._listener.address, self._listener.secret

    def serve(self) -> None:
        """Accept the driver's connection, and run the calls that arrive over it until it ends."""
        if connection := self._listener.accept():
            connection.socket.settimeout(None)
            with contextlib.closing(connection), contextlib.suppress(channel.ChannelError):
                while True:
                    method, *args = connection.receive()
                    connection.send(self._run(method, args, channel.encode))

    def call(self, method: str, *args: Any) -> Reply:
        """Run a call that came through Ray, because the channel is blocked."""
        return self._run(method, args, list)

    def _run(self, method: str, args: Sequence[Any], encode: Callable[[Reply], list[Any]]) -> list[Any]:
        """Return the encoded reply to a call. A result that cannot be encoded becomes an error reply too."""
        try:
            self._worker = self._worker or self._make_worker.unpack()(self._index)
            return encode([None, getattr(self._worker, method)(*args)])
        except (InputError, RunError) as error:
            return encode(["input" if isinstance(error, InputError) else "run", f"Worker {self._index}: {error}"])
        except Exception as error:
            trace = traceback.format_exc() + snapshots.missing_file_hint(error).lstrip()
            return encode(["run", f"Worker {self._index} raised an exception:\n{trace}"])
        finally:
            global_rngs.release()  # Ray may run the next call in another thread.
