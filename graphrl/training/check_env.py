"""Trying an environment out before training on it. It needs no TensorFlow."""

from __future__ import annotations

import contextlib
import dataclasses
import time
import traceback
from collections.abc import Iterator, Sequence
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
from graphrl.core.specs import SMALLEST_IMAGE_SIDE, Specs, image_layout
from graphrl.data.exploration import uniform_actions
from graphrl.envs.source import EnvFunction, EnvSource
from graphrl.envs.spaces import read_specs, stacked
from graphrl.envs.vector import VectorEnv, make_vector_env
from graphrl.envs.vector.backends import describe, resolved
from graphrl.envs.vector.batch import MAX_REPLAY_SECONDS
from graphrl.training.determinism_check import STEPS, try_out

MAX_STEPS, MAX_SECONDS = 3000, 5
LARGE = 100  # Observations and rewards beyond this size are hard on a network that is tuned for ones near 1.
SLOW_STEPS_PER_SECOND = 1000

_KEYS = ("env", *common_keys(Flag.ENV))


class Finding(NamedTuple):
    """One line of what `check` prints.

    Attributes:
        level: `ok`, a `note` on what may hinder learning, or a `problem`.
        text: What was found, and what to do about it.
    """

    level: Literal["ok", "note", "problem"]
    text: str

    def __str__(self) -> str:
        return f"{self.level:8} {self.text}"


@dataclass
class _Play:
    """What random actions showed."""

    obs: list[dict[str, np.ndarray]] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    returns: list[float] = field(default_factory=list)
    rate: float = 0.0  # In steps per second.
    warnings: dict[str, str] = field(default_factory=dict)  # Training gives these as warnings.


