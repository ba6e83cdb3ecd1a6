"""A short trial of an environment, which shows what a run may claim and how it must treat the instances."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import hashlib
import itertools
import pickle
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from graphrl.config.settings import OnlineSettings
from graphrl.core import global_rngs, seeding
from graphrl.core.errors import ConstructionError, InputError, last_line
from graphrl.core.specs import ObsPart, Specs
from graphrl.core.state import State
from graphrl.data.exploration import uniform_actions
from graphrl.envs.gym_compat.adapted import has_own_state, outline
from graphrl.envs.gym_compat.standalone.adapter import layers
from graphrl.envs.making import generators_of
from graphrl.envs.observations import warning_once
from graphrl.envs.process import call_apart
from graphrl.envs.source import EnvSource
from graphrl.envs.vector import VectorEnv, make_vector_env
from graphrl.store import archive

STEPS = 32

UNREPEATABLE = (
    "The same seed and actions gave different episodes, so no run will repeat or resume exactly. Call "
    "super().reset(seed=seed) in reset, and draw only from self.np_random or the global generators."
)
_UNTRIED = "With restore_env off, the environment takes no steps on trial, so it is not known to repeat."


@dataclass
class DeterminismCheck:
    inexact_reason: str | None = None  # Why a run is not known to repeat.
    single_instance: Literal["refused", "shared", "same"] | None = (
        None  # What became of a second instance beside the first.
    )
    carries_over: bool = False  # A new instance cannot take over from an old one.
    own_state: bool = False
    fixed_generator: str | None = None  # The name of one that draws the same whatever the seed.
    made_by_shared_generator: bool = False  # Each constructor draws from one that its module keeps.
    whole_images: frozenset[str] = frozenset()
    conditions: dict[str, Any] = field(default_factory=dict)  # For the manifest.
    warnings: dict[str, str] = field(default_factory=dict)


def before_training(source: EnvSource, specs: Specs, s: OnlineSettings) -> DeterminismCheck:
    """Gives the warnings, and refuses what the environment cannot serve. gymnasium's own need no trial."""
    if not (source.foreign or source.kwargs):
        return DeterminismCheck()
    attempt = functools.partial(try_out, source, specs, STEPS if source.restorable else 0)
    apart = source.processes or s.uses_ray  # Where training would survive a crash or a hang, so must this.
    try:
        determinism = call_apart(source.name, attempt, s.worker_timeout) if apart else attempt()
    except Exception as error:  # If training meets it too, it tells more.
        if isinstance(error, InputError) and not isinstance(error, ConstructionError):
            raise
        return DeterminismCheck(f"A trial of the environment with random actions failed: {last_line(error)}.")
    for topic, text in determinism.warnings.items():
        warning_once(source.warned)(topic, text)
    _refuse_neighbours(source, determinism, s)
    if determinism.made_by_shared_generator and source.strict and max(s.workers, source.processes or 0) > 1:
        raise InputError(
            f"The constructor of {source.name} draws from a generator that its module keeps, and each process would "
            "draw the same. Draw from np.random there, or from self.np_random in reset."
        )
    if determinism.fixed_generator and source.strict and s.all_envs > 1:
        raise InputError(
            f"{source.name} draws from {determinism.fixed_generator}, which no seed reaches, so all its instances "
            "would play the same episodes. Draw from self.np_random, or seed that generator in reset."
        )
    return determinism


def _refuse_neighbours(source: EnvSource, determinism: DeterminismCheck, s: OnlineSettings) -> None:
    in_process = s.workers > 1 and not s.uses_ray and not source.processes
    instances = s.num_envs if source.backend == "python" else 1
    if determinism.single_instance and (in_process or instances > (source.processes or 1)):
        cause = {
            "same": "is the same object each time that it is made. Make a new one in the function, or",
            "shared": "shares its state between instances. Keep that in the instance, or",
            "refused": "allows one live instance. So",
        }[determinism.single_instance]
        raise InputError(
            f"{source.name} {cause} set num_envs to 1{' without in-process workers' * in_process}. If each process "
            "may have one, set env_processes to num_envs."
        )


