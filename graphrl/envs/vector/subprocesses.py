"""Python environments divided among subprocesses, like SubprocVecEnv. The results are the same as in one process."""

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
from graphrl.envs.vector.group import EnvGroup, RestoredEpisode


class ProcessGroup:
    """Offers the methods of `EnvGroup`, with each subprocess holding one shard of the environments.

    If there are several shards and no user code to isolate, this process runs the last shard instead of only waiting.
    """

    def __init__(self, source: EnvSource, specs: Specs, init_seeds: Sequence[int], cores: int) -> None:
        count = source.processes or 1
        self._shards = [slice(rows[0], rows[-1] + 1) for rows in np.array_split(np.arange(len(init_seeds)), count)]
        self._parts, self._processes = specs.frames(source.frame_stack), list[EnvProcess | _LocalShard]()
        has_local_shard, spins = count > 1 and not source.has_user_code, count <= cores
        try:
            for shard in self._shards:
                if has_local_shard and shard is self._shards[-1]:
                    self._processes.append(_LocalShard())
                else:
                    process = EnvProcess(source.name, child_spins=spins, parent_spins=spins and has_local_shard)
                    self._processes.append(process)
                self._processes[-1].serve(functools.partial(_ServedGroup, source, specs, init_seeds[shard]))
            for started in self._processes:
                started.receive()
        except BaseException:
            self.close()
            raise

    def describe(self) -> tuple[int | None, bool]:
        return self._call("describe", [()] * len(self._shards))[0]

    def step(self, actions: np.ndarray) -> RawStep:
        replies = self._call("step_bytes", [(actions[shard].tobytes(),) for shard in self._shards])
        rewards, terminated, needs_reset, *buffers = map(bytearray().join, zip(*replies, strict=True))
        pairs = zip(self._parts, buffers, strict=True)
        obs = {part.name: np.ndarray((len(actions), *part.shape), part.dtype, buffer) for part, buffer in pairs}
        any_end = 1 in needs_reset or 1 in terminated
        ends = (np.frombuffer(terminated, bool), np.frombuffer(needs_reset, bool)) if any_end else None
        return obs, np.frombuffer(rewards), ends

    def reset(self, indices: Sequence[int], seeds: Sequence[int], mid_episode: bool) -> tuple[Infos, Arrays]:
        """Like `EnvGroup.reset`, but `indices` must be in ascending order."""
        requests: list[Any] = []
        for shard in self._shards:
            own = {
                i - shard.start: seed for i, seed in zip(indices, seeds, strict=True) if shard.start <= i < shard.stop
            }
            requests.append((list(own), list(own.values()), mid_episode) if own else None)
        infos, frames = zip(*self._call("reset", requests), strict=True)
        obs = {name: np.concatenate([reply[name] for reply in frames]) for name in frames[0]}
        return [info for reply in infos for info in reply], obs

    def get_states(self) -> list[State]:
        return [state for reply in self._call("get_states", [()] * len(self._shards)) for state in reply]

    def restore(self, states: Sequence[State | None]) -> list[RestoredEpisode | None]:
        replies = self._call("restore", [(states[shard],) for shard in self._shards])
        return [episode for reply in replies for episode in reply]

    def goal_rewards(self, index: int, steps: np.ndarray, *goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        requests = [(index - s.start, steps, *goals) if s.start <= index < s.stop else None for s in self._shards]
        return self._call("goal_rewards", requests)[0]

    def _call(self, method: str, requests: Sequence[tuple[Any, ...] | None]) -> list[Any]:
        """Call a method in parallel in every process whose request is not None, and return the replies."""
        called = []
        try:
            for process, arguments in zip(self._processes, requests, strict=True):
                if arguments is not None:
                    process.send(method, *arguments)
                    called.append(process)
            return [process.receive() for process in called]
        except Exception:
            self.close()  # Otherwise the unread replies would be mistaken for replies to the next request.
            raise

    def close(self) -> None:
        for process in self._processes:
            process.close()


class _LocalShard:
    """Stands in for an `EnvProcess`. It works during `send`, while the subprocesses are already busy."""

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
        """Like `step`, but on the arrays' raw bytes. Pickling the arrays would take ten times as long."""
        count, spec = len(self.envs), self._action
        obs, rewards, ends = self.step(np.ndarray((count, *spec.shape), spec.dtype, bytearray(actions)))
        flags = [mask.tobytes() for mask in ends] if ends else [bytes(count)] * 2
        return [np.array(rewards).tobytes(), *flags, *(rows.tobytes() for rows in obs.values())]
