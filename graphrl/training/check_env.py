"""Checking an environment with random actions before training on it. This does not load TensorFlow."""

from __future__ import annotations

import contextlib
import dataclasses
import time
import traceback
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from graphrl.algorithms import registry
from graphrl.config.fields import Flag
from graphrl.config.layers import Layer, build
from graphrl.config.settings import OnlineSettings
from graphrl.config.training import common_keys
from graphrl.core import seeding
from graphrl.core.errors import InputError, RunError
from graphrl.core.specs import MASK, SMALLEST_IMAGE_SIDE, Specs, image_layout
from graphrl.data.exploration import uniform_actions
from graphrl.envs.source import EnvFunction, EnvSource
from graphrl.envs.spaces import read_specs, stacked_space
from graphrl.envs.vector import VectorEnv, make_vector_env
from graphrl.envs.vector.backends import describe, resolve_backend
from graphrl.envs.vector.batch import MAX_REPLAY_SECONDS
from graphrl.training.determinism_check import STEPS, check_determinism
from graphrl.training.plan import refuse_too_many_categories

MAX_STEPS, MAX_SECONDS = 3000, 5
LARGE_VALUE = 100  # The defaults are tuned for observations and rewards near 1, and do badly above this.
SLOW_STEPS_PER_SECOND = 1000

_ENV_KEYS = ("env", *common_keys(Flag.ENV))


class Finding(NamedTuple):
    """One result of `check`, which prints it as one line.

    Attributes:
        level: `ok`, `note` for something that may hinder learning, or `problem` for something to fix.
        text: What was found, and what to do about it.
    """

    level: Literal["ok", "note", "problem"]
    text: str

    def __str__(self) -> str:
        return f"{self.level:8} {self.text}"


@dataclass
class _RandomPlay:
    """What an environment returned under random actions."""

    obs: list[dict[str, np.ndarray]] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    returns: list[float] = field(default_factory=list)
    steps_per_second: float = 0.0
    warnings: dict[str, str] = field(default_factory=dict)  # By topic. Training would log these.


