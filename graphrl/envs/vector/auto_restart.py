"""Python environments in subprocesses that are restarted, without changing the run, if a subprocess dies."""

from __future__ import annotations

import contextlib
import copy
import logging
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from graphrl.core.errors import EnvDiedError
from graphrl.core.state import State
from graphrl.envs.vector.base import EnvStep
from graphrl.envs.vector.python import PythonVectorEnv

T = TypeVar("T")

STEPS_PER_SNAPSHOT = 1000

log = logging.getLogger("graphrl")


class AutoRestartVectorEnv(PythonVectorEnv):
    """Keeps a recent snapshot and the actions since, from which new subprocesses catch up."""

    def reset(self) -> None:
        super().reset()
        self._set_snapshot(super().get_state())

    def step(self, action: np.ndarray) -> EnvStep:
        if len(self._actions) >= STEPS_PER_SNAPSHOT:
            self._set_snapshot(self.get_state())
        result = self._retrying(super().step, action)
        self._actions.append(action.copy())
        return result

    def goal_rewards(self, env: int, steps: np.ndarray, *goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._retrying(super().goal_rewards, env, steps, *goals)

    def get_state(self) -> State:
        return self._retrying(super().get_state)

    def set_state(self, state: State) -> None:
        self._retrying(super().set_state, state)
        self._set_snapshot(super().get_state())

    def _set_snapshot(self, state: State) -> None:
        self._snapshot = copy.deepcopy(state)
        self._actions: list[np.ndarray] = []

    def _retrying(self, method: Callable[..., T], *arguments: Any) -> T:
        """Call `method`. If a subprocess has died and a restart reaches the same observations, call it once more."""
        obs = self.obs
        try:
            return method(*arguments)
        except EnvDiedError as error:
            if not (self._restart() and all(np.array_equal(self.obs[name], part) for name, part in obs.items())):
                raise
            log.warning("%s Another has taken its place.", str(error).partition(" Set ")[0])
        return method(*arguments)

    def _restart(self) -> bool:
        """Start new environments, restore the snapshot and replay the actions. Return whether the restore worked."""
        with contextlib.suppress(EnvDiedError):
            self.close()
        self._open()
        super().reset()  # The lost environments also start with a reset.
        super().set_state(copy.deepcopy(self._snapshot))
        if any(self.restart_reasons) or self.lost_counters:
            return False
        for action in self._actions:
            if not self.allows(action):
                return False
            super().step(action)
        return True
