"""The Python back end: ordinary environments, in this process or in subprocesses. Each episode has its own seed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.core.specs import Arrays, Specs
from graphrl.core.state import State
from graphrl.envs.observations import WarnFn
from graphrl.envs.source import EnvSource
from graphrl.envs.vector.base import NOT_DETERMINISTIC, Infos, RawStep, VectorEnv
from graphrl.envs.vector.group import EnvGroup
from graphrl.envs.vector.records import MAX_RECORDED_ACTIONS, ActionRecords
from graphrl.envs.vector.subprocesses import ProcessGroup


class PythonVectorEnv(VectorEnv):
    """Python environments, each saved through its own `get_state` and `set_state` if it has them.

    Otherwise an environment is saved as its episode's seed and actions, which a restore replays. Pickling would not
    work: a MuJoCo, Box2D or Atari environment silently unpickles as a fresh one.
    """

    def __init__(
        self, source: EnvSource, specs: Specs, seeds: Sequence[np.random.Generator], warn: WarnFn | None, cores: int
    ) -> None:
        super().__init__(source, specs, seeds)
        self._warn, self._cores, self._episode_seeds = warn, cores, [0] * self.count
        self._records = ActionRecords(specs.action, self._all_envs, MAX_RECORDED_ACTIONS)
        self.can_run = not (source.processes or source.python) and source.frame_stack == 1 and not source.info_keys
        self._open()
        try:
            self.limit, self._has_own_state = self._group.describe()
            self.reset()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        # These derive from each stream's SeedSequence, which a restore does not change.
        init_seeds = [int(stream.bit_generator.seed_seq.generate_state(1)[0]) for stream in self._seeds]
        if self._source.processes:
            self._group: EnvGroup | ProcessGroup = ProcessGroup(self._source, self.specs, init_seeds, self._cores)
        else:
            self._group = EnvGroup(self._source, self.specs, init_seeds, self._warn)

    def _step(self, actions: np.ndarray) -> RawStep:
        return self._group.step(actions)

    def _info_values(self) -> np.ndarray:
        return self._group.info_values()

    def _next_episodes(self, envs: list[int], *, mid_episode: bool = False) -> tuple[Infos, Arrays]:
        for env in envs:
            # 32 bits, because many environments hand their seed to libraries that take no more.
            self._episode_seeds[env] = int(self._seeds[env].integers(1 << 32))
            if self._source.restorable and not self._has_own_state:
                self._records.begin(env)
        return self._group.reset(envs, [self._episode_seeds[env] for env in envs], mid_episode)

    def reset(self) -> None:
        self._start_episodes(self._all_envs, self._next_episodes(self._all_envs)[1])

    def close(self) -> None:
        self._group.close()

    @property
    def env(self) -> Any:
        assert isinstance(self._group, EnvGroup)
        return self._group.envs[0].env

    def goal_rewards(self, env: int, steps: np.ndarray, *goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._group.goal_rewards(env, steps, *goals)

    def get_state(self) -> State:
        own = self._group.get_states() if self._source.restorable else [{}] * self.count
        episodes = zip(self._seeds, self._episode_seeds, self._scores.tolist(), self.lengths.tolist(), strict=True)
        return {
            "envs": [
                {"seeds": stream.bit_generator.state, "seed": seed, "score": score, "length": length}
                | self._replay_state(env, env)
                | self._info_state(env)
                | own[env]
                for env, (stream, seed, score, length) in enumerate(episodes)
            ]
        }

    def set_state(self, state: State) -> None:
        states = state["envs"]
        self.restart_reasons, self.lost_counters = list(map(self._why_not_restorable, states)), []
        usable = [None if reason else saved for reason, saved in zip(self.restart_reasons, states, strict=True)]
        for env, (saved, restored) in enumerate(zip(states, self._group.restore(usable), strict=True)):
            self._seeds[env].bit_generator.state, self._episode_seeds[env] = saved["seeds"], saved["seed"]
            if restored is None:
                continue
            self._set_episodes([env], restored.obs, saved["score"], saved["length"], saved.get("info_sums", 0))
            if "own" in saved:
                continue
            if restored.score != saved["score"] or self.obs_digest(env) != saved["obs_digest"]:
                self.restart_reasons[env] = NOT_DETERMINISTIC
                continue
            self._records.begin(env, saved["actions"])
            self.lost_counters += restored.lost_counters
        if envs := [env for env, reason in enumerate(self.restart_reasons) if reason]:
            self._start_episodes(envs, self._next_episodes(envs, mid_episode=True)[1])

    def _why_not_restorable(self, state: State) -> str | None:
        if not self._source.restorable:
            return "restore_env is off"
        if "own" in state or "actions" in state:
            return None
        if state["length"] <= MAX_RECORDED_ACTIONS:
            return "restore_env was off"
        return f"the episode was longer than the {MAX_RECORDED_ACTIONS:,} actions that are recorded"
