"""From the name of an environment to an instance of it."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from graphrl import sources
from graphrl.config.settings import AgentSettings, Settings
from graphrl.envs import ids
from graphrl.errors import InputError, import_extra

Env = gym.Env[Any, Any]
EnvFunction = Callable[..., Env]

FUNCTION = "<function>"  # Stands in a config for an environment that was given as a Python function.
ENDLESS_EVALUATION_LIMIT = 10_000


@dataclass(frozen=True)
class EnvSource:
    """A recipe for environments, small enough to send to a worker."""

    name: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    function: EnvFunction | None = None
    limit: int | None = None  # Replaces the environment's own time limit.
    fallback_limit: int | None = None  # Holds where it has none.
    restorable: bool = True
    frame_stack: int = 1
    atari: bool = False
    life_loss_terminates: bool = False
    registration: EnvSpec | None = None

    @classmethod
    def for_training(cls, settings: Settings, function: EnvFunction | None = None) -> EnvSource:
        return cls(
            settings.env,
            settings.env_kwargs,
            function,
            settings.max_episode_steps,
            restorable=settings.env_options.restorable,
            frame_stack=settings.frame_stack,
            atari=settings.atari_preprocessing,
            life_loss_terminates=settings.env_options.life_loss_terminates,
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
        )

    def pinned(self) -> EnvSource:
        """The same recipe with what it names looked up now. Later edits to the user's file do not reach it, and it
        works in a process that has neither the file nor this one's registered environments."""
        return dataclasses.replace(self, function=self._own_function(), registration=gym.registry.get(self.name))

    def _own_function(self) -> EnvFunction | None:
        return self.function or (sources.load(self.name) if sources.split_file(self.name) else None)

    def make(self) -> tuple[Env, int | None]:
        """A new environment and the time limit that its user must keep.

        The wrappers that `gym.make` adds are taken off: they cost as much as a small environment's step, and
        the count inside `TimeLimit` would be state that nobody saves.
        """
        env, own_limit = self._construct(), None
        while type(env) in (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker):
            assert isinstance(env, gym.Wrapper)
            own_limit, env = own_limit or getattr(env, "_max_episode_steps", None), env.env
        inner = env
        while isinstance(inner, gym.Wrapper) and not isinstance(inner, gym.wrappers.TimeLimit):
            inner = inner.env
        if self.limit and isinstance(inner, gym.wrappers.TimeLimit):  # Under other wrappers, it cannot be taken off.
            inner._max_episode_steps = self.limit
        fallback = None if isinstance(inner, gym.wrappers.TimeLimit) else self.fallback_limit
        if self.atari:
            env, fallback = _preprocess_atari(env), None  # The emulator has a limit of its own.
        if self.frame_stack > 1:
            env = gym.wrappers.FrameStackObservation(env, self.frame_stack)
        return env, self.limit or own_limit or fallback

    def _construct(self) -> Env:
        if self.name == FUNCTION and self.function is None:
            raise InputError("This run's environment was a Python function. Pass it again from Python, as env=.")
        function = self._own_function()
        if self.registration:
            gym.registry.setdefault(self.name, self.registration)
        module, _, env_id = self.name.rpartition(":")
        if function is None and module:
            attribute = getattr(sources.import_module(module), env_id, None)
            function = None if env_id in gym.registry else attribute
        if self.atari or ids.extra_of(env_id) == "atari":
            ale = import_extra("ale_py", "atari", self.name)  # Registers the games.
            ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
        kwargs = {"frameskip": 1, **self.kwargs} if self.atari and not function else self.kwargs
        try:
            env = function(**kwargs) if function else _make_registered(env_id, kwargs)
        except Exception as error:
            advice = ids.construction_advice(self.name, error) if function else ids.advice(env_id, error)
            raise InputError(advice) from error
        missing = [name for name in ("observation_space", "action_space", "reset", "step") if not hasattr(env, name)]
        if missing:
            raise InputError(f"{self.name} is not an environment: it has no {missing[0]}. Subclass gymnasium.Env.")
        if isinstance(env, gym.vector.VectorEnv):
            raise InputError(f"{self.name} is a vector environment. Give a single one, and set num_envs.")
        return env


def close(env: Env) -> None:
    """An environment need not inherit from gymnasium's, and then may have nothing to close."""
    if hasattr(env, "close"):
        env.close()


def _preprocess_atari(env: Env) -> Env:
    """Up to 30 no-ops at the start, 4 frames a step with the maximum of the last two, grey, 84x84."""
    import_extra("cv2", "atari", "Atari preprocessing")
    try:
        return gym.wrappers.AtariPreprocessing(env, noop_max=30, frame_skip=4, screen_size=84)
    except (ValueError, AttributeError, AssertionError) as error:
        raise InputError(f"Atari preprocessing does not fit {env}: {error}. Turn atari_preprocessing off.") from None


def _make_registered(env_id: str, kwargs: dict[str, Any]) -> Env:
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        warnings.filterwarnings("ignore", message=".*out of date")  # Old versions are used on purpose here.
        if ids.extra_of(env_id) == "mujoco" and "xml_file" not in kwargs:
            import mujoco

            # Its remarks on gymnasium's own model files would be printed for each instance, and logged to a file.
            stack.callback(mujoco.set_mju_user_warning, mujoco.get_mju_user_warning())
            mujoco.set_mju_user_warning(lambda message: None)
        return gym.make(env_id, disable_env_checker=True, **kwargs)
