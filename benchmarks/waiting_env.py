"""A stand-in for a slow simulator."""

import time
from typing import Any

import gymnasium as gym


class Waiting(gym.Wrapper[Any, Any, Any, Any]):
    """Waits at each step without using the CPU, so that two cores can show how eight workers scale."""

    def __init__(self, env_id: str, seconds: float = 0.004) -> None:
        super().__init__(gym.make(env_id))
        self.seconds = seconds

    def step(self, action: Any) -> Any:
        time.sleep(self.seconds)
        return super().step(action)