def check(layers: Sequence[Layer], function: EnvFunction | None = None) -> list[Finding]:
    if other := [key for layer in layers for key in layer.values if key.partition(".")[0] not in _KEYS]:
        raise InputError(f"{other[0]} has no bearing on the environment. These do: {', '.join(_KEYS)}.")
    source = resolved(EnvSource.for_training(build(OnlineSettings, layers), function))
    specs, findings = read_specs(source), list[Finding]()
    try:
        findings += _spaces(source, specs)
        play = _play(source, specs)
        findings += _signals(play)
        findings += _repeats(source, specs, min(max(len(play.rewards) // 3, STEPS), 1000))
    except (InputError, RunError) as error:
        findings.append(Finding("problem", str(error)))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        findings.append(Finding("problem", f"It raised {error!r} in {place.filename}, line {place.lineno}."))
    return findings


def _spaces(source: EnvSource, specs: Specs) -> list[Finding]:
    observation_space, action_space, limit = describe(source)
    fitting = registry.fitting(specs.action)
    findings = [
        Finding("ok", f"Back end: {source.backend}"),
        Finding("ok", f"Observations: {_brief(stacked(observation_space, source))}"),
        Finding("ok", f"Actions: {_brief(action_space)}"),
        Finding("ok", f"Algorithms that fit: {', '.join(fitting)}"),
        Finding("ok", f"Time limit: {limit:,} steps" if limit else "Time limit: none, unless it keeps one itself"),
    ]
    if specs.action.kind == "Box" and not specs.action.bounded:
        findings.append(Finding("note", "The actions are unbounded. Bound them, and sac, td3, ddpg and d4pg fit too."))
    for part in specs.obs:
        layout = image_layout(part.shape) if part.kind == "real" and len(part.shape) > 2 else None
        if layout and all(part.shape[layout.index(axis)] >= SMALLEST_IMAGE_SIDE for axis in "HW"):
            advice = "Give pixels as uint8 from 0 to 255, or set encoder=small_cnn."
            findings.append(Finding("note", f"{part.name} looks like an image, but will be flattened. {advice}"))
    return findings


def _play(source: EnvSource, specs: Specs) -> _Play:
    """Through the code that training uses, so that it accepts and refuses the same."""
    play, deadline = _Play(), time.monotonic() + MAX_SECONDS

    def start(source: EnvSource) -> contextlib.closing[VectorEnv]:
        return contextlib.closing(
            make_vector_env(source, specs, [seeding.stream(0, "check")], play.warnings.setdefault)
        )

    with start(dataclasses.replace(source, watched_steps=2 * MAX_STEPS + 1)) as envs:
        play.obs.append(envs.obs)
        for action in uniform_actions(specs.action, MAX_STEPS, seeding.stream(0, "check", 1)):
            step = envs.step(action[None])
            play.rewards.append(step.reward.item())
            play.obs.append({name: rows for name, rows in step.next_obs.items() if rows.dtype == np.float32})
            play.returns += [outcome.score for outcome in step.finished]
            if time.monotonic() > deadline:
                break
    with start(dataclasses.replace(source, watched_steps=1)) as envs:  # Watching would slow it down.
        began = time.perf_counter()
        for action in uniform_actions(specs.action, len(play.rewards) // 4 + 1, seeding.stream(0, "check", 2)):
            envs.step(action[None])
        play.rate = (len(play.rewards) // 4 + 1) / (time.perf_counter() - began)
    return play


def _signals(play: _Play) -> Iterator[Finding]:
    steps, rate, rewards = len(play.rewards), play.rate, np.array(play.rewards)
    hint = " For more, use --workers, or --num-envs with env_processes." * (rate < SLOW_STEPS_PER_SECOND)
    yield Finding("ok", f"Speed: {rate:,.0f} steps/s.{hint}")
    if play.returns:
        mean = np.mean(play.returns)
        yield Finding(
            "ok", f"Random play: a return of {mean:,.2f}, over {len(play.returns)} episodes in {steps:,} steps"
        )
    else:
        yield Finding("note", f"No episode ended in {steps:,} steps. If none ever does, set max_episode_steps.")
    for topic, text in play.warnings.items():
        yield Finding("note" if topic.startswith(("masks", "small")) else "problem", text)
    if np.abs(rewards).max() > LARGE:
        yield Finding("note", f"Rewards reach {np.abs(rewards).max():,.0f}. Consider reward_scale or normalize_reward.")
    elif not rewards.any():
        yield Finding("note", f"Every reward in {steps:,} steps was 0. An agent may never find one to learn from.")
    for name in play.obs[-1]:
        values = np.array([obs[name] for obs in play.obs])
        if np.abs(values).max() > LARGE:
            yield Finding("note", f"{name} reaches {np.abs(values).max():,.0f}. Consider normalize_obs.")
        if (values == values[0]).all():
            yield Finding("note", f"{name} never changed in {steps:,} steps.")


def _repeats(source: EnvSource, specs: Specs, steps: int) -> Iterator[Finding]:
    """What `verify` and `resume` rely on."""
    determinism = try_out(source, specs, steps)
    if determinism.single_instance:
        yield Finding("note", "It allows one live instance. Keep num_envs at 1; training closes it for evaluations.")
    if determinism.fixed_generator:
        text = f"No seed reaches {determinism.fixed_generator}, so all instances play alike. Draw from self.np_random."
        yield Finding("problem", text)
    if determinism.inexact_reason:
        yield Finding("problem", determinism.inexact_reason)
        return
    yield Finding("ok", "A seed repeats, so runs do.")
    if determinism.carries_over:
        cure = (
            "Make get_state give all that changes"
            if determinism.own_state
            else "Clear it in reset, or add get_state and set_state"
        )
        yield Finding(
            "problem", f"Something carries over that a resume cannot restore, so it will not be exact. {cure}."
        )
    else:
        how = "its own get_state" if determinism.own_state else "replaying the episode's actions"
        if source.backend != "python" and not (determinism.own_state or (source.atari and source.backend == "native")):
            how = f"replaying the batch's actions, for as long as that takes under {MAX_REPLAY_SECONDS} seconds"
        yield Finding("ok", f"A resume will be exact, through {how}.")


def _brief(space: object) -> str:
    text = " ".join(str(space).split())
    return text if len(text) <= 200 else f"{text[:150]} ... {text[-45:]}"
