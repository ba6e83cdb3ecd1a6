"""ALE's native vector environment, which emulates, skips, pools and resizes Atari frames on C++ threads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.core.errors import ConstructionError
from graphrl.core.specs import Arrays, Specs
from graphrl.core.state import State
from graphrl.envs import ids
from graphrl.envs.observations import WarnFn
from graphrl.envs.source import EnvSource
from graphrl.envs.step_info import numbers_in, split_batch
from graphrl.envs.vector.base import NOT_DETERMINISTIC, RawStep, VectorEnv
from graphrl.envs.vector.batch import info_of
from graphrl.envs.vector.records import MAX_RECORDED_ACTIONS, ActionRecords
from graphrl.envs.vector.threads import thread_options, without_preemption

# The env_kwargs that it has in common with ALE's single environment.
SUPPORTED_KWARGS = ("repeat_action_probability", "full_action_space", "max_num_frames_per_episode")
# Seeding reloads the ROM, which takes as long as 400 steps, so a new game is seeded only after this many steps.
STEPS_PER_SEED = 10_000

_FULL_SCREEN = {"grayscale": False, "maxpool": False, "img_height": 210, "img_width": 160}


class AtariVectorEnv(VectorEnv):
    """Atari games on ALE's vector environment. An emulator is saved as its latest seed and the actions since."""

    def __init__(
        self, source: EnvSource, specs: Specs, seeds: Sequence[np.random.Generator], warn: WarnFn | None, cores: int
    ) -> None:
        super().__init__(source, specs, seeds)
        self.env, self.limit = self.make(source, self.count, 0, cores), source.limit
        # The batch has no `render`, so a second batch plays the same games in colour.
        self._renderer = self.make(source, self.count, 0, cores, **_FULL_SCREEN) if source.renders else None
        self._records = ActionRecords(specs.action, self._all_envs, MAX_RECORDED_ACTIONS, np.uint8)
        self._latest_seeds, self._seeded_at = [0] * self.count, [0] * self.count
        self._lives, self._replaying = np.zeros(self.count, np.int32), False
        self.reset()

    @staticmethod
    def make(source: EnvSource, count: int, seed: int, cores: int, **options: Any) -> Any:
        """Create the batch. It returns single frames and raw rewards, and plays whole games without pressing FIRE."""
        game = ids.atari_kwargs(source.name) | source.kwargs
        options |= {key: game[key] for key in SUPPORTED_KWARGS if key in game} | {"noop_max": source.noop_max}
        options |= {"stack_num": 1, "reward_clipping": False, "use_fire_reset": False} | thread_options(count, cores)
        try:
            with without_preemption():
                return ids.import_ale(source.name).AtariVectorEnv(game["game"], count, **options)
        except Exception as error:
            raise ConstructionError(ids.construction_error_message(source.name, error)) from error

    def _step(self, actions: np.ndarray) -> RawStep:
        frames, reward, terminated, truncated, self._info = self.env.step(actions)
        if self._renderer:
            self._screens = self._renderer.step(actions)[0]
        needs_reset = terminated | truncated
        if self._source.life_loss_terminates:
            terminated, self._lives = terminated | (self._info["lives"] < self._lives), self._info["lives"]
        ends = (terminated, needs_reset) if needs_reset.any() or terminated.any() else None
        return {"obs": frames[:, 0]}, reward.astype(float), ends

    def _info_values(self) -> np.ndarray:
        return numbers_in(split_batch(self._info, self.count, self._source.info_keys), self._source)

    def _next_episodes(self, envs: list[int]) -> tuple[list[dict[str, Any]], Arrays]:
        due = [not self._replaying and self._step_count - self._seeded_at[env] >= STEPS_PER_SEED for env in envs]
        seeds = [self._draw_seed(env) if is_due else -1 for env, is_due in zip(envs, due, strict=True)]
        return [info_of(self._info, env) for env in envs], self._reset(envs, seeds)

    def _draw_seed(self, env: int) -> int:
        return int(self._seeds[env].integers(1 << 31))

    def _reset(self, envs: list[int], seeds: list[int]) -> Arrays:
        """Reset these games. A seed of -1 leaves an emulator's generators as they are."""
        for env, seed in zip(envs, seeds, strict=True):
            if seed >= 0:
                self._latest_seeds[env], self._seeded_at[env] = seed, self._step_count
                if self._source.restorable:
                    self._records.begin(env)
        request = {"seed": np.array(seeds), "options": {"reset_mask": np.isin(self._all_envs, envs)}}
        frames, info = self.env.reset(**request)
        if self._renderer:
            self._screens = self._renderer.reset(**request)[0]
        self._lives = info["lives"]
        return {"obs": frames[envs, 0]}

    def _reset_with_new_seeds(self, envs: list[int]) -> None:
        self._start_episodes(envs, self._reset(envs, [self._draw_seed(env) for env in envs]))

    def reset(self) -> None:
        self._reset_with_new_seeds(self._all_envs)

    def close(self) -> None:
        self.env = self._renderer = None  # Their threads end when the last reference is gone.

    def render(self) -> Any:
        return self._screens[0, 0]

    def get_state(self) -> State:
        games = zip(self._seeds, self._latest_seeds, self._scores.tolist(), strict=True)
        return {
            "envs": [
                {"seeds": stream.bit_generator.state, "seed": seed, "score": score} | self._replay_state(env, env)
                for env, (stream, seed, score) in enumerate(games)
            ]
        }

    def set_state(self, state: State) -> None:
        states = dict(enumerate(state["envs"]))
        replayed = {env: saved for env, saved in states.items() if "actions" in saved and self._source.restorable}
        self._replay(replayed)
        for env, saved in states.items():
            self._seeds[env].bit_generator.state = saved["seeds"]
            if env not in replayed:
                self.restart_reasons[env] = "restore_env is or was off, or the game was too long to record"
            elif (self.obs_digest(env), self._scores[env]) != (saved["obs_digest"], saved["score"]):
                self.restart_reasons[env] = NOT_DETERMINISTIC
            else:
                self.restart_reasons[env] = None
                self._records.begin(env, saved["actions"])
        if envs := [env for env, reason in enumerate(self.restart_reasons) if reason]:
            self._reset_with_new_seeds(envs)

    def _replay(self, states: dict[int, State]) -> None:
        """Replay the recorded games. All step together, so shorter records start later, and all end at once."""
        steps = max((len(saved["actions"]) for saved in states.values()), default=0)
        actions, starts = np.zeros((steps, self.count), np.int64), dict[int, list[int]]()
        for env, saved in states.items():
            start = steps - len(saved["actions"])
            starts.setdefault(start, []).append(env)
            actions[start:, env] = saved["actions"]
        self._replaying = True
        for t in range(steps + 1):
            if envs := starts.get(t):
                self._start_episodes(envs, self._reset(envs, [states[env]["seed"] for env in envs]))
            if t < steps:
                self._finish_step(*self._step(actions[t]))
        self._replaying = False
