"""The environment's side of hindsight replay (HER): recomputing rewards for relabelled goals."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrl.core.errors import InputError
from graphrl.core.specs import Specs
from graphrl.envs.gym_compat.compat_env import goal_rewards, inspect_env
from graphrl.envs.gym_compat.standalone import wire

_GOAL_KEYS = ("achieved_goal", "desired_goal")


class GoalTracker:
    """Records the `info` of each step of one goal environment, because `compute_reward` may read it."""

    def __init__(self, env: Any, name: str, specs: Specs) -> None:
        self._name = name
        self.mismatch: str | None = None  # An error message, once a step's reward has differed from compute_reward's.
        self.infos: list[Any] = []
        self._last_step: tuple[Any, float, Any] | None = None  # The observation, reward and info.
        parts = [part for part in specs.obs if part.path in {(key,) for key in _GOAL_KEYS}]
        if len(parts) != 2 or parts[0].shape != parts[1].shape:
            raise InputError(
                "hindsight needs Dict observations with an achieved_goal and a desired_goal of one shape, which "
                f"{name} lacks. Set hindsight to 0, or try graphrl/Reach-v0."
            )
        if not inspect_env(env)["goals"]:
            raise InputError(f"hindsight needs compute_reward(achieved_goal, desired_goal, info). Define it in {name}.")
        self._dtypes = [env.observation_space[key].dtype for key in _GOAL_KEYS]

    def record_step(self, env: Any, obs: Any, reward: float, info: Any) -> None:
        self.infos.append(wire.plain_copy(info) if info else {})
        self._last_step = obs, reward, info
        if len(self.infos) == 1:  # Only an episode's first and last rewards are checked.
            self._check_reward(env, *self._last_step)

    def end_episode(self, env: Any) -> None:
        if self._last_step:
            self._check_reward(env, *self._last_step)
        self._last_episode_infos, self.infos, self._last_step = self.infos, [], None

    def _check_reward(self, env: Any, obs: Any, reward: float, info: Any) -> None:
        (computed,), _ = goal_rewards(env, [obs["achieved_goal"]], [obs["desired_goal"]], [info])
        if not np.isclose(computed, reward, rtol=1e-3, atol=1e-5):
            self.mismatch = (
                f"A step of {self._name} returned the reward {reward:g}, and compute_reward gives {computed:g} for it, "
                "so relabelled steps would be rewarded by another rule. A wrapper that changes rewards or goals must "
                "override compute_reward too; reward_scale and normalize_obs need no override."
            )

    def goal_rewards(self, env: Any, steps: np.ndarray, *goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the raw rewards and terminations of the last episode's `steps`, given achieved and desired goals."""
        goals = tuple(goal.astype(dtype) for goal, dtype in zip(goals, self._dtypes, strict=True))
        return goal_rewards(env, *goals, [self._last_episode_infos[step] for step in steps])
