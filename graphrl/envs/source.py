"""`EnvSource`: everything that is needed to create a run's environments."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal

from gymnasium.envs.registration import EnvSpec

from graphrl.config.settings import AgentSettings, OnlineSettings, Settings
from graphrl.config.training import ReplaySettings
from graphrl.config.wrappers import named_wrappers
from graphrl.core.errors import InputError
from graphrl.envs import ids
from graphrl.user_code import references

EnvFunction = Callable[..., Any]  # Returns an environment, or takes `num_envs` and returns a gymnasium VectorEnv.
Backend = Literal["auto", "python", "native", "envpool"]

FUNCTION = "<function>"  # The value of `env` in a config when the environment was passed as a Python function.
ENDLESS_EVALUATION_LIMIT = 10_000  # Evaluation episodes end here if the environment has no time limit.


@dataclass(frozen=True)
class EnvSource:
    """The configuration from which `make_vector_env` creates environments. It is small enough to send to a worker."""

    name: str  # The `env` setting.
    kwargs: dict[str, Any] = field(default_factory=dict)
    function: EnvFunction | None = None
    limit: int | None = None  # Replaces the environment's own time limit.
    fallback_limit: int | None = None  # Applies if the environment has no time limit.
    restorable: bool = True  # Checkpoints must be able to restore the running episodes.
    frame_stack: int = 1
    atari: bool = False  # Apply the standard Atari preprocessing.
    noop_max: int = 30
    pads_with_zeros: bool = False  # The frames from before an episode's start are zeros, and not its first frame.
    life_loss_terminates: bool = False
    has_goals: bool = False  # Hindsight replay will ask for rewards under other goals.
    masks: bool = False  # Look for action masks. Whether a vector environment applies them is up to its specs.
    info_keys: tuple[str, ...] = ()
    wrappers: tuple[tuple[Any, dict[str, Any]], ...] = ()  # Each wrapper's name or class, and its arguments.
    python: str | None = None  # The `env_python` setting.
    backend: Backend = "python"
    backend_required: bool = True  # Raise if `backend` cannot run the environment, instead of falling back to `auto`.
    processes: int | None = 0  # None lets `make_vector_env` decide.
    renders: bool = False
    checked_steps: int | None = None  # For how many steps observations are checked, if not the default.
    strict: bool = True  # Raise on observations that would be misread, instead of warning.
    warned: set[str] = field(default_factory=set, compare=False)  # The topics of the warnings given so far.

    # Filled in by `import_names` and `resolve_backend`:
    registration: EnvSpec | None = None
    module: ModuleType | None = None  # The user's file that defines it. A worker imports that file when unpickling.
    is_resolved: bool = False
    # Filled in from the determinism check:
    has_cross_episode_state: bool = False  # Earlier episodes affect later ones, even after a seeded reset.
    unstacked_images: frozenset[str] = frozenset()  # The image observations whose channels are not a stack of frames.

    @classmethod
    def for_training(cls, settings: Settings, function: EnvFunction | None = None) -> EnvSource:
        if function and settings.env_python:
            raise InputError("env_python cannot run a function from this process. Pass env as FILE.py:Name or an id.")
        online = settings if isinstance(settings, OnlineSettings) else None
        return cls(
            settings.env,
            settings.env_kwargs,
            function,
            settings.max_episode_steps,
            restorable=bool(online and online.restore_env),
            frame_stack=settings.frame_stack,
            atari=settings.atari_preprocessing,
            noop_max=settings.noop_max,
            pads_with_zeros=settings.frame_stack_padding == "zero",
            life_loss_terminates=bool(online and online.terminal_on_life_loss),
            has_goals=isinstance(settings, ReplaySettings) and settings.hindsight > 0,
            masks=settings.action_masks,
            info_keys=settings.info_keys if isinstance(settings, AgentSettings) else (),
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
            masks=False,
            backend_required=False,
            processes=0,
        )

    @property
    def has_user_code(self) -> bool:
        """Whether the environment runs user code, which may draw from generators other than its `np_random`."""
        if self.backend == "envpool":
            return False
        return bool(self.function or self.wrappers or self.python or not ids.is_standard(self.name))

    @property
    def is_audited(self) -> bool:
        """Whether a run must replay some episodes before it may report that it is exact."""
        return self.has_user_code and self.restorable

    @property
    def remote_wrapper_count(self) -> int:
        """How many wrappers run under `python`: those before the first class, or name in gymnasium or graphrl."""
        if not self.python:
            return 0
        for i, (wrapper, _) in enumerate(self.wrappers):
            if not isinstance(wrapper, str) or wrapper.startswith(("gymnasium.", "graphrl.")):
                return i
        return len(self.wrappers)

    def import_names(self) -> EnvSource:
        """Return a copy that holds the environment's and wrappers' code instead of their names.

        Later edits to the user's file do not affect the copy. It also works in a process that has neither that file
        nor this process's registered ids.
        """
        wrappers = tuple(
            (references.load(name) if isinstance(name, str) and i >= self.remote_wrapper_count else name, kwargs)
            for i, (name, kwargs) in enumerate(self.wrappers)
        )
        needs_lookup = not (self.python or self.function or self.module or self.registration)
        return dataclasses.replace(self, wrappers=wrappers, **(ids.look_up(self.name) if needs_lookup else {}))