def check_env(layers: Sequence[Layer], function: EnvFunction | None = None) -> list[Finding]:
    if other := [key for layer in layers for key in layer.values if key.partition(".")[0] not in _ENV_KEYS]:
        raise InputError(f"{other[0]} is not a setting of the environment. These are: {', '.join(_ENV_KEYS)}.")
    source = resolve_backend(EnvSource.for_training(build(OnlineSettings, layers), function))
    specs, findings = read_specs(source), list[Finding]()
    try:
        refuse_too_many_categories(specs, source.name)
        findings += _check_spaces(source, specs)
        play = _play_randomly(source, specs)
        findings += _check_play(play)
        findings += _check_exactness(source, specs, min(max(len(play.rewards) // 3, STEPS), 1000))
    except (InputError, RunError) as error:
        findings.append(Finding("problem", str(error)))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        findings.append(Finding("problem", f"{error!r} was raised in {place.filename}, line {place.lineno}."))
    return findings


def _check_spaces(source: EnvSource, specs: Specs) -> list[Finding]:
    observation_space, action_space, limit = describe(source)
    findings = [
        Finding("ok", f"Back end: {source.backend}"),
        Finding("ok", f"Observations: {_abbreviate(stacked_space(observation_space, source))}"),
        Finding("ok", f"Actions: {_abbreviate(action_space)}"),
        Finding("ok", f"Algorithms that fit: {', '.join(registry.compatible_algorithms(specs.action))}"),
        Finding("ok", f"Time limit: {limit:,} steps" if limit else "Time limit: none, unless it has its own"),
    ]
    if specs.mask:
        place = f'obs["{specs.mask.key}"]' if specs.mask.is_observed else "action_masks() or info"
        findings.append(Finding("ok", f"Action masks: obeyed, from {place}"))
    if specs.action.kind == "Box" and not specs.action.bounded:
        findings.append(Finding("note", "The actions are unbounded. Bound them to use sac, td3, ddpg or d4pg."))
    for part in specs.obs:
        layout = image_layout(part.shape) if part.kind == "real" and len(part.shape) > 2 else None
        if layout and all(part.shape[layout.index(axis)] >= SMALLEST_IMAGE_SIDE for axis in "HW"):
            advice = "Return pixels as uint8 from 0 to 255, or set encoder=small_cnn."
            findings.append(Finding("note", f"{part.name} looks like an image, but will be flattened. {advice}"))
    return findings


def _play_randomly(source: EnvSource, specs: Specs) -> _RandomPlay:
    """Step the environment through the same code as training, so that the same errors and warnings come up."""
    play, deadline = _RandomPlay(), time.monotonic() + MAX_SECONDS

    def open_env(checked_steps: int) -> contextlib.closing[VectorEnv]:
        checked, seeds = dataclasses.replace(source, checked_steps=checked_steps), [seeding.stream(0, "check")]
        return contextlib.closing(make_vector_env(checked, specs, seeds, play.warnings.setdefault))

    def actions(envs: VectorEnv, count: int, stream: int) -> Iterable[np.ndarray]:
        rng = seeding.stream(0, "check", stream)
        if specs.mask:
            return (uniform_actions(specs.action, 1, rng, envs.obs[MASK]) for _ in range(count))
        return uniform_actions(specs.action, count, rng)[:, None]

    with open_env(2 * MAX_STEPS + 1) as envs:
        play.obs.append(envs.obs)
        for action in actions(envs, MAX_STEPS, 1):
            step = envs.step(action)
            play.rewards.append(step.reward.item())
            play.obs.append({name: rows for name, rows in step.next_obs.items() if rows.dtype == np.float32})
            play.returns += [outcome.score for outcome in step.finished]
            if time.monotonic() > deadline:
                break
    with open_env(1) as envs:  # Checking every step would distort the speed.
        steps, start = len(play.rewards) // 4 + 1, time.perf_counter()
        for action in actions(envs, steps, 2):
            envs.step(action)
        play.steps_per_second = steps / (time.perf_counter() - start)
    return play


def _check_play(play: _RandomPlay) -> Iterator[Finding]:
    steps, rate, rewards = len(play.rewards), play.steps_per_second, np.array(play.rewards)
    hint = " To go faster, use --workers, or --num-envs with env_processes." if rate < SLOW_STEPS_PER_SECOND else ""
    yield Finding("ok", f"Speed: {rate:,.0f} steps/s.{hint}")
    if play.returns:
        mean, episodes = np.mean(play.returns), len(play.returns)
        yield Finding("ok", f"Random play: a return of {mean:,.2f}, over {episodes} episodes in {steps:,} steps")
    else:
        yield Finding("note", f"No episode ended in {steps:,} steps. If none ever does, set max_episode_steps.")
    for topic, text in play.warnings.items():
        yield Finding("note" if topic.startswith(("masks", "small")) else "problem", text)
    if np.abs(rewards).max() > LARGE_VALUE:
        yield Finding("note", f"Rewards reach {np.abs(rewards).max():,.0f}. Consider reward_scale or normalize_reward.")
    elif not rewards.any():
        yield Finding("note", f"Every reward in {steps:,} steps was 0. An agent may never find one to learn from.")
    for name in play.obs[-1]:
        values = np.array([obs[name] for obs in play.obs])
        if np.abs(values).max() > LARGE_VALUE:
            yield Finding("note", f"{name} reaches {np.abs(values).max():,.0f}. Consider normalize_obs.")
        if (values == values[0]).all():
            yield Finding("note", f"{name} never changed in {steps:,} steps.")


def _check_exactness(source: EnvSource, specs: Specs, steps: int) -> Iterator[Finding]:
    """Check what `verify` and `resume` rely on: that a seed repeats, and that the state can be restored."""
    determinism = check_determinism(source, specs, steps)
    if determinism.single_instance:
        yield Finding("note", "Only one instance can exist at once. Keep num_envs at 1; evaluations will close it.")
    if determinism.fixed_generator:
        text = f"{determinism.fixed_generator} ignores the seed, so all instances behave alike. Use self.np_random."
        yield Finding("problem", text)
    if determinism.inexact_reason:
        yield Finding("problem", determinism.inexact_reason)
        return
    yield Finding("ok", "A seed repeats the same episodes, so runs are reproducible.")
    if determinism.has_cross_episode_state and determinism.own_state:
        yield Finding("problem", "get_state omits some state, so a resume will not be exact. Return all that changes.")
    elif determinism.has_cross_episode_state:
        fix = "Clear it in reset, or define get_state and set_state."
        yield Finding("problem", f"Some state carries over between episodes, so a resume will not be exact. {fix}")
    else:
        how = "its own get_state" if determinism.own_state else "replaying the episode's actions"
        if source.backend != "python" and not (determinism.own_state or (source.atari and source.backend == "native")):
            how = f"replaying the batch's actions, for as long as that takes under {MAX_REPLAY_SECONDS} seconds"
        yield Finding("ok", f"A resume will be exact, through {how}.")


def _abbreviate(space: object) -> str:
    text = " ".join(str(space).split())
    return text if len(text) <= 200 else f"{text[:150]} ... {text[-45:]}"
