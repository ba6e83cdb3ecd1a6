"""What hindsight replay needs of an environment: its goals, and what its steps would have paid under other ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrl.core.errors import InputError
from graphrl.core.specs import Specs
from graphrl.envs.gym_compat.adapted import judge_goals, outline
from graphrl.envs.gym_compat.standalone import wire

KEYS = ("achieved_goal", "desired_goal")


class Goals:
    """Keeps the `info` of each step of one environment, which `compute_reward` may read."""

    def __init__(self, env: Any, name: str, specs: Specs) -> None:
        self._name = name
        self.mismatch: str | None = None  # A message, once a step's reward has differed from the computed one.
        self.infos: list[Any] = []
        self._latest: tuple[Any, float, Any] | None = None  # The episode's latest observation, reward and info.
        parts = [part for part in specs.obs if part.path in {(key,) for key in KEYS}]
        if len(parts) != 2 or parts[0].shape != parts[1].shape:
            raise InputError(
                "hindsight needs Dict observations with an achieved_goal and a desired_goal of one shape, which "
                f"{name} lacks. Set hindsight to 0, or try graphrl/Reach-v0."
            )
        if not outline(env)["goals"]:
            raise InputError(f"hindsight needs compute_reward(achieved_goal, desired_goal, info). Give {name} one.")
        self._dtypes = [env.observation_space[key].dtype for key in KEYS]

    def note(self, env: Any, obs: Any, reward: float, info: Any) -> None:
        self.infos.append(wire.plain_copy(info) if info else {})
        self._latest = obs, reward, info
        if len(self.infos) == 1:
            self._compare(env, obs, reward, info)

    def end_episode(self, env: Any) -> None:
        if self._latest:
            self._compare(env, *self._latest)
        self._ended, self.infos, self._latest = self.infos, [], None

    def _compare(self, env: Any, obs: Any, reward: float, info: Any) -> None:
        (computed,), _ = judge_goals(env, *([obs[key]] for key in KEYS), [info])
        if not np.isclose(computed, reward, rtol=1e-3, atol=1e-5):
            self.mismatch = (
                f"A step of {self._name} paid {reward:g}, and compute_reward gives {computed:g} for it, so steps "
                "in hindsight are paid by another rule. A wrapper that changes rewards or goals must override "
                "compute_reward too; reward_scale and normalize_obs need nothing."
            )

    def judge(self, env: Any, steps: np.ndarray, *goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The raw rewards and the terminations of these steps of the last episode, given achieved and desired goals."""
        goals = tuple(goal.astype(dtype) for goal, dtype in zip(goals, self._dtypes, strict=True))
        return judge_goals(env, *goals, [self._ended[step] for step in steps])
