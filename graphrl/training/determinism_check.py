"""A short test with random actions: whether an environment repeats, can be restored, and allows two instances."""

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

from graphrl.config import derived
from graphrl.config.settings import OnlineSettings
from graphrl.core import action_masks, global_rngs, seeding
from graphrl.core.errors import ConstructionError, InputError, last_line
from graphrl.core.specs import MASK, ObsPart, Specs
from graphrl.core.state import State
from graphrl.data.exploration import uniform_actions
from graphrl.envs.construction import find_shared_rngs
from graphrl.envs.gym_compat.compat_env import has_own_state, inspect_env
from graphrl.envs.gym_compat.standalone.introspection import wrapper_chain
from graphrl.envs.observations import warning_once
from graphrl.envs.process import call_in_subprocess
from graphrl.envs.source import EnvSource
from graphrl.envs.vector import VectorEnv, make_vector_env
from graphrl.store import archive

STEPS = 32

UNREPEATABLE = (
    "The same seed and actions gave different episodes, so no run will repeat or resume exactly. Call "
    "super().reset(seed=seed) in reset, and draw random numbers only from self.np_random or the global generators."
)
_NOT_CHECKED = "With restore_env off, the environment is not stepped before training, so it is not known to repeat."
_SINGLE_INSTANCE_ERRORS = {
    "same": "is the same object each time that it is created. Create a new one in the function, or",
    "shared": "shares its state between instances. Keep the state in the instance, or",
    "refused": "allows only one instance at a time. Therefore",
}


@dataclass
class DeterminismCheck:
    """The results of `check_determinism`. The defaults describe a well-behaved environment."""

    inexact_reason: str | None = None  # Why a run on it is not known to repeat.
    # Set if two cannot coexist: creating a second one fails, they share their state, or they are one object.
    single_instance: Literal["refused", "shared", "same"] | None = None
    has_cross_episode_state: bool = False  # Some state outlasts an episode, and cannot be restored in a new instance.
    own_state: bool = False  # It defines get_state and set_state.
    fixed_generator: str | None = None  # The attribute that holds a random generator which ignores the seed.
    made_by_shared_generator: bool = False  # Its constructor draws from a module-level generator.
    unstacked_images: frozenset[str] = frozenset()  # The observations that look like frame stacks, but are not.
    conditions: dict[str, Any] = field(default_factory=dict)  # Versions and a fingerprint, for the manifest.
    warnings: dict[str, str] = field(default_factory=dict)  # By topic.


def check_before_training(source: EnvSource, specs: Specs, s: OnlineSettings) -> DeterminismCheck:
    """Run the check, log its warnings, and raise if the environment cannot work with these settings."""
    if not (source.has_user_code or source.kwargs):  # gymnasium's own environments are known to behave.
        return DeterminismCheck()
    check = functools.partial(check_determinism, source, specs, STEPS if source.restorable else 0)
    in_subprocess = source.processes or derived.uses_ray(
        s
    )  # Where training would survive a crash or a hang, so must this.
    try:
        result = call_in_subprocess(source.name, check, s.worker_timeout) if in_subprocess else check()
    except Exception as error:  # If training hits the same error, it reports it with more context.
        if isinstance(error, InputError) and not isinstance(error, ConstructionError):
            raise
        return DeterminismCheck(f"A check of the environment with random actions failed: {last_line(error)}.")
    for topic, text in result.warnings.items():
        warning_once(source.warned)(topic, text)
    workers_share_process = s.workers > 1 and not derived.uses_ray(s) and not source.processes
    instances = s.num_envs if source.backend == "python" else 1
    if result.single_instance and (workers_share_process or instances > (source.processes or 1)):
        workers = " without in-process workers" if workers_share_process else ""
        raise InputError(
            f"{source.name} {_SINGLE_INSTANCE_ERRORS[result.single_instance]} set num_envs to 1{workers}. If each "
            "process can have an instance, set env_processes to num_envs."
        )
    if result.made_by_shared_generator and source.strict and max(s.workers, source.processes or 0) > 1:
        raise InputError(
            f"The constructor of {source.name} draws from a module-level random generator, so every process would "
            "get the same numbers. Use np.random there, or self.np_random in reset."
        )
    if result.fixed_generator and source.strict and s.all_envs > 1:
        raise InputError(
            f"{source.name} draws from {result.fixed_generator}, which ignores the seed, so all its instances would "
            "play the same episodes. Use self.np_random, or seed that generator in reset."
        )
    return result


