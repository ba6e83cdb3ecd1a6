"""Workers as Ray actors."""

from __future__ import annotations

import contextlib
import logging
import os
import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphrl import backend
from graphrl.distributed import cluster
from graphrl.distributed.team import Args, Team, WorkerLostError
from graphrl.distributed.worker import Worker, WorkerSpec
from graphrl.errors import InputError, RunError
from graphrl.shipping import Parcel

START_SECONDS = 600  # Many workers on few cores import TensorFlow slowly.

log = logging.getLogger("graphrl")


class _Host:
    """The actor. Its worker is built by the first call, whose errors reach the user as any other call's do."""

    def __init__(self, parcel: Parcel, index: int) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Asking Ray for no GPU does not hide them.
        if cluster.REAL_HOME in os.environ:
            os.environ["HOME"] = os.environ[cluster.REAL_HOME]
        backend.prepare()
        self._parcel, self._index = parcel, index
        self._worker: Worker[Any] | None = None

    def call(self, method: str, *args: Any) -> Any:
        try:
            self._worker = self._worker or self._parcel.unpack().build(self._index)
            return getattr(self._worker, method)(*args)
        except (InputError, RunError) as error:
            return type(error)(f"Worker {self._index}: {error}")
        except Exception:  # As text, because the exception's class may not survive the way back.
            return RunError(f"Worker {self._index} raised an exception:\n{traceback.format_exc()}")


@dataclass(frozen=True)
class _Call:
    result: Any
    seconds: float
    deadline: float


class RayTeam(Team):
    def __init__(self, spec: WorkerSpec, address: str | None) -> None:
        super().__init__(spec)
        self._parcel = Parcel.pack(spec)
        self._actors: dict[int, Any] = {}
        self._connection = contextlib.ExitStack()
        self._connection.enter_context(cluster.connected(address, self.size))
        import ray  # Only now: it reads the variables that `connected` sets.

        self._ray: Any = ray
        # Actors that ask for more CPUs than are free would wait forever.
        free = self._ray.available_resources().get("CPU", 0)
        if free < self.size:
            log.warning("The cluster has %d free CPUs for %d workers, so they will share.", free, self.size)
        self._host = self._ray.remote(num_cpus=int(free >= self.size), scheduling_strategy="SPREAD")(_Host)

    def share(self, array: np.ndarray) -> Any:
        return self._ray.put(array)

    def first_finished(self, order: Sequence[int]) -> int:
        calls: list[_Call] = [self._slots[index].pending for index in order]
        results = [call.result for call in calls]
        self._ray.wait(results, timeout=max(0, min(call.deadline for call in calls) - time.monotonic()))
        finished, _ = self._ray.wait(results, num_returns=len(results), timeout=0)
        due = [call.result in finished or call.deadline <= time.monotonic() for call in calls]
        return order[due.index(True)] if any(due) else self.first_finished(order)

    def close(self) -> None:
        with self._connection:
            idle = [index for index, slot in enumerate(self._slots) if slot.state and not slot.pending]
            if idle:  # Gives the environments a moment to close.
                self._ray.wait([self._actors[i].call.remote("close") for i in idle], num_returns=len(idle), timeout=5)
            for actor in self._actors.values():
                self._ray.kill(actor)

    def _spawn(self, index: int) -> None:
        if index in self._actors:
            self._ray.kill(self._actors[index])
        self._actors[index] = self._host.remote(self._parcel, index)

    def _submit(self, index: int, method: str, args: Args) -> _Call:
        seconds = max(self.settings.worker_timeout, START_SECONDS if method == "restore" else 0)
        return _Call(self._actors[index].call.remote(method, *args), seconds, time.monotonic() + seconds)

    def _result(self, handle: _Call) -> Any:
        errors = self._ray.exceptions
        try:
            # A result that came in time may be asked for late, and still needs a moment to arrive.
            result = self._ray.get(handle.result, timeout=max(handle.deadline - time.monotonic(), 1))
        except errors.GetTimeoutError:
            raise WorkerLostError(f"gave no answer for {handle.seconds:g} seconds") from None
        except errors.OutOfMemoryError:  # Not a RayActorError.
            raise WorkerLostError("ran out of memory") from None
        except (errors.RayActorError, errors.WorkerCrashedError, errors.ObjectLostError) as error:
            if getattr(error, "actor_init_failed", False):
                raise RunError(f"A worker could not start. Install this graphrl on every machine.\n{error}") from None
            raise WorkerLostError("died") from None
        if isinstance(result, InputError | RunError):
            raise result
        return result
