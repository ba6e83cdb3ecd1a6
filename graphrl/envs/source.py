"""A recipe for environments."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from graphrl.config.settings import AgentSettings, OnlineSettings, Settings
from graphrl.config.training import ReplaySettings
from graphrl.config.wrappers import named_wrappers
from graphrl.core.errors import InputError
from graphrl.envs import ids
from graphrl.user_code import references

Env = gym.Env[Any, Any]
EnvFunction = Callable[..., Any]  # It gives an environment, or takes `num_envs` and gives a gymnasium VectorEnv.
Backend = Literal["auto", "python", "native", "envpool"]

FUNCTION = "<function>"  # Stands in a config for an environment that was given as a Python function.
ENDLESS_EVALUATION_LIMIT = 10_000


@dataclass(frozen=True)
class EnvSource:
    """It is small enough to send to a worker. `vector.make_vector_env` follows it."""

    name: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    function: EnvFunction | None = None
    limit: int | None = None  # Replaces the environment's own time limit.
    fallback_limit: int | None = None  # Holds where it has none.
    restorable: bool = True
    frame_stack: int = 1
    atari: bool = False
    life_loss_terminates: bool = False
    has_goals: bool = False  # Its steps will be judged under other goals.
    wrappers: tuple[tuple[Any, dict[str, Any]], ...] = ()  # Each one's name or class, and its arguments.
    python: str | None = None
    backend: Backend = "python"
    insists: bool = True  # A back end that cannot serve it is refused. Otherwise `auto` picks another.
    is_resolved: bool = False  # It is pinned, and its back end is settled.
    processes: int | None = 0  # None leaves it to `make_vector_env`.
    renders: bool = False
    watched_steps: int | None = None  # For how long its observations are looked over, if not as usual.
    registration: EnvSpec | None = None
    module: ModuleType | None = None  # The user's file that has it. A worker imports it on unpickling this.
    carries_over: bool = False  # An instance's earlier episodes show in its later ones.
    strict: bool = True  # What would be misread is refused. Otherwise it gets a warning.
    whole_images: frozenset[str] = frozenset()  # Those whose channels are no stack of frames.
    warned: set[str] = field(default_factory=set, compare=False)  # The topics that the user has been told about.

    @classmethod
    def for_training(cls, settings: Settings, function: EnvFunction | None = None) -> EnvSource:
        if function and settings.env_python:
            raise InputError("env_python cannot run a function of this program's. Give env as FILE.py:Name or an id.")
        online = settings if isinstance(settings, OnlineSettings) else None
        return cls(
            settings.env,
            settings.env_kwargs,
            function,
            settings.max_episode_steps,
            restorable=bool(online and online.restore_env),
            frame_stack=settings.frame_stack,
            atari=settings.atari_preprocessing,
            life_loss_terminates=bool(online and online.terminal_on_life_loss),
            has_goals=isinstance(settings, ReplaySettings) and settings.hindsight > 0,
            wrappers=tuple(named_wrappers(settings.wrappers)),
            python=settings.env_python,
            backend=settings.env_backend,
            processes=online.env_processes if online else 0,
        )

    @classmethod
    def for_evaluation(cls, settings: AgentSettings, function: EnvFunction | None = None) -> EnvSource:
        source = cls.for_training(settings, function)
        if settings.eval_env:
            source = dataclasses.replace(source, name=settings.eval_env, kwargs={}, function=None)
        return dataclasses.replace(
            source,
            kwargs=source.kwargs | settings.eval_env_kwargs,
            limit=settings.eval_max_episode_steps or source.limit,
            fallback_limit=ENDLESS_EVALUATION_LIMIT,
            restorable=False,
            life_loss_terminates=False,
            has_goals=False,
            insists=False,
            processes=0,
        )

    @property
    def foreign(self) -> bool:
        """Whether it holds code that is not known to draw only from its own generator."""
        if self.backend == "envpool":
            return False
        return bool(self.function or self.wrappers or self.python or not ids.is_standard(self.name))

    @property
    def is_audited(self) -> bool:
        """Whether a run must replay some of its episodes to call itself exact."""
        return self.foreign and self.restorable

    @property
    def remote_wrappers(self) -> int:
        """How many of the wrappers run under `python`: those before the first of gymnasium's or graphrl's own."""
        here = [
            not self.python or not isinstance(name, str) or name.startswith(("gymnasium.", "graphrl."))
            for name, _ in self.wrappers
        ]
        return [*here, True].index(True)

    def pinned(self) -> EnvSource:
        """The same recipe with what it names looked up now. Later edits to the user's file do not reach it, and it
        works in a process that has neither the file nor this one's registered environments."""
        wrappers = tuple(
            (references.load(name) if isinstance(name, str) and i >= self.remote_wrappers else name, arguments)
            for i, (name, arguments) in enumerate(self.wrappers)
        )
        found: dict[str, Any] = {}
        if not (self.python or self.function or self.module or self.registration):
            found = ids.look_up(self.name)
        return dataclasses.replace(self, wrappers=wrappers, **found)
