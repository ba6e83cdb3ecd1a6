"""Several environments stepped together in this process.

gymnasium's vector environments are not used: they reset a step late, which yields a transition that never
happened, and they seed environment i with seed + i, so that runs with neighbouring seeds overlap.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.envs.episode import Episodes, as_env_actions
from graphrl.envs.source import EnvSource
from graphrl.errors import InputError, RunError
from graphrl.specs import Arrays, Specs
from graphrl.state import State, Stateful


class VectorEnv(Stateful):
    """Takes the agent's actions, and gives new arrays at every step, so that nothing handed out changes later."""

    state_fields = ("envs",)

    def __init__(self, source: EnvSource, specs: Specs, seeds: Sequence[np.random.Generator]) -> None:
        self._name, self._specs = source.name, specs
        self.envs = [Episodes(source, specs, stream) for stream in seeds]
        self.obs = self._observe()
        self.finished: list[tuple[float, int]] = []  # Raw return and length of the episodes that the last step ended.
        self.any_done = False

    def step(self, action: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, Arrays]:
        """Returns reward, terminated, done and the observations that the actions led to.

        Where an episode is over, `obs` already shows the next one.
        """
        if action.dtype.kind == "f" and not _finite(action):
            raise RunError("The policy gave a NaN or infinite action. Lower learning_rate or set max_grad_norm.")
        actions = as_env_actions(self._specs.action.to_env(action), self._specs)
        outcomes = [env.step(row) for env, row in zip(self.envs, actions, strict=True)]
        reward, terminated, done = zip(*outcomes, strict=True)
        if not math.isfinite(sum(reward)):
            raise RunError(f"The environment {self._name} gave a NaN or infinite reward. Mend the environment.")
        self.obs = next_obs = self._observe()
        self.finished, self.any_done = [], any(done)
        if self.any_done:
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
                rows = obs[part.name] = rows.reshape(len(self.envs), *part.shape)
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
    def lost(self) -> list[str | None]:
        """For each environment, why `set_state` could not restore its episode, or None if it could."""
        return [env.lost for env in self.envs]

    def close(self) -> None:
        for env in self.envs:
            env.close()


def _finite(values: np.ndarray) -> bool:
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)  # Quicker than `.all()` on small arrays.
