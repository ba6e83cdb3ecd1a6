"""Writing a dataset from a trained run."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

import numpy as np

from graphrl.core import seeding
from graphrl.core.errors import InputError
from graphrl.core.specs import MASK, Arrays, Specs, Step
from graphrl.data import dataset_files
from graphrl.data.dataset_fields import field_name, obs_field
from graphrl.data.rollout import map_arrays, stack
from graphrl.envs.source import EnvFunction
from graphrl.inference.evaluate import evaluation_source
from graphrl.inference.restored import restore_agent
from graphrl.loops.evaluator import Evaluator
from graphrl.store import files
from graphrl.store.folder import PathLike
from graphrl.store.results import Evaluation
from graphrl.user_code import trust


def collect(
    path: PathLike,
    to: PathLike,
    *,
    episodes: int = 100,
    epsilon: float = 0.0,
    best: bool = False,
    seed: int = 0,
    env: str | EnvFunction | None = None,
    trust_code: bool = False,
) -> Evaluation:
    """Write a dataset of the greedy policy's episodes, for offline learning.

    Args:
        path: A run, its folder, or one of its checkpoints.
        to: A new `.npz` or `.hdf5` file.
        episodes: The number of episodes.
        epsilon: The probability of a random action.
        best: Use the checkpoint with the best evaluation instead of the newest.
        seed: The seed of the episodes.
        env: Another environment with the same spaces, or the function that the run was given.
        trust_code: Run the Python files that the run names, even if you did not train with them yourself.

    Returns:
        The episodes' scores.
    """
    target = Path(to).expanduser()
    if target.suffix not in (".npz", *dataset_files.HDF5_SUFFIXES) or not target.parent.is_dir():
        raise InputError(f"Cannot write the dataset {target}. Pass an .npz or .hdf5 file in a folder that exists.")
    if target.exists():
        raise InputError(f"{target} exists already. Choose another --to, or remove it.")
    if not 0 <= epsilon <= 1 or episodes < 1 or seed < 0:
        raise InputError("epsilon must lie from 0 to 1, episodes must be at least 1, and seed at least 0.")
    with trust.granted(trust_code):
        agent = restore_agent(path, best=best, own_env=not env)
    with contextlib.closing(agent):
        specs = agent.actor.specs
        if epsilon and not specs.action.bounded:
            raise InputError("Random actions need finite action bounds. Set epsilon to 0.")
        seeds = seeding.stream(agent.settings.seed, "collected episodes", seed)
        evaluator = Evaluator(agent.actor, evaluation_source(agent, env), seeds, epsilon)
        steps = map_arrays(lambda array: array[:, 0], stack(list(evaluator.steps(episodes))))

    arrays = _fields(steps, specs)
    if specs.action.kind == "Discrete" and agent.action_repeat == 1:  # A repeated action is not sampled from these.
        arrays["action_probs"] = _epsilon_greedy_probs(steps, specs.action.choice_count, epsilon)
    try:
        with files.atomic_write(target) as file:
            dataset_files.write(file, arrays, hdf5=target.suffix != ".npz")
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Choose another --to.") from None
    return evaluator.evaluation(agent.step)


def _fields(steps: Step, specs: Specs) -> Arrays:
    """Return the dataset's arrays for steps that have one row each."""
    spec, actions = specs.action, specs.action.to_env(steps.action)
    names = [field_name("actions", part.path) for part in spec.parts]
    arrays = dict(zip(names, spec.split(actions), strict=True)) if spec.parts else {"actions": actions}
    arrays |= {
        "specs": np.frombuffer(json.dumps(specs.plain()).encode(), np.uint8),
        "rewards": steps.reward.astype(np.float32),
        "terminals": steps.terminated,
        "timeouts": steps.done & ~steps.terminated,
    }
    for part in specs.obs:
        arrays[obs_field(part)], arrays["next_" + obs_field(part)] = steps.obs[part.name], steps.next_obs[part.name]
    return arrays | {f"infos/{key}": values.astype(np.float32) for key, values in steps.info.items()}


def _epsilon_greedy_probs(steps: Step, count: int, epsilon: float) -> np.ndarray:
    """Return each step's action probabilities. A random action is uniform over those that the mask allows."""
    greedy = steps.extras["greedy"][:, None] == np.arange(count)
    allowed = steps.obs.get(MASK, np.ones_like(greedy))
    return ((1 - epsilon) * greedy + epsilon * allowed / allowed.sum(axis=1, keepdims=True)).astype(np.float32)
