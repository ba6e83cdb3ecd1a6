"""Calling a run's workers, and rebuilding those that are lost."""

from __future__ import annotations

import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphrl.config.settings import OnlineSettings
from graphrl.core.errors import RunError
from graphrl.core.specs import Arrays
from graphrl.core.state import State, Stateful
from graphrl.distributed import tree
from graphrl.distributed.state_deltas import action_counts, from_delta
from graphrl.distributed.worker import MakeWorker, Worker

log = logging.getLogger("graphrl")

Args = tuple[Any, ...]

_COLLECT = Worker.collect_and_get_state.__name__
_MIXED_HARDWARE = "The workers run on different kinds of CPU or GPU, which round differently."


class WorkerLostError(Exception):
    """A worker died or stopped answering. The message completes the sentence "Worker 0 ..."."""


@dataclass
class _Record:
    """What the driver remembers about one worker, so that it can rebuild it."""

    state: State | None = None  # After the last collection that finished.
    state_before: State | None = None  # Before the latest collection, finished or not.
    collect_args: Args = ()  # The arguments of that collection.
    minibatch_args: Args = ()  # The arguments of `set_minibatches`, if it has been called since.
    pending: Any = None  # The handle of that collection, while it runs.
    failures: int = 0  # How often the worker has been lost since that collection began.


