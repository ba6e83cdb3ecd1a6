"""Scoring a saved run on fresh episodes."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
from pathlib import Path

from graphrl.core import seeding
from graphrl.core.errors import InputError
from graphrl.envs.source import EnvFunction, EnvSource
from graphrl.envs.spaces import check_spaces
from graphrl.envs.vector.backends import resolve_backend
from graphrl.inference.restored import RestoredAgent, restore_agent
from graphrl.inference.video import VideoWriter
from graphrl.loops.evaluator import Evaluator
from graphrl.store.folder import PathLike
from graphrl.store.results import Evaluation
from graphrl.user_code import trust


def evaluate(
    path: PathLike,
    *,
    episodes: int = 100,
    best: bool = False,
    seed: int = 0,
    video: PathLike | None = None,
    env: str | EnvFunction | None = None,
    stochastic: bool = False,
    trust_code: bool = False,
) -> Evaluation:
    """Score a run on fresh episodes, which it neither trained on nor chose its best checkpoint by.

    Args:
        path: A run, its folder, or one of its checkpoints.
        episodes: The number of episodes.
        best: Use the checkpoint with the best evaluation instead of the newest.
        seed: The seed of the episodes.
        video: An `.mp4` or `.gif` file for a video of the first episode. It needs the `video` extra.
        env: Another environment with the same spaces, or the function that the run was given.
        stochastic: Sample the policy's actions, instead of taking the greedy ones.
        trust_code: Run the Python files that the run names, even if you did not train with them yourself.
    """
    if episodes < 1 or seed < 0:
        raise InputError(f"episodes is {episodes} and seed is {seed}, but they must be at least 1 and at least 0.")
    writer = None if video is None else VideoWriter(Path(video))
    with trust.granted(trust_code):
        agent = restore_agent(path, best=best, own_env=not env)
    with contextlib.closing(agent), contextlib.closing(writer) if writer else contextlib.nullcontext():
        source = dataclasses.replace(evaluation_source(agent, env), renders=bool(writer))
        seeds = seeding.stream(agent.settings.seed, "fresh episodes", seed)
        evaluator = Evaluator(agent.actor, source, seeds, stochastic=stochastic)
        if stochastic and not agent.actor.is_stochastic:
            logging.getLogger("graphrl").warning("This policy has no distribution to sample, so it acts greedily.")
        evaluator.play(episodes, writer.add_frame if writer else None)
        return evaluator.evaluation(agent.step)


def evaluation_source(agent: RestoredAgent, env: str | EnvFunction | None) -> EnvSource:
    """Return the run's evaluation environment, or `env` after checking that it has the same spaces."""
    settings = agent.settings
    if callable(env):
        source = dataclasses.replace(EnvSource.for_evaluation(settings), function=env, python=None, strict=False)
    elif env:
        source = EnvSource.for_evaluation(dataclasses.replace(settings, eval_env=env, eval_env_kwargs={}))
    elif settings.has_eval_env:
        source = dataclasses.replace(EnvSource.for_evaluation(settings), strict=False)  # Training accepted it.
    else:
        raise InputError("This run was trained without an environment. Pass one with --env.")
    # A run without an environment may have taken its action bounds from its dataset's range.
    check_spaces(source := resolve_backend(source), agent.actor.specs, allow_wider_bounds=not settings.has_eval_env)
    return source
