"""A run's workers, and replacing those that are lost."""

from __future__ import annotations

import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphrl.distributed.worker import Blueprint, Worker
from graphrl.errors import RunError
from graphrl.state import State, Stateful

log = logging.getLogger("graphrl")

Args = tuple[Any, ...]


class WorkerLostError(Exception):
    """A worker died or stopped answering."""


@dataclass
class _Seat:
    """What it takes to put a new worker in an old one's place."""

    state: State | None = None  # After its last finished turn.
    turn_start: State | None = None  # Before its latest turn, finished or not.
    turn_args: Args | None = None
    pending: Any = None  # The handle of a turn that is under way.
    losses: int = 0  # Since that turn began.


class Team(Stateful, ABC):
    """Workers take turns, which change their state, and answer questions, which do not.

    A lost worker is rebuilt from its state at the start of its latest turn, and takes that turn again. Where
    the environment is deterministic, nothing shows that it happened.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, self.settings = blueprint, blueprint.algorithm.settings
        self.size: int = self.settings.workers
        self.inexact: list[str] = []
        self._seats = [_Seat() for _ in range(self.size)]

    @abstractmethod
    def share(self, array: np.ndarray) -> Any:
        """A stand-in for an array, which may be an argument of many calls but is stored once."""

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

    def start(self) -> None:
        for index in range(self.size):
            self._spawn(index)
        self._restore_all([None] * self.size)

    def begin_turn(self, index: int, *args: Any) -> None:
        seat = self._seats[index]
        seat.turn_start, seat.turn_args, seat.losses = seat.state, args, 0
        seat.pending = self._submit(index, "turn", args)

    def finish_turn(self, index: int) -> State:
        seat = self._seats[index]
        assert seat.turn_args is not None
        result, seat.state = self._await(index, seat.pending, "turn", seat.turn_args)
        seat.pending = None
        return result

    def ask(self, method: str, args: dict[int, Args]) -> list[Any]:
        """Put a question to several workers at once, between their turns. The answers come in the order of `args`."""
        handles = {index: self._submit(index, method, args[index]) for index in args}
        return [self._await(index, handle, method, args[index]) for index, handle in handles.items()]

    def _await(self, index: int, handle: Any, method: str, args: Args) -> Any:
        seat = self._seats[index]
        while True:
            try:
                if handle is None:
                    self._rebuild(index, repeat_turn=method not in ("turn", "restore"))
                    handle = self._submit(index, method, args)
                return self._result(handle)
            except WorkerLostError as error:
                handle, seat.losses = None, seat.losses + 1
                if seat.losses > self.settings.worker_restarts:
                    raise RunError(
                        f"Worker {index} {error}, and has been replaced {self.settings.worker_restarts} times in a "
                        "row. Debug it with worker_backend=in_process, or raise worker_timeout or worker_restarts."
                    ) from None
                log.warning("Worker %d %s. Starting another in its place.", index, error)

    def _rebuild(self, index: int, *, repeat_turn: bool) -> None:
        seat = self._seats[index]
        self._spawn(index)
        lost, _ = self._result(self._submit(index, "restore", (seat.turn_start,)))
        self.inexact += lost
        if repeat_turn and seat.turn_args is not None:
            _, seat.state = self._result(self._submit(index, "turn", seat.turn_args))

    def _restore_all(self, states: Sequence[State | None]) -> None:
        answers = self.ask("restore", {index: (state,) for index, state in enumerate(states)})
        for seat, (lost, state) in zip(self._seats, answers, strict=True):
            seat.state = state
            self.inexact += lost

    def get_state(self) -> State:
        """A turn that is under way is no part of it: it can be taken again."""
        return {"workers": [seat.state for seat in self._seats]}

    def set_state(self, state: State) -> None:
        self._restore_all(state["workers"])


class InProcessTeam(Team):
    """The same workers without Ray, for debugging. Each call runs when its result is asked for."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.workers: dict[int, Worker] = {}

    def share(self, array: np.ndarray) -> np.ndarray:
        return array

    def first_finished(self, order: Sequence[int]) -> int:
        return order[0]

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()

    def _spawn(self, index: int) -> None:
        if index in self.workers:
            self.workers[index].close()
        self.workers[index] = self.blueprint.build(index)

    def _submit(self, index: int, method: str, args: Args) -> Callable[[], Any]:
        return lambda: getattr(self.workers[index], method)(*args)

    def _result(self, handle: Callable[[], Any]) -> Any:
        return copy.deepcopy(handle())  # As if it had crossed a wire: a state shares memory with its worker.