def check_determinism(source: EnvSource, specs: Specs, steps: int) -> DeterminismCheck:
    """Step a first instance, compare a second one with it, and restore the first one's state in a third."""
    result, source = DeterminismCheck(), dataclasses.replace(source, processes=0)
    actions = uniform_actions(specs.action, steps, seeding.stream(0, "check", 1))[:, None]
    with contextlib.ExitStack() as open_envs:

        def open_env(seed: int = 0) -> VectorEnv:
            envs = make_vector_env(source, specs, [seeding.stream(seed, "check")], result.warnings.setdefault)
            return open_envs.enter_context(contextlib.closing(envs))

        first = open_env()
        about_first, result.own_state = inspect_env(first.env), has_own_state(first.env) and source.frame_stack == 1
        result.conditions = {f"env_python's {name}": v for name, v in about_first.get("versions", {}).items()}
        observations, rngs_before = [first.obs], _instance_rng_states(source, first)
        trace = _trace(first, actions, observations=observations)
        result.unstacked_images = _whole_images(specs, source, observations)
        rngs_after = _instance_rng_states(source, first)
        used_rngs = {name: state for name, state in rngs_before.items() if rngs_after.get(name) != state}
        snapshot = _snapshot(first, actions)
        module_rngs = _module_rng_states(source, first)

        try:
            second = open_env()
        except Exception:
            result.single_instance = "refused"
        else:
            result.made_by_shared_generator = _module_rng_states(source, first) != module_rngs
            if _innermost(second) is _innermost(first):
                result.single_instance = "same"
            else:
                about_second = inspect_env(second.env)
                result.single_instance = "shared"  # Unless it repeats the trace beside the first.
                with contextlib.suppress(Exception):
                    if _trace(second, actions, beside=first) == trace:
                        result.single_instance = None
        with contextlib.suppress(Exception):  # Closing the first may have closed the second.
            open_envs.close()

        if result.single_instance:  # Try again, with no other instance open.
            second = open_env()
            about_second = inspect_env(second.env)
            if _trace(second, actions) != trace:
                result.inexact_reason = UNREPEATABLE
                if result.single_instance == "shared":  # The first instance was not the cause.
                    result.single_instance = None
            open_envs.close()
        if result.inexact_reason or not steps:
            return dataclasses.replace(result, inexact_reason=result.inexact_reason or _NOT_CHECKED)

        result.has_cross_episode_state = snapshot is None or not _restores(open_env(), actions, *snapshot)
        if used_rngs and not result.single_instance:
            reseeded = _instance_rng_states(source, open_env(seed=1))
            result.fixed_generator = next((name for name in used_rngs if reseeded.get(name) == used_rngs[name]), None)
    # An attribute that differs between two instances, such as a port, says nothing about the environment.
    numbers = sorted(item for item in about_first["numbers"].items() if item in about_second["numbers"].items())
    classes = ["FrameStack", *about_first["classes"]] if source.frame_stack > 1 else list(about_first["classes"])
    identity = trace, classes, first.limit, numbers if result.single_instance != "same" else None
    result.conditions["fingerprint"] = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    return result


