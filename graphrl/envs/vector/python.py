"""Python environments, in this process or in subprocesses. Each episode has a seed of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.core.specs import Arrays, Specs
from graphrl.core.state import State
from graphrl.envs.observations import Tell
from graphrl.envs.source import EnvSource
from graphrl.envs.vector.base import NOT_DETERMINISTIC, Infos, RawStep, VectorEnv
from graphrl.envs.vector.group import EnvGroup
from graphrl.envs.vector.records import MAX_RECORDED_ACTIONS, ActionRecords
from graphrl.envs.vector.subprocesses import ProcessGroup


class PythonVectorEnv(VectorEnv):
    """An environment's state is its own if it has `get_state` and `set_state`. Otherwise it is the episode's seed and
    actions, which are replayed: pickling a MuJoCo, Box2D or Atari environment silently gives a fresh one."""

    def __init__(
        self, source: EnvSource, specs: Specs, seeds: Sequence[np.random.Generator], tell: Tell | None, cores: int
    ) -> None:
        super().__init__(source, specs, seeds)
        self._tell, self._cores, self._episode_seeds = tell, cores, [0] * self.count
        self._records = ActionRecords(specs.action, self._everyone, MAX_RECORDED_ACTIONS)
        self.can_run = not (source.processes or source.python) and source.frame_stack == 1
        self._open()
        try:
            self.limit, self._has_own_state = self._group.facts()
            self.reset()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        # From each stream's origin, which a restore leaves as it is.
        births = [int(stream.bit_generator.seed_seq.generate_state(1)[0]) for stream in self._seeds]
        self._group: EnvGroup | ProcessGroup
        if self._source.processes:
            self._group = ProcessGroup(self._source, self._specs, births, self._cores)
        else:
            self._group = EnvGroup(self._source, self._specs, births, self._tell)

    def _step(self, actions: np.ndarray) -> RawStep:
        return self._group.step(actions)

    def _next_episodes(self, envs: list[int], *, midway: bool = False) -> tuple[Infos, Arrays]:
        for env in envs:
            # 32 bits, because many environments hand their seed to libraries that take no more.
            self._episode_seeds[env] = int(self._seeds[env].integers(1 << 32))
            if self._source.restorable and not self._has_own_state:
                self._records.begin(env)
        return self._group.reset(envs, [self._episode_seeds[env] for env in envs], midway)

    def reset(self) -> None:
        self._begin(self._everyone, self._next_episodes(self._everyone)[1])

    def close(self) -> None:
        self._group.close()

    @property
    def env(self) -> Any:
        assert isinstance(self._group, EnvGroup)
        return self._group.instances[0].env

    def judge_goals(self, env: int, steps: np.ndarray, *goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._group.judge_goals(env, steps, *goals)

    def get_state(self) -> State:
        own = self._group.get_states() if self._source.restorable else [{}] * self.count
        episodes = zip(self._seeds, self._episode_seeds, self._scores.tolist(), self.lengths.tolist(), strict=True)
        return {
            "envs": [
                {"seeds": stream.bit_generator.state, "seed": seed, "score": score, "length": length}
                | self._recorded(env, env)
                | own[env]
                for env, (stream, seed, score, length) in enumerate(episodes)
            ]
        }

    def set_state(self, state: State) -> None:
        states = state["envs"]
        self.restart_reasons, self.lost_counters = list(map(self._obstacle, states)), []
        restored = self._group.restore(
            [None if why else one for why, one in zip(self.restart_reasons, states, strict=True)]
        )
        for env, (saved, found) in enumerate(zip(states, restored, strict=True)):
            self._seeds[env].bit_generator.state, self._episode_seeds[env] = saved["seeds"], saved["seed"]
            if found is None:
                continue
            self._place([env], found.obs, saved["score"], saved["length"])
            if "own" in saved:
                continue
            if found.score != saved["score"] or self.obs_digest(env) != saved["obs_digest"]:
                self.restart_reasons[env] = NOT_DETERMINISTIC
                continue
            self._records.begin(env, saved["actions"])
            self.lost_counters += found.lost_counters
        if envs := [env for env, reason in enumerate(self.restart_reasons) if reason]:
            self._begin(envs, self._next_episodes(envs, midway=True)[1])

    def _obstacle(self, state: State) -> str | None:
        """Why an environment cannot be restored from this state."""
        if not self._source.restorable:
            return "restore_env is off"
        if "own" in state or "actions" in state:
            return None
        if state["length"] <= MAX_RECORDED_ACTIONS:
            return "restore_env was off"
        return f"the episode was longer than the {MAX_RECORDED_ACTIONS:,} actions that are recorded"
