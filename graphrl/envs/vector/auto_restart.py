"""Python environments in other processes, which are made again if such a process is lost."""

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
    """Keeps a recent state, and the actions since."""

    def reset(self) -> None:
        super().reset()
        self._snapshot, self._actions = copy.deepcopy(super().get_state()), list[np.ndarray]()

    def step(self, action: np.ndarray) -> EnvStep:
        if len(self._actions) >= STEPS_PER_SNAPSHOT:
            self._snapshot, self._actions = copy.deepcopy(self.get_state()), []
        result = self._retrying(super().step, action)
        self._actions.append(action.copy())
        return result

    def judge_goals(self, env: int, steps: np.ndarray, *goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._retrying(super().judge_goals, env, steps, *goals)

    def get_state(self) -> State:
        return self._retrying(super().get_state)

    def set_state(self, state: State) -> None:
        self._retrying(super().set_state, state)
        self._snapshot, self._actions = copy.deepcopy(super().get_state()), []

    def _retrying(self, method: Callable[..., T], *arguments: Any) -> T:
        obs = self.obs
        try:
            return method(*arguments)
        except EnvDiedError as error:
            if not (self._restart() and all(np.array_equal(self.obs[name], part) for name, part in obs.items())):
                raise
            log.warning("%s Another has taken its place.", str(error).partition(" Set ")[0])
        return method(*arguments)

    def _restart(self) -> bool:
        """Return whether new environments could take up the snapshot. They are then given the actions since."""
        with contextlib.suppress(EnvDiedError):
            self.close()
        self._open()
        super().reset()  # As the lost ones were when they were new.
        super().set_state(copy.deepcopy(self._snapshot))
        if any(self.restart_reasons) or self.lost_counters:
            return False
        for action in self._actions:
            super().step(action)
        return True
