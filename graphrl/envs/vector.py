"""Several environments stepped together in this process.

gymnasium's vector environments are not used: they reset a step late, which yields a transition that never
happened, and they seed environment i with seed + i, so that runs with neighbouring seeds overlap.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.envs.runner import EnvRunner, as_env_actions
from graphrl.envs.source import EnvSource
from graphrl.errors import InputError, RunError
from graphrl.specs import Arrays, Specs
from graphrl.state import State, Stateful


class VectorEnv(Stateful):
    """Takes the agent's actions. No array that it hands out changes later."""

    state_keys = {"envs": "envs"}

    def __init__(self, source: EnvSource, specs: Specs, seeds: Sequence[np.random.Generator]) -> None:
        self._name, self._specs = source.name, specs
        self.envs = [EnvRunner(source, specs, stream) for stream in seeds]
        self.obs = self._observe()
        self.finished: list[tuple[float, int]] = []  # Raw return and length of the episodes that the last step ended.
        self.any_done = False
        self._nowhere = np.zeros(len(self.envs), bool)
        self._nowhere.flags.writeable = False

    def step(self, action: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, Arrays]:
        """Returns reward, terminated, done and the observations that the actions led to.

        Where an episode is over, `obs` already shows the next one.
        """
        spec = self._specs.action
        if spec.kind == "Discrete":
            actions: list[Any] = [choice + spec.low[0] for choice in action.tolist()]
        elif spec.kind == "Box" and not _finite(action):
            raise RunError("The policy gave a NaN or infinite action. Lower learning_rate or set max_grad_norm.")
        else:
            actions = as_env_actions(spec.to_env(action), self._specs)
        outcomes = [env.step(row) for env, row in zip(self.envs, actions, strict=True)]
        reward, terminated, done = zip(*outcomes, strict=True)
        if not math.isfinite(sum(reward)):
            raise RunError(f"The environment {self._name} gave a NaN or infinite reward. Mend the environment.")
        self.obs = next_obs = self._observe()
        self.finished, self.any_done = [], any(done)
        if not self.any_done:
            return np.array(reward), self._nowhere, self._nowhere, next_obs
        for env in self.envs:
            if env.over:
                self.finished.append((env.score, env.length))
                env.reset()
        self.obs = self._observe()
        return np.array(reward), np.array(terminated), np.array(done), next_obs

    def _observe(self) -> Arrays:
        obs = {}
        for part in self._specs.obs:
            try:
                rows: Any = np.array([part.pick(env.obs) for env in self.envs], part.dtype)
                if rows.shape[1:] != part.shape:
                    rows = rows.reshape(len(self.envs), *part.shape)
                obs[part.name] = rows
            except (ValueError, TypeError, LookupError) as error:
                raise InputError(
                    f"{self._name} gave an observation that does not fit its space, in which {part.name} has the "
                    f"shape {part.shape}: {error!r}. Mend observation_space or the observation."
                ) from None
            if part.kind == "real" and not _finite(rows):
                raise RunError(
                    f"The environment {self._name} gave a NaN or infinite observation in {part.name}. "
                    "Mend the environment."
                )
        return obs

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self.obs = self._observe()

    @property
    def restart_reasons(self) -> list[str | None]:
        """For each environment, why `set_state` could not restore its episode, or None if it could."""
        return [env.restart_reason for env in self.envs]

    def close(self) -> None:
        for env in self.envs:
            env.close()


def _finite(values: np.ndarray) -> bool:
    """Of float32 values, whose sum cannot overflow a Python float. For a few of them, Python is quicker than NumPy."""
    return math.isfinite(sum(values.ravel().tolist())) if values.size < 100 else bool(np.isfinite(values).all())