class WorkerPool(Stateful, ABC):
    """A run's workers. A subclass decides where they live and how a call reaches them.

    Collecting a rollout or a block changes a worker's state, so the worker returns its new state with the data. Other
    calls, such as for gradients, leave the state alone. A lost worker is rebuilt from its state before the latest
    collection, and collects again. With a deterministic environment, the run's result does not change.
    """

    def __init__(self, settings: OnlineSettings) -> None:
        self.settings, self.size = settings, settings.workers
        self.inexact: list[str] = []  # What restored workers could not restore.
        self.check_run: Callable[[], None] = lambda: None  # Raises once the run has been asked to stop.
        self._records = [_Record() for _ in range(self.size)]
        self._shared_weights: np.ndarray | None = None
        self.hardware: State = {}  # The first worker's, once the pool has started.

    @abstractmethod
    def first_finished(self, workers: Sequence[int]) -> int:
        """Wait until one of `workers` has finished collecting or is lost, and return the first that has."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _spawn(self, index: int) -> None:
        """Start a new worker, and end the one that had this index."""

    @abstractmethod
    def _submit(self, index: int, method: str, args: Args) -> Any:
        """Start a call of a worker's method, and return a handle for `_result`."""

    @abstractmethod
    def _result(self, handle: Any) -> Any:
        """Wait for a call's result. Raise `WorkerLostError` if it will never come."""

    def check(self) -> None:
        """Raise if the driver should stop waiting for the workers."""
        self.check_run()

    def start(self) -> None:
        self._spawn_all()
        self.set_state({"workers": [None] * self.size})  # This fetches their initial states.
        self.hardware, *others = self.call_all("hardware")
        for hardware in others:
            self._check_hardware(hardware)

    def _spawn_all(self) -> None:
        for index in range(self.size):
            self._spawn(index)

    def _check_hardware(self, hardware: State) -> None:
        if self.hardware and hardware != self.hardware and _MIXED_HARDWARE not in self.inexact:
            self.inexact.append(_MIXED_HARDWARE)

    def share_weights(self, weights: np.ndarray) -> None:
        """Send the weights down the tree, for the collections that start next and bring none of their own."""
        self.sum("set_weights", weights)
        self._shared_weights = weights  # Only now: a worker that is lost on the way repeats its previous collection.

    def start_collecting(self, index: int, *args: Any) -> None:
        """Start `collect(*args)` on one worker, without waiting for it."""
        record = self._records[index]
        record.state_before, record.collect_args = record.state, (action_counts(record.state), *args)
        record.minibatch_args, record.failures = (), 0
        record.pending = self._submit(index, _COLLECT, record.collect_args)

    def finish_collecting(self, workers: Sequence[int]) -> list[State]:
        """Wait for what `workers` have collected. If one of the waits raises, no worker's saved state advances."""
        records = {index: self._records[index] for index in workers}
        replies = [self._wait(i, record.pending, _COLLECT, record.collect_args) for i, record in records.items()]
        for record, (_, delta) in zip(records.values(), replies, strict=True):
            record.state, record.pending = from_delta(delta, record.state_before), None
        return [collected for collected, _ in replies]

    def set_minibatches(self, args: Sequence[Args]) -> None:
        """Call `set_minibatches` on every worker, and remember the arguments for its replacement."""
        self.call("set_minibatches", dict(enumerate(args)))
        for record, own_args in zip(self._records, args, strict=True):
            record.minibatch_args = own_args

    def call(self, method: str, args: dict[int, Args]) -> list[Any]:
        """Call a method in parallel on the workers whose indices `args` has, and return the results in that order."""
        handles = {index: self._submit(index, method, args[index]) for index in args}
        return [self._wait(index, handle, method, args[index]) for index, handle in handles.items()]

    def call_all(self, method: str, *args: Any) -> list[Any]:
        return self.call(method, dict.fromkeys(range(self.size), args))

    def sum(self, method: str, *args: Any) -> Arrays:
        """Call a method on every worker, and return the sum of the results in the order of `tree.py`."""
        return tree.total(self.call_all(method, *args))

    def reclaim_envs(self) -> None:
        """Have the workers reopen their environments, and record the states that result."""
        for record, (warnings, state) in zip(self._records, self.call_all("reclaim_envs"), strict=True):
            self.inexact += warnings
            if not record.pending:  # A running collection will return its own state.
                record.state = state

    def rewind(self) -> None:
        """Forget each worker's latest collection. The workers are not told, so the pool can then only be saved."""
        for record in self._records:
            record.state = record.state_before

    def get_state(self) -> State:
        """Return the workers' last known states, which needs no live worker. A resumed run repeats what came later."""
        return {"workers": [record.state for record in self._records]}

    def set_state(self, state: State) -> None:
        replies = self.call("restore", {index: (saved,) for index, saved in enumerate(state["workers"])})
        for record, (warnings, restored) in zip(self._records, replies, strict=True):
            record.state, record.state_before, record.collect_args = restored, restored, ()
            self.inexact += warnings

    def _wait(self, index: int, handle: Any, method: str, args: Args) -> Any:
        """Return a call's result. If the worker is lost, rebuild it and repeat the call."""
        record = self._records[index]
        while True:
            try:
                if handle is None:
                    self._rebuild(index, collect_again=method not in (_COLLECT, "restore"))
                    handle = self._submit(index, method, args)
                return self._result(handle)
            except WorkerLostError as error:
                handle = None
                record.failures += 1
                if record.failures > self.settings.worker_restarts:
                    raise RunError(
                        f"Worker {index} {error}, and has been replaced {self.settings.worker_restarts} times in a "
                        "row. Debug it with worker_backend=in_process, or raise worker_timeout or worker_restarts."
                    ) from None
                log.warning("Worker %d %s. Starting another in its place.", index, error)

    def _rebuild(self, index: int, *, collect_again: bool) -> None:
        """Start a new worker, and replay the calls that brought the lost one to where it was."""
        record = self._records[index]
        self._spawn(index)
        warnings, _ = self._result(self._submit(index, "restore", (record.state_before,)))
        self.inexact += warnings
        self._check_hardware(self._result(self._submit(index, "hardware", ())))
        if self._shared_weights is not None:
            self._result(self._submit(index, "set_weights", (self._shared_weights,)))
        if collect_again and record.collect_args:
            _, delta = self._result(self._submit(index, _COLLECT, record.collect_args))
            record.state = from_delta(delta, record.state_before)
        if record.minibatch_args:
            self._result(self._submit(index, "set_minibatches", record.minibatch_args))


class InProcessWorkerPool(WorkerPool):
    """The same workers without Ray, for debugging. Each call runs when its result is requested."""

    def __init__(self, make_worker: MakeWorker, settings: OnlineSettings) -> None:
        super().__init__(settings)
        self._make_worker = make_worker
        self.workers: dict[int, Worker[Any]] = {}

    def first_finished(self, workers: Sequence[int]) -> int:
        return workers[0]

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()

    def _spawn(self, index: int) -> None:
        if index in self.workers:
            self.workers[index].close()
        self.workers[index] = self._make_worker(index)

    def _submit(self, index: int, method: str, args: Args) -> Callable[[], Any]:
        return lambda: getattr(self.workers[index], method)(*args)

    def _result(self, handle: Callable[[], Any]) -> Any:
        return copy.deepcopy(handle())  # A state shares memory with its worker, which would go on changing it.
