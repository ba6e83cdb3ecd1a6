"""A run's workers, and replacing those that are lost."""

from __future__ import annotations

import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from graphrl.core.errors import RunError
from graphrl.core.state import State, Stateful
from graphrl.distributed.state_deltas import completed, extents_in
from graphrl.distributed.worker import Worker, WorkerSpec

log = logging.getLogger("graphrl")

Args = tuple[Any, ...]


class WorkerLostError(Exception):
    """A worker died or stopped answering."""


@dataclass
class _Slot:
    """What the driver keeps about one worker, so that it can replace it."""

    state: State | None = None  # After its last finished turn.
    turn_start: State | None = None  # Before its latest turn, finished or not.
    turn_args: Args = ()
    pending: Any = None  # The handle of a turn that is under way.
    briefing: Args = ()  # What it was told after that turn.
    failures: int = 0  # Since that turn began.


class WorkerPool(Stateful, ABC):
    """A worker's turn collects a rollout or a block, and changes its state. Other calls, such as for gradients, do not.

    A lost worker is rebuilt from its state at the start of its latest turn, and takes that turn again. Where
    the environment is deterministic, nothing shows that it happened.
    """

    def __init__(self, spec: WorkerSpec) -> None:
        self.spec, self.settings = spec, spec.settings
        self.size: int = self.settings.workers
        self.inexact: list[str] = []
        self.check_run: Callable[[], None] = lambda: None
        self._slots = [_Slot() for _ in range(self.size)]

    @abstractmethod
    def first_finished(self, order: Sequence[int]) -> int:
        """Wait for a turn to end. Of several that have, the one first in `order` is named."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _spawn(self, index: int) -> None:
        """Start a new worker, and end the one that had this place."""

    @abstractmethod
    def _submit(self, index: int, method: str, args: Args) -> Any: ...

    @abstractmethod
    def _result(self, handle: Any) -> Any:
        """Raises `WorkerLostError` if it will never come."""

    def check(self) -> None:
        """Raise if waiting for the workers has no point any more."""
        self.check_run()

    def start(self) -> None:
        for index in range(self.size):
            self._spawn(index)
        self._restore_all([None] * self.size)

    def begin_turn(self, index: int, *args: Any) -> None:
        slot = self._slots[index]
        slot.turn_start, slot.turn_args, slot.failures = slot.state, (extents_in(slot.state), *args), 0
        slot.pending, slot.briefing = self._submit(index, "turn", slot.turn_args), ()

    def finish_turns(self, workers: Sequence[int]) -> list[State]:
        """If one of them cannot be finished, none is."""
        slots = {index: self._slots[index] for index in workers}
        answers = [self._await(index, slot.pending, "turn", slot.turn_args) for index, slot in slots.items()]
        for slot, (_, state) in zip(slots.values(), answers, strict=True):
            slot.state, slot.pending = completed(state, slot.turn_start), None
        return [result for result, _ in answers]

    def rewind(self) -> None:
        """Count each worker's latest turn as not taken. The workers are not told, so the team can only be saved."""
        for slot in self._slots:
            slot.state = slot.turn_start

    def ask(self, method: str, args: dict[int, Args]) -> list[Any]:
        """Call a method of several workers at once, between their turns. The answers come in the order of `args`."""
        handles = {index: self._submit(index, method, args[index]) for index in args}
        return [self._await(index, handle, method, args[index]) for index, handle in handles.items()]

    def brief(self, args: Sequence[Args]) -> None:
        """Tell each worker what its calls up to its next turn refer to."""
        self.ask("brief", dict(enumerate(args)))
        for slot, told in zip(self._slots, args, strict=True):
            slot.briefing = told

    def release_envs(self) -> None:
        self.ask("release_envs", dict.fromkeys(range(self.size), ()))

    def reclaim_envs(self) -> None:
        answers = self.ask("reclaim_envs", dict.fromkeys(range(self.size), ()))
        for slot, (warnings, state) in zip(self._slots, answers, strict=True):
            slot.state = slot.state if slot.pending else state  # A turn under way brings its own.
            self.inexact += warnings

    def _await(self, index: int, handle: Any, method: str, args: Args) -> Any:
        slot = self._slots[index]
        while True:
            try:
                if handle is None:
                    self._rebuild(index, repeat_turn=method not in ("turn", "restore"))
                    handle = self._submit(index, method, args)
                return self._result(handle)
            except WorkerLostError as error:
                handle, slot.failures = None, slot.failures + 1
                if slot.failures > self.settings.worker_restarts:
                    raise RunError(
                        f"Worker {index} {error}, and has been replaced {self.settings.worker_restarts} times in a "
                        "row. Debug it with worker_backend=in_process, or raise worker_timeout or worker_restarts."
                    ) from None
                log.warning("Worker %d %s. Starting another in its place.", index, error)

    def _rebuild(self, index: int, *, repeat_turn: bool) -> None:
        slot = self._slots[index]
        self._spawn(index)
        warnings, _ = self._result(self._submit(index, "restore", (slot.turn_start,)))
        self.inexact += warnings
        if repeat_turn and slot.turn_args:
            _, state = self._result(self._submit(index, "turn", slot.turn_args))
            slot.state = completed(state, slot.turn_start)
        if slot.briefing:
            self._result(self._submit(index, "brief", slot.briefing))

    def _restore_all(self, states: Sequence[State | None]) -> None:
        answers = self.ask("restore", {index: (state,) for index, state in enumerate(states)})
        for slot, (warnings, state) in zip(self._slots, answers, strict=True):
            slot.state, slot.turn_start, slot.turn_args = state, state, ()
            self.inexact += warnings

    def get_state(self) -> State:
        """A turn that is under way is no part of it: it can be taken again."""
        return {"workers": [slot.state for slot in self._slots]}

    def set_state(self, state: State | None) -> None:
        """With None, it stays as it is."""
        if state:
            self._restore_all(state["workers"])


class InProcessWorkerPool(WorkerPool):
    """The same workers without Ray, for debugging. Each call runs when its result is asked for."""

    def __init__(self, spec: WorkerSpec) -> None:
        super().__init__(spec)
        self.workers: dict[int, Worker[Any]] = {}

    def first_finished(self, order: Sequence[int]) -> int:
        return order[0]

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()

    def _spawn(self, index: int) -> None:
        if index in self.workers:
            self.workers[index].close()
        self.workers[index] = self.spec.build(index)

    def _submit(self, index: int, method: str, args: Args) -> Callable[[], Any]:
        return lambda: getattr(self.workers[index], method)(*args)

    def _result(self, handle: Callable[[], Any]) -> Any:
        return copy.deepcopy(handle())  # As if it had crossed a wire: a state shares memory with its worker.
