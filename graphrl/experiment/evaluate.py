"""Scoring a saved run on fresh episodes."""

from __future__ import annotations

import contextlib
import dataclasses
from pathlib import Path

from graphrl import seeding
from graphrl.envs.source import EnvFunction, EnvSource
from graphrl.errors import InputError
from graphrl.experiment.folder import PathLike
from graphrl.experiment.plan import check_spaces
from graphrl.experiment.policy import TrainedPolicy, internals
from graphrl.experiment.results import Evaluation
from graphrl.experiment.video import Video
from graphrl.runtime.evaluation import Player
from graphrl.runtime.model import Model


def evaluate(
    path: PathLike,
    *,
    episodes: int = 100,
    best: bool = False,
    seed: int = 0,
    video: PathLike | None = None,
    env: str | EnvFunction | None = None,
) -> Evaluation:
    """The episodes are none of those that the run trained on or chose its best checkpoint by."""
    if episodes < 1 or seed < 0:
        raise InputError(f"episodes is {episodes} and seed is {seed}, but they must be at least 1 and at least 0.")
    film = None if video is None else Video(Path(video))
    policy = TrainedPolicy(path, best=best)
    model, actor = internals(policy)
    source, seeds = source_for(model, env), seeding.stream(model.settings.seed, "fresh episodes", seed)
    with contextlib.closing(model), film or contextlib.nullcontext():
        player = Player(model, actor, film.rendering(source) if film else source, seeds)
        return Evaluation(policy.step, *player.play(episodes, film.watch if film else None))


def source_for(model: Model, env: str | EnvFunction | None) -> EnvSource:
    """The run's evaluation environment, or another one with its spaces."""
    settings = model.settings
    if model.algorithm.own_plan:
        raise InputError(f"This run trained {type(model.algorithm).__name__}, which is no agent. Name an agent's run.")
    if callable(env):
        source = dataclasses.replace(EnvSource.for_evaluation(settings), function=env)
    elif env:
        source = EnvSource.for_evaluation(dataclasses.replace(settings, eval_env=env, eval_env_kwargs={}))
    elif settings.evaluates:
        source = EnvSource.for_evaluation(settings)
    else:
        raise InputError("This run was trained without an environment. Name one with --env.")
    check_spaces(source, model.specs)
    return source
