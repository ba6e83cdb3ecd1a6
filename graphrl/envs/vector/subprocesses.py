"""Python environments that are shared out among subprocesses. They give the same results as in one process."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrl.core.specs import Arrays, Specs
from graphrl.core.state import State
from graphrl.envs.process import EnvProcess
from graphrl.envs.source import EnvSource
from graphrl.envs.vector.base import Infos, RawStep
from graphrl.envs.vector.group import EnvGroup, Restored


class ProcessGroup:
    """Has the methods of an `EnvGroup`, of which each process holds a part.

    gymnasium's own environments need no shielding from the run's process, which would otherwise only wait. So of
    several parts, it holds the last itself.
    """

    def __init__(self, source: EnvSource, specs: Specs, births: Sequence[int], cores: int) -> None:
        processes = source.processes or 1
        self._shares = [slice(rows[0], rows[-1] + 1) for rows in np.array_split(np.arange(len(births)), processes)]
        self._parts, self._processes = specs.frames(source.frame_stack), list[EnvProcess | _OwnPart]()
        takes_part, spins = processes > 1 and not source.foreign, processes <= cores
        try:
            for share in self._shares:
                if takes_part and share is self._shares[-1]:
                    self._processes.append(_OwnPart())
                else:
                    self._processes.append(EnvProcess(source.name, spins=spins, we_spin=spins and takes_part))
                self._processes[-1].serve(functools.partial(_ServedGroup, source, specs, births[share]))
            for process in self._processes:
                process.receive()
        except BaseException:
            self.close()
            raise

    def facts(self) -> tuple[int | None, bool]:
        return self._ask("facts", [()] * len(self._shares))[0]

    def step(self, actions: np.ndarray) -> RawStep:
        answers = self._ask("step_bytes", [(actions[share].tobytes(),) for share in self._shares])
        rewards, terminated, over, *parts = map(bytearray().join, zip(*answers, strict=True))
        obs = {
            p.name: np.ndarray((len(actions), *p.shape), p.dtype, x) for p, x in zip(self._parts, parts, strict=True)
        }
        ends = (np.frombuffer(terminated, bool), np.frombuffer(over, bool)) if 1 in over or 1 in terminated else None
        return obs, np.frombuffer(rewards), ends

    def reset(self, envs: Sequence[int], seeds: Sequence[int], midway: bool) -> tuple[Infos, Arrays]:
        """`envs` must rise."""
        requests: list[Any] = []
        for share in self._shares:
            own = {
                env - share.start: seed
                for env, seed in zip(envs, seeds, strict=True)
                if share.start <= env < share.stop
            }
            requests.append((list(own), list(own.values()), midway) if own else None)
        infos, frames = zip(*self._ask("reset", requests), strict=True)
        obs = {name: np.concatenate([part[name] for part in frames]) for name in frames[0]}
        return [info for part in infos for info in part], obs

    def get_states(self) -> list[State]:
        return [state for part in self._ask("get_states", [()] * len(self._shares)) for state in part]

    def restore(self, states: Sequence[State | None]) -> list[Restored | None]:
        return [one for part in self._ask("restore", [(states[share],) for share in self._shares]) for one in part]

    def judge_goals(self, env: int, steps: np.ndarray, *goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        requests = [(env - s.start, steps, *goals) if s.start <= env < s.stop else None for s in self._shares]
        return self._ask("judge_goals", requests)[0]

    def _ask(self, method: str, requests: Sequence[tuple[Any, ...] | None]) -> list[Any]:
        """Call a method in each process that has a request, all at once."""
        asked = []
        try:
            for process, arguments in zip(self._processes, requests, strict=True):
                if arguments is not None:
                    process.send(method, *arguments)
                    asked.append(process)
            return [process.receive() for process in asked]
        except Exception:
            self.close()  # The others' replies would be taken for those to the next request.
            raise

    def close(self) -> None:
        for process in self._processes:
            process.close()


class _OwnPart:
    """Stands in for an `EnvProcess`, and does its work at once, while the others do theirs."""

    _group: Any = None
    _result: Any = None

    def serve(self, make: Callable[[], EnvGroup]) -> None:
        self._group = make()

    def send(self, method: str, *arguments: Any) -> None:
        self._result = getattr(self._group, method)(*arguments)

    def receive(self) -> Any:
        return self._result

    def close(self) -> None:
        if self._group:
            self._group.close()


class _ServedGroup(EnvGroup):
    def step_bytes(self, actions: bytes) -> list[bytes]:
        """`step` on the arrays' bare bytes. Pickling the arrays themselves would take ten times as long."""
        count, spec = len(self.instances), self._action
        obs, rewards, ends = self.step(np.ndarray((count, *spec.shape), spec.dtype, bytearray(actions)))
        flags = [mask.tobytes() for mask in ends] if ends else [bytes(count)] * 2
        return [np.array(rewards).tobytes(), *flags, *(rows.tobytes() for rows in obs.values())]