def try_out(source: EnvSource, specs: Specs, steps: int) -> DeterminismCheck:
    """A first instance plays. A second must do the same beside it, and a third must take over from it."""
    determinism, source = DeterminismCheck(), dataclasses.replace(source, processes=0)
    with contextlib.ExitStack() as alive:

        def start(seed: int = 0) -> VectorEnv:
            envs = make_vector_env(source, specs, [seeding.stream(seed, "check")], determinism.warnings.setdefault)
            return alive.enter_context(contextlib.closing(envs))

        actions = uniform_actions(specs.action, steps, seeding.stream(0, "check", 1))[:, None]
        first = start()
        look, determinism.own_state = outline(first.env), has_own_state(first.env) and source.frame_stack == 1
        determinism.conditions = {f"env_python's {name}": version for name, version in look.get("versions", {}).items()}
        seen, at_start = [first.obs], _own_generators(source, first)
        played = _trace(first, actions, seen=seen)
        determinism.whole_images = _whole_images(specs, source, seen)
        at_end = _own_generators(source, first)
        drawn = {name: state for name, state in at_start.items() if at_end.get(name) != state}
        state, sequel = _handover(first, actions)
        shared = _shared_generators(source, first)
        try:
            second = start()
        except Exception:
            determinism.single_instance = "refused"
        else:
            determinism.made_by_shared_generator = _shared_generators(source, first) != shared
            if _innermost(second) is _innermost(first):
                determinism.single_instance = "same"
            else:
                again = outline(second.env)
                with contextlib.suppress(Exception):
                    determinism.single_instance = "shared"
                    determinism.single_instance = None if _trace(second, actions, first) == played else "shared"
        with contextlib.suppress(Exception):  # Closing the first may have closed the second.
            alive.close()
        if determinism.single_instance:
            second = start()
            again = outline(second.env)
            if _trace(second, actions) != played:
                determinism.inexact_reason, determinism.single_instance = (
                    UNREPEATABLE,
                    None if determinism.single_instance == "shared" else determinism.single_instance,
                )
            alive.close()
        if determinism.inexact_reason or not steps:
            return dataclasses.replace(determinism, inexact_reason=determinism.inexact_reason or _UNTRIED)
        determinism.carries_over = state is None or not _takes_over(start(), state, actions, sequel)
        if drawn and not determinism.single_instance:
            others = _own_generators(source, start(1))
            determinism.fixed_generator = next(
                (name for name, state in drawn.items() if others.get(name) == state), None
            )
    # Numbers in which two instances differ, such as a port's, say nothing about the environment.
    numbers = sorted(item for item in look["numbers"].items() if item in again["numbers"].items())
    classes = ["FrameStack"] * (source.frame_stack > 1) + look["classes"]
    essence = played, classes, first.limit, numbers if determinism.single_instance != "same" else None
    determinism.conditions["fingerprint"] = hashlib.sha256(repr(essence).encode()).hexdigest()[:16]
    return determinism


def _trace(
    envs: VectorEnv, actions: Any, neighbour: VectorEnv | None = None, seen: list[Any] | None = None
) -> list[Any]:
    """A `neighbour` takes a few steps in between, and is then closed, as an evaluation's instance would be."""
    trace: list[Any] = [envs.obs_digest(0)]
    for i, action in enumerate(actions):
        if neighbour and i <= len(actions) // 8:
            neighbour.step(actions[-1 - i]) if i < len(actions) // 8 else neighbour.close()
        step = envs.step(action)
        if seen is not None:
            seen += [step.next_obs, None, step.obs] if step.any_done else [step.obs]
        trace.append((step.reward.item(), step.terminated.item(), step.done.item(), envs.obs_digest(0)))
    return trace


def _handover(envs: VectorEnv, actions: Any) -> tuple[State | None, list[Any]]:
    """A state from some episodes on, and what follows it. There is none if episodes must be played to their ends."""
    if not len(actions):
        return None, []
    try:
        envs.reset()
        envs.reset()
    except Exception:
        return None, []
    _trace(envs, actions[: len(actions) // 8])
    state = envs.get_state()
    archive.split(state)  # Refuses what a checkpoint cannot hold.
    return copy.deepcopy(state), _trace(envs, actions[: len(actions) // 4])


def _takes_over(envs: VectorEnv, state: State, actions: Any, sequel: list[Any]) -> bool:
    envs.set_state(state)
    return not any(envs.restart_reasons) and _trace(envs, actions[: len(actions) // 4]) == sequel


def _whole_images(specs: Specs, source: EnvSource, seen: list[Any]) -> frozenset[str]:
    """Those whose channels do not shift by one with each step, as a stack's would. None stands between episodes."""

    def is_stack(part: ObsPart) -> bool:
        frames = [obs and np.moveaxis(obs[part.name][0], -1 if part.column.frames_last else 0, 0) for obs in seen]
        pairs = [(a, b) for a, b in itertools.pairwise(frames) if a is not None and b is not None]
        return bool(pairs) and all(np.array_equal(a[1:], b[:-1]) for a, b in pairs)

    split = [part for part in specs.obs if part.column.frame not in ((), part.shape) and source.frame_stack == 1]
    return frozenset(part.name for part in split if not is_stack(part))


def _shared_generators(source: EnvSource, envs: VectorEnv) -> list[bytes]:
    """Their states as a constructor finds them."""
    global_rngs.give_back()
    return [pickle.dumps(global_rngs.state_of(one)) for one in generators_of(source, envs.env)]


def _own_generators(source: EnvSource, envs: VectorEnv) -> dict[str, bytes]:
    """The states of those that the environment and its wrappers hold, but for those that seeds are known to reach."""
    every, shared = [*layers(envs.env), _innermost(envs)], list(map(id, generators_of(source, envs.env)))
    return {
        f"self.{name}": pickle.dumps(global_rngs.state_of(value))
        for layer in every
        for name, value in getattr(layer, "__dict__", {}).items()
        if type(value) in global_rngs.KINDS and name != "_np_random" and id(value) not in shared
    }


def _innermost(envs: VectorEnv) -> Any:
    inner = layers(envs.env)[-1]
    return getattr(inner, "unwrapped", inner)