def _trace(
    envs: VectorEnv, actions: np.ndarray, beside: VectorEnv | None = None, observations: list[Any] | None = None
) -> list[Any]:
    """Take the actions and return a digest of each step. Append to `observations`, with None between episodes.

    The instance `beside` takes a few steps in between and is then closed, like an evaluation's environment.
    """
    trace: list[Any] = [envs.obs_digest(0)]
    for i, action in enumerate(actions):
        if beside and i < len(actions) // 8:
            beside.step(_allowed(beside, actions[-1 - i]))
        elif beside and i == len(actions) // 8:
            beside.close()
        step = envs.step(_allowed(envs, action))
        if observations is not None:
            observations += [step.next_obs, None, step.obs] if step.any_done else [step.obs]
        trace.append((step.reward.item(), step.terminated.item(), step.done.item(), envs.obs_digest(0)))
        if step.info is not None:
            trace.append(step.info.tolist())
    return trace


def _allowed(envs: VectorEnv, action: np.ndarray) -> np.ndarray:
    """Return the action, with each entry that the mask forbids replaced by the next allowed one."""
    if MASK not in envs.obs:
        return action
    spec = envs.specs.action
    distances = [(np.arange(count) - entry) % count for count, entry in zip(spec.choices, action.ravel(), strict=True)]
    return action_masks.best_allowed(-np.concatenate(distances), envs.obs[MASK], spec)


def _snapshot(envs: VectorEnv, actions: np.ndarray) -> tuple[State, list[Any]] | None:
    """Return a state from a later episode and the trace that follows it, or None if a reset in mid-episode fails."""
    if not len(actions):
        return None
    try:
        envs.reset()
        envs.reset()
    except Exception:
        return None
    _trace(envs, actions[: len(actions) // 8])
    state = envs.get_state()
    archive.split(state)  # Raises if a checkpoint cannot hold the state.
    return copy.deepcopy(state), _trace(envs, actions[: len(actions) // 4])


def _restores(envs: VectorEnv, actions: np.ndarray, state: State, expected: list[Any]) -> bool:
    envs.set_state(state)
    return not any(envs.restart_reasons) and _trace(envs, actions[: len(actions) // 4]) == expected


def _whole_images(specs: Specs, source: EnvSource, observations: list[Any]) -> frozenset[str]:
    """Return the names of images whose channels do not shift by one at each step, as those of a frame stack do."""

    def is_stack(part: ObsPart) -> bool:
        axis = -1 if part.column.frames_last else 0
        frames = [obs and np.moveaxis(obs[part.name][0], axis, 0) for obs in observations]
        pairs = [(a, b) for a, b in itertools.pairwise(frames) if a is not None and b is not None]
        return bool(pairs) and all(np.array_equal(a[1:], b[:-1]) for a, b in pairs)

    split = [part for part in specs.obs if part.column.frame not in ((), part.shape) and source.frame_stack == 1]
    return frozenset(part.name for part in split if not is_stack(part))


def _module_rng_states(source: EnvSource, envs: VectorEnv) -> list[bytes]:
    """Return the states of the module-level generators, as a constructor would find them."""
    global_rngs.release()
    return [pickle.dumps(global_rngs.generator_state(rng)) for rng in find_shared_rngs(source, envs.env)]


def _instance_rng_states(source: EnvSource, envs: VectorEnv) -> dict[str, bytes]:
    """Return the states of the generators in the environment and its wrappers, except those that graphrl seeds."""
    seeded = {id(rng) for rng in find_shared_rngs(source, envs.env)}
    return {
        f"self.{name}": pickle.dumps(global_rngs.generator_state(value))
        for layer in (*wrapper_chain(envs.env), _innermost(envs))
        for name, value in getattr(layer, "__dict__", {}).items()
        if type(value) in global_rngs.GENERATOR_TYPES and name != "_np_random" and id(value) not in seeded
    }


def _innermost(envs: VectorEnv) -> Any:
    inner = wrapper_chain(envs.env)[-1]
    return getattr(inner, "unwrapped", inner)
