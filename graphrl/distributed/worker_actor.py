"""The Ray actor that holds a worker."""

from __future__ import annotations

import contextlib
import os
import traceback
from collections.abc import Callable
from typing import Any

from graphrl.core import backend, global_rngs
from graphrl.core.errors import InputError, RunError
from graphrl.distributed import channel, cluster
from graphrl.distributed.worker import Worker
from graphrl.user_code import snapshots
from graphrl.user_code.shipping import Shipment

ERRORS = {"input": InputError, "run": RunError}
Answer = list[Any]  # None and the result, or else the name of one of the ERRORS and its text.


class WorkerActor:
    """Its worker is built by the first call, whose errors reach the user as any other call's do."""

    def __init__(self, parcel: Shipment, index: int, has_gpu: bool) -> None:
        if not has_gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Asking Ray for no GPU does not hide them.
        cluster.restore_home()
        backend.own_the_process()  # A worker's GPU is for its simulator.
        backend.prepare()
        self._parcel, self._index = parcel, index
        self._worker: Worker[Any] | None = None

    def open(self) -> tuple[tuple[str, int], bytes] | str:
        """Where the driver may connect, and the secret. Or why it cannot."""
        try:
            self._door = channel.Listener(cluster.own_address())
        except OSError as error:
            return str(error)
        return self._door.address, self._door.secret

    def serve(self) -> None:
        """Answer the calls that come over the channel, until it ends."""
        if connection := self._door.admit():
            connection.socket.settimeout(None)
            with contextlib.closing(connection), contextlib.suppress(channel.BrokenError):
                while True:
                    method, *args = connection.receive()
                    connection.send(self._answer(method, args, channel.encode))

    def call(self, method: str, *args: Any) -> Answer:
        """The same through Ray."""
        return self._answer(method, list(args), list)

    def _answer(self, method: str, args: list[Any], pack: Callable[[Answer], list[Any]]) -> list[Any]:
        try:
            self._worker = self._worker or self._parcel.unpack().build(self._index)
            return pack([None, getattr(self._worker, method)(*args)])
        except (InputError, RunError) as error:
            return pack(["input" if isinstance(error, InputError) else "run", f"Worker {self._index}: {error}"])
        except Exception as error:
            trace = traceback.format_exc() + snapshots.advice(error).lstrip()
            return pack(["run", f"Worker {self._index} raised an exception:\n{trace}"])
        finally:
            global_rngs.give_back()  # The next call may come in another thread.
