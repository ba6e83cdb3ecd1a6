"""Python environments divided among subprocesses, like SubprocVecEnv. The results are the same as in one process."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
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
        self._parts, self._processes = specs.frames(source.frame_stack), list[EnvProcess]()
        makers = [functools.partial(EnvGroup, source, specs, init_seeds[shard]) for shard in self._shards]
        make_local = makers.pop() if count > 1 and not source.has_user_code else None
        spins = count <= cores
        with contextlib.ExitStack() as stack:
            for make in makers:
                process = EnvProcess(source.name, child_spins=spins, parent_spins=spins and bool(make_local))
                self._processes.append(stack.enter_context(contextlib.closing(process)))
                process.serve(make)
            self._local = stack.enter_context(contextlib.closing(make_local())) if make_local else None
            for process in self._processes:
                process.receive()
            self._cleanup = stack.pop_all()

    def describe(self) -> tuple[int | None, bool]:
        return self._call("describe", [()] * len(self._shards))[0]

    def step(self, actions: np.ndarray) -> RawStep:
        replies = self._call("step_bytes", [(actions[shard].tobytes(),) for shard in self._shards])
        rewards, self._info, terminated, needs_reset, *buffers = map(bytearray().join, zip(*replies, strict=True))
        pairs = zip(self._parts, buffers, strict=True)
        obs = {part.name: np.ndarray((len(actions), *part.shape), part.dtype, buffer) for part, buffer in pairs}
        any_end = 1 in needs_reset or 1 in terminated
        ends = (np.frombuffer(terminated, bool), np.frombuffer(needs_reset, bool)) if any_end else None
        return obs, np.frombuffer(rewards), ends

    def info_values(self) -> np.ndarray:
        return np.frombuffer(self._info).reshape(self._shards[-1].stop, -1)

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
        """Call a method in parallel on every shard whose request is not None, and return the replies."""
        called, local_replies = [], []
        try:
            for process, arguments in zip(self._processes, requests, strict=False):
                if arguments is not None:
                    process.send(method, *arguments)
                    called.append(process)
            if self._local and requests[-1] is not None:
                local_replies.append(getattr(self._local, method)(*requests[-1]))
            return [process.receive() for process in called] + local_replies
        except Exception:
            self.close()  # Otherwise the unread replies would be mistaken for replies to the next request.
            raise

    def close(self) -> None:
        self._cleanup.close()
