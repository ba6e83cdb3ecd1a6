"""A stand-in for a slow simulator."""

import contextlib
import time
from pathlib import Path
from typing import Any

import gymnasium as gym


class SlowEnv(gym.Wrapper[Any, Any, Any, Any]):
    """Sleeps at each step without using the CPU, so that two cores can show how eight workers scale."""

    def __init__(self, env_id: str, seconds: float = 0.004, trigger: str = "no such file") -> None:
        super().__init__(gym.make(env_id))
        self.seconds, self.trigger = seconds, trigger

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        """Reset. The first environment to find the file `trigger` deletes it, and becomes 10 times slower."""
        with contextlib.suppress(FileNotFoundError):
            Path(self.trigger).unlink()
            self.seconds *= 10
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        time.sleep(self.seconds)
        return super().step(action)
