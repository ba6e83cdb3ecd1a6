"""The Ray actor that holds a worker and runs the driver's calls on it."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from graphrl.core import backend, global_rngs, resources
from graphrl.core.errors import InputError, RunError
from graphrl.distributed import channel, cluster
from graphrl.distributed.tree_node import TreeNode
from graphrl.distributed.worker import Worker
from graphrl.runtime import devices
from graphrl.user_code import snapshots
from graphrl.user_code.shipping import Shipment

ERRORS = {"input": InputError, "run": RunError}
RAPID_CALLS = ("gradients", "measure")  # One of these follows another at once, so a worker busy-waits between them.
Reply = list[Any]  # Either [None, result], or [a key of ERRORS, the error's message].


class WorkerActor:
    """The first call builds the worker, so that errors in building reach the user as any other call's do."""

    def __init__(self, make_worker: Shipment, has_gpu: bool) -> None:
        if not has_gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Asking Ray for no GPU does not hide them.
        cluster.restore_home()
        backend.hide_gpus_from_eager()  # Only the worker's session may open its GPU, and takes no more than it needs.
        backend.prepare()
        self._make_worker, self._index, self._has_own_core = make_worker, -1, False
        self._has_gpu, self._node = has_gpu, TreeNode(self._call_worker)
        self._worker: Worker[Any] | None = None

    def listen(self) -> tuple[str, channel.Endpoint | str]:
        """Open a port for the channel. Return this machine's address, and the endpoint or why there is none."""
        host = cluster.node_address()
        try:
            self._listener = channel.Listener(host)
        except OSError as error:
            return host, str(error)
        return host, self._listener.endpoint

    def set_index(self, index: int, workers_here: int) -> None:
        """Say which worker to build. The driver decides that once it knows where Ray has placed all of them."""
        self._index, self._has_own_core = index, workers_here <= resources.cores()

    def serve(self) -> None:
        """Accept the driver's connection, and run the calls that arrive over it until it ends."""
        if connection := self._listener.accept():
            connection.socket.settimeout(None)
            self._node.driver = connection
            try:
                while True:
                    self._node.serve_parent()
                    self._node.spin()
                    method, *args = connection.receive()
                    connection.send(self._run(method, args, channel.encode))
            except channel.ChannelError:
                pass
            finally:
                self._node.unlink()
                connection.close()

    def call(self, method: str, *args: Any) -> Reply:
        """Run a call that came through Ray, because the channel is blocked."""
        return self._run(method, args, list)

    def _run(self, method: str, args: Sequence[Any], encode: Callable[[Reply], list[Any]]) -> list[Any]:
        """Return the encoded reply to a call. A result that cannot be encoded becomes an error reply too."""
        try:
            if method in TreeNode.METHODS:
                return encode([None, getattr(self._node, method)(*args)])
            return encode([None, self._call_worker(method, args)])
        except (InputError, RunError) as error:
            return encode(["input" if isinstance(error, InputError) else "run", f"Worker {self._index}: {error}"])
        except Exception as error:
            if cause := devices.failure(error, on_gpu=self._has_gpu):
                return encode(["run", f"Worker {self._index}: {cause}"])
            trace = traceback.format_exc() + snapshots.missing_file_hint(error).lstrip()
            return encode(["run", f"Worker {self._index} raised an exception:\n{trace}"])

    def _call_worker(self, method: str, args: Sequence[Any]) -> Any:
        self._node.spins = self._has_own_core and method in RAPID_CALLS
        try:
            self._worker = self._worker or self._make_worker.unpack()(self._index)
            return getattr(self._worker, method)(*args)
        finally:
            global_rngs.release()  # Ray may run the next call in another thread.
