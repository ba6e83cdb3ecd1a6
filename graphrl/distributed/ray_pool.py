"""Workers as Ray actors. Ray starts, places, watches and ends them, and their calls go over the channel if they can."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import logging
import multiprocessing.connection
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from graphrl.core.errors import RunError
from graphrl.distributed import channel, cluster, placement
from graphrl.distributed.worker import WorkerSpec
from graphrl.distributed.worker_actor import ERRORS, Answer, WorkerActor
from graphrl.distributed.worker_pool import Args, WorkerLostError, WorkerPool
from graphrl.loops.base import StoppedError
from graphrl.user_code.shipping import Shipment

START_SECONDS = 600  # Many workers on few cores import TensorFlow slowly, and an autoscaler's machines boot slowly.
CLOSE_SECONDS = 5
SETTLE_SECONDS = 0.3  # A worker's death may be the first sign of a signal to the whole job, or of Ray's own end.

log = logging.getLogger("graphrl")


@dataclass
class _Actor:
    handle: Any
    opening: Any  # What its `open` will give, until that has been taken up.
    connection: channel.Connection | None = None
    serving: Any = None  # The call of its `serve`, which fails if Ray finds it dead.
    unanswered: collections.deque[_Call] = field(default_factory=collections.deque)  # On the channel, oldest first.
    lost: str = ""  # Why it cannot be called any more.


@dataclass
class _Call:
    actor: _Actor
    seconds: float
    deadline: float
    reference: Any = None  # Of a call through Ray.
    answer: Answer | None = None


class RayWorkerPool(WorkerPool):
    def __init__(self, spec: WorkerSpec, address: str | None) -> None:
        super().__init__(spec)
        self._parcel = Shipment.pack(spec)
        self._actors: dict[int, _Actor] = {}
        self._blocked = False
        self._encoded: tuple[Args | None, str, channel.Message] = None, "", []
        needs = self.settings.worker_resources
        with contextlib.ExitStack() as self._cluster:
            self._cluster.enter_context(cluster.connected(address, self.size, needs))
            import ray  # Only now: it reads the variables that `connected` sets.

            self._ray: Any = ray
            self._pulse, self._needs = cluster.HealthCheck(), placement.for_workers(self.size, needs)
            self._host = self._ray.remote(scheduling_strategy="SPREAD", **placement.options(self._needs))(WorkerActor)
            self._cluster = self._cluster.pop_all()

    def check(self, *, anew: bool = False) -> None:
        super().check()
        if lost := self._pulse.lost(anew=anew):
            raise RunError(f"Ray's {lost} has ended, and the workers with it. Resume the run.")

    def first_finished(self, order: Sequence[int]) -> int:
        calls: list[_Call] = [self._slots[index].pending for index in order]
        sockets = [call.actor.connection.socket for call in calls if call.actor.connection]
        while True:
            self.check()
            ready = multiprocessing.connection.wait(sockets, 0)
            for index, call in zip(order, calls, strict=True):
                has_come = call.answer or (call.actor.connection and call.actor.connection.socket in ready)
                if has_come or call.actor.lost or call.deadline <= time.monotonic():
                    return index
            references = [call.reference or call.actor.serving for call in calls]
            if sockets and multiprocessing.connection.wait(
                sockets, 0.002 if calls[len(sockets) :] else channel.POLL_SECONDS
            ):
                continue
            if ended := self._ray.wait(references, timeout=0 if sockets else channel.POLL_SECONDS, fetch_local=False)[
                0
            ]:
                return order[references.index(ended[0])]

    def close(self) -> None:
        """A worker closes its environments once it has ended its turn. A run that is to stop waits only a moment."""
        check_run, began, is_failing = self.check_run, time.monotonic(), bool(sys.exc_info()[0])

        def check_patience() -> None:
            if time.monotonic() > began + CLOSE_SECONDS:
                check_run()
                if is_failing:
                    raise StoppedError

        self.check_run = check_patience
        with self._cluster:
            with contextlib.suppress(StoppedError, RunError):
                self.check(anew=True)
                started = [index for index, actor in self._actors.items() if not actor.opening]
                for call in [self._submit(index, "close", ()) for index in started]:
                    with contextlib.suppress(WorkerLostError):
                        self._answer(call)
            for actor in self._actors.values():
                self._end(actor)

    def _end(self, actor: _Actor) -> None:
        if actor.connection:
            actor.connection.close()
        if not self._pulse.lost(anew=True):
            self._ray.kill(actor.handle)

    def _spawn(self, index: int) -> None:
        if index in self._actors:
            self._end(self._actors[index])
        handle = self._host.remote(self._parcel, index, bool(self._needs.get("GPU")))
        self._actors[index] = _Actor(handle, handle.open.remote())

    def _connect(self, actor: _Actor) -> None:
        try:
            door = self._get(actor.opening, _Call(actor, START_SECONDS, time.monotonic() + START_SECONDS))
        except _SilentError:
            raise RunError(placement.why_unplaced(self._needs, START_SECONDS)) from None
        actor.opening = None
        try:
            if self._blocked or isinstance(door, str):
                raise OSError(door)
            actor.serving = actor.handle.serve.remote()
            actor.connection = channel.enter(*door)
        except OSError as error:
            if not self._blocked:
                self._get(
                    actor.handle.__ray_ready__.remote(), _Call(actor, 60, time.monotonic() + 60)
                )  # Or it has died.
                log.warning(
                    "A worker takes no direct connection (%s), so calls go through Ray, which is slower. Let this "
                    "machine reach the workers' machines on all TCP ports.",
                    error,
                )
            self._blocked = True

    def _submit(self, index: int, method: str, args: Args) -> _Call:
        """What goes wrong is told to whoever asks for the result."""
        actor, seconds = self._actors[index], max(self.settings.worker_timeout, START_SECONDS * (method == "restore"))
        try:
            if actor.opening and not actor.lost:
                self._connect(actor)
        except WorkerLostError as error:
            actor.lost = str(error)
        call = _Call(actor, seconds, time.monotonic() + seconds)
        if actor.lost or self._pulse.lost():
            actor.lost = actor.lost or "died"
        elif actor.connection:
            if self._encoded[0] is not args or self._encoded[1] != method:  # All workers may get the same.
                self._encoded = args, method, channel.encode([method, *args])
            actor.unanswered.append(call)
            try:
                actor.connection.send(self._encoded[2], functools.partial(self._look_in, call))
            except (channel.BrokenError, WorkerLostError, StoppedError, RunError) as error:
                actor.lost = str(error) or "died"
        else:
            call.reference = actor.handle.call.remote(method, *args)
        return call

    def _result(self, handle: _Call) -> Any:
        try:
            kind, content = self._answer(handle)
        except WorkerLostError:
            time.sleep(SETTLE_SECONDS)
            self.check(anew=True)
            raise
        if kind:
            raise ERRORS[kind](content)
        return content

    def _answer(self, call: _Call) -> Answer:
        self.check()
        actor = call.actor
        call.deadline = max(call.deadline, time.monotonic() + 1)  # An answer that came in time may be asked for late.
        while call.answer is None:
            if actor.lost:
                raise WorkerLostError(actor.lost)
            if not actor.connection:
                return list(self._get(call.reference, call))
            try:
                answer = actor.connection.receive(functools.partial(self._look_in, call))
            except channel.BrokenError as error:
                actor.lost = str(error)
            except BaseException:
                actor.lost = "died" if actor.connection.is_midway else ""
                raise
            else:
                actor.unanswered.popleft().answer = answer
        return call.answer

    def _look_in(self, call: _Call) -> None:
        """While the channel is silent. The machine at its other end may be gone without a word, which Ray finds out."""
        self.check()
        if time.monotonic() > call.deadline:
            raise _SilentError(f"gave no answer for {call.seconds:g} seconds")
        if call.actor.connection and self._ray.wait([call.actor.serving], timeout=0, fetch_local=False)[0]:
            self._get(call.actor.serving, _Call(_Actor(None, None), 1, time.monotonic() + 1))
            raise WorkerLostError("died")

    def _get(self, reference: Any, call: _Call) -> Any:
        errors = self._ray.exceptions
        while True:
            self._look_in(call)
            try:
                # A copy, since an array that stayed in the object store could not be let go of without a raylet.
                return copy.deepcopy(self._ray.get(reference, timeout=channel.POLL_SECONDS))
            except errors.GetTimeoutError:
                continue
            except errors.RayError as error:
                raise explained(error) from None


class _SilentError(WorkerLostError):
    pass


def explained(error: Exception) -> Exception:
    """What one of Ray's errors means for a worker. They go by their names, which differ between Ray's versions."""
    kinds, detail = {kind.__name__ for kind in type(error).__mro__}, str(error).strip()
    if getattr(error, "actor_init_failed", False):
        return RunError(f"A worker could not start. Install this graphrl on every machine.\n{detail}")
    for kind, loss in _LOSSES.items():
        if kind in kinds:
            return WorkerLostError(loss)
    advice = next((text for kind, text in _FAILURES.items() if kind in kinds), "Ray failed. Resume the run.")
    return RunError(f"{advice} Ray says: {detail.splitlines()[0] if detail else type(error).__name__}")


_LOSSES = {
    "OutOfMemoryError": "ran out of memory",
    "NodeDiedError": "was lost with its machine",
    **dict.fromkeys(("RayActorError", "WorkerCrashedError", "ObjectLostError"), "died"),
}
_FAILURES = {
    "ActorUnschedulableError": "No machine of the cluster can take a worker. Lower worker_resources, or add one.",
    "LocalRayletDiedError": "Ray's raylet on this machine has ended. Resume the run.",
    "ObjectStoreFullError": "Ray's object store is full. Give it more memory, or lower rollout_steps or block_steps.",
    "OutOfDiskError": "The disk that Ray spills to is full. Free some space, and resume the run.",
    "RuntimeEnvSetupError": "Ray could not set up the job's runtime environment. Check its working_dir and packages.",
}
