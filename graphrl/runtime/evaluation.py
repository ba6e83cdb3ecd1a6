"""Playing episodes without noise."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import numpy as np

from graphrl.envs.source import Env, EnvSource
from graphrl.envs.vector import VectorEnv
from graphrl.runtime.actor import Actor
from graphrl.runtime.model import Model

Watcher = Callable[[Env, int], None]  # Called before each step with the environment and the episode's index.


def play(
    model: Model, actor: Actor, source: EnvSource, seeds: np.random.Generator, episodes: int, watch: Watcher
) -> list[tuple[float, int]]:
    """The raw return and the length of each episode, in an environment of their own."""
    repeat = getattr(model.settings, "action_repeat", 1)
    outcomes: list[tuple[float, int]] = []
    with contextlib.closing(VectorEnv(source, model.specs, [seeds])) as envs:
        state = actor.first_state(1)
        while len(outcomes) < episodes:
            watch(envs.envs[0].env, len(outcomes))
            outputs = actor.greedy({**envs.obs, "state": state})
            if envs.envs[0].length % repeat == 0:
                action = outputs["action"]
            envs.step(action)
            outcomes += envs.finished
            state = actor.first_state(1) if envs.finished else outputs.get("state", state)
    return outcomes
