"""Trying an environment out before training on it. It needs no TensorFlow."""

from __future__ import annotations

import contextlib
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from graphrl import catalog, seeding
from graphrl.config.layers import Layer, build
from graphrl.config.settings import OnlineSettings
from graphrl.data.exploration import uniform_actions
from graphrl.envs.runner import EnvRunner, as_env_actions
from graphrl.envs.source import EnvSource, close
from graphrl.envs.spaces import read_specs
from graphrl.errors import InputError
from graphrl.specs import Specs, image_layout
from graphrl.store import archive

MAX_STEPS, MAX_SECONDS = 3000, 5
LARGE = 100  # Observations and rewards beyond this size are hard on a network that is tuned for ones near 1.
SLOW_STEPS_PER_SECOND = 1000

_KEYS = ("env", "env_kwargs", "max_episode_steps", "frame_stack", "atari_preprocessing")


class Finding(NamedTuple):
    level: Literal["ok", "note", "problem"]
    text: str


@dataclass
class _Play:
    """What random actions showed."""

    obs: list[dict[str, np.ndarray]] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    returns: list[float] = field(default_factory=list)
    seconds: float = 0.0
    outside: str | None = None  # How the first observation that is not in its space misses it.


def check(layers: Sequence[Layer]) -> list[Finding]:
    if other := [key for layer in layers for key in layer.values if key.partition(".")[0] not in _KEYS]:
        raise InputError(f"{other[0]} has no bearing on the environment. These do: {', '.join(_KEYS)}.")
    source = EnvSource.for_training(build(OnlineSettings, layers)).pinned()
    specs, findings = read_specs(source), list[Finding]()
    try:
        findings += _spaces(source, specs)
        play = _play(source, specs)
        findings += _signals(play)
        findings += _repeats(source, specs, min(len(play.rewards) // 4 + 1, 500))
    except InputError as error:
        findings.append(Finding("problem", str(error)))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        findings.append(Finding("problem", f"It raised {error!r} in {place.filename}, line {place.lineno}."))
    return findings


def _spaces(source: EnvSource, specs: Specs) -> list[Finding]:
    env, limit = source.make()
    close(env)
    fitting = catalog.fitting(specs.action)
    findings = [
        Finding("ok", f"Observations: {_brief(env.observation_space)}"),
        Finding("ok", f"Actions: {_brief(env.action_space)}"),
        Finding("ok", f"Algorithms that fit: {', '.join(fitting)}"),
        Finding("ok", f"Time limit: {limit:,} steps" if limit else "Time limit: none, unless it keeps one itself"),
    ]
    if specs.action.kind == "Box" and not specs.action.bounded:
        findings.append(Finding("note", "The actions are unbounded. Bound them, and sac, td3, ddpg and d4pg fit too."))
    for part in specs.obs:
        if part.kind == "real" and len(part.shape) > 2 and image_layout(part.shape):
            advice = "Give pixels as uint8 from 0 to 255, or set encoder=small_cnn."
            findings.append(Finding("note", f"{part.name} looks like an image, but will be flattened. {advice}"))
    return findings


def _play(source: EnvSource, specs: Specs) -> _Play:
    play, deadline = _Play(), time.monotonic() + MAX_SECONDS
    with contextlib.closing(EnvRunner(source, specs, seeding.stream(0, "check"))) as env:

        def observe() -> None:
            play.outside = play.outside or _miss(env.env.observation_space, env.obs)
            if not play.outside:
                play.obs.append({p.name: np.array(p.pick(env.obs), float) for p in specs.obs if p.kind == "real"})

        observe()
        for action in _actions(specs, MAX_STEPS):
            start = time.perf_counter()
            play.rewards.append(env.step(action)[0])
            play.seconds += time.perf_counter() - start
            observe()
            if env.over:
                play.returns.append(env.score)
                env.reset()
                observe()
            if time.monotonic() > deadline:
                break
    return play


def _miss(space: Any, value: Any, name: str = "obs") -> str | None:
    if parts := getattr(space, "spaces", None):
        try:
            leaves = parts.items() if isinstance(parts, dict) else enumerate(parts)
            return next(filter(None, (_miss(part, value[key], f"{name}.{key}") for key, part in leaves)), None)
        except (LookupError, TypeError) as error:
            return f"{name} lacks a part of its space ({error!r})"
    array = np.asarray(value)
    if array.shape != space.shape:
        return f"{name} has the shape {array.shape}, and its space {space.shape}"
    if not np.isfinite(array).all():
        return f"{name} holds NaN or infinity"
    if array.dtype.kind == "f" and space.dtype.kind != "f":
        return f"{name} holds {array.dtype} values, and its space {space.dtype}"
    cast = array.astype(space.dtype)
    if not space.contains(cast) or (cast.dtype.kind != "f" and (cast != array).any()):
        return f"{name} has values from {array.min():g} to {array.max():g}, not all of which are in {_brief(space)}"
    return None


def _signals(play: _Play) -> Iterator[Finding]:
    steps, rate, rewards = len(play.rewards), len(play.rewards) / play.seconds, np.array(play.rewards)
    hint = " For more, use --workers, or --num-envs with env_processes." * (rate < SLOW_STEPS_PER_SECOND)
    yield Finding("ok", f"Speed: {rate:,.0f} steps/s.{hint}")
    if play.returns:
        mean = np.mean(play.returns)
        yield Finding(
            "ok", f"Random play: a return of {mean:,.2f}, over {len(play.returns)} episodes in {steps:,} steps"
        )
    else:
        yield Finding("note", f"No episode ended in {steps:,} steps. If none ever does, set max_episode_steps.")
    if play.outside:
        yield Finding("problem", f"An observation is outside its space: {play.outside}. Mend one or the other.")
    if not np.isfinite(rewards).all():
        yield Finding("problem", "A reward is NaN or infinite. Mend the environment.")
    elif np.abs(rewards).max() > LARGE:
        yield Finding("note", f"Rewards reach {np.abs(rewards).max():,.0f}. Consider reward_scale or normalize_reward.")
    elif not rewards.any():
        yield Finding("note", f"Every reward in {steps:,} steps was 0. An agent may never find one to learn from.")
    for name in () if play.outside else play.obs[0]:
        values = np.array([obs[name] for obs in play.obs])
        if np.abs(values).max() > LARGE:
            yield Finding("note", f"{name} reaches {np.abs(values).max():,.0f}. Consider normalize_obs.")
        if (values == values[0]).all():
            yield Finding("note", f"{name} never changed in {steps:,} steps.")


def _repeats(source: EnvSource, specs: Specs, steps: int) -> Iterator[Finding]:
    """What `verify` and `resume` rely on: a second instance does the same, and a third takes over from the first."""
    with contextlib.ExitStack() as stack:
        first, second, third = (
            stack.enter_context(contextlib.closing(EnvRunner(source, specs, seeding.stream(0, "check"))))
            for _ in range(3)
        )
        actions = _actions(specs, 2 * steps)
        if _trace(first, actions[:steps]) != _trace(second, actions[:steps]):
            yield Finding(
                "problem",
                "The same seed and actions gave different episodes, so no run will repeat or resume exactly. "
                "Call super().reset(seed=seed) in reset, and draw only from self.np_random.",
            )
            return
        yield Finding("ok", "A seed repeats, so runs do.")
        state = first.get_state()
        archive.split(state)  # Refuses what a checkpoint cannot hold.
        third.set_state(state)
        if third.restart_reason or _trace(first, actions[steps:]) != _trace(third, actions[steps:]):
            cure = (
                "Make get_state give all that changes"
                if "own" in state
                else "Clear it in reset, or add get_state and set_state"
            )
            yield Finding(
                "problem", f"Something carries over that a resume cannot restore, so it will not be exact. {cure}."
            )
        else:
            how = "its own get_state" if "own" in state else "replaying the episode's actions"
            yield Finding("ok", f"A resume will be exact, through {how}.")


def _trace(env: EnvRunner, actions: list[Any]) -> list[Any]:
    trace = []
    for action in actions:
        trace.append((repr(env.step(action if isinstance(action, int) else action.copy())), env.obs_digest()))
        if env.over:
            env.reset()
    return trace


def _actions(specs: Specs, count: int) -> list[Any]:
    drawn = uniform_actions(specs.action, count, seeding.stream(0, "check", 1))
    return as_env_actions(specs.action.to_env(drawn), specs)


def _brief(space: object) -> str:
    text = " ".join(str(space).split())
    return text if len(text) <= 200 else f"{text[:150]} ... {text[-45:]}"
