"""Compare graphrl with the libraries that it follows, given the same initial weights, actions, minibatches and noise.

    python benchmarks/lockstep.py                  # compare graphrl with the recorded runs
    python benchmarks/lockstep.py --record 'sb2-*' # first install the library, and record these runs again

The difference is the distance between the two final weight vectors, divided by how far the original's weights moved.
"""

import argparse
import contextlib
import fnmatch
import itertools
import json
import os
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from graphrl.algorithms import registry
from graphrl.config import foreign_names
from graphrl.config.fields import fields_of
from graphrl.config.layers import Layer, build
from graphrl.config.settings import Settings
from graphrl.config.yaml_files import dump, read_file
from graphrl.core.backend import tf
from graphrl.core.specs import Arrays
from graphrl.envs.source import FUNCTION, EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.experiments import recipes
from graphrl.graph import context, distributions, sde
from graphrl.importers import adapt_weights, agent_files, dopamine
from graphrl.importers.translating import config_text
from graphrl.loops import collector
from graphrl.training.plan import make_plan
from graphrl.training.resolve import resolve

FOLDER = HERE / "lockstep"
TASK = SimpleNamespace(**runpy.run_path(str(FOLDER / "task.py")))
PAIRS = {
    name: {"library": name.split("-")[0], "algo": name.split("-")[1], "discrete": False, **pair}
    for name, pair in read_file(FOLDER / "pairs.yaml").items()
}
CHECKPOINTS = ("default", "before", "after", "targets")  # What Dopamine's script saves, by iteration.
SKETCH_SIZE = 128


def is_dopamine(name: str) -> bool:
    return name.startswith("dopamine")


def make_task(name: str, index: int = 0) -> Any:
    """Return a pair's task.

    It never terminates for Dopamine 4.1, whose replay marks terminations a step early, or for xlnwel's PPO, which
    starts no second episode within a rollout.
    """
    discrete = PAIRS[name]["discrete"] or is_dopamine(name)
    terminates = not name.startswith(("dopamine4", "xlnwel-ppo"))
    return TASK.make(gym, discrete, index, images=is_dopamine(name), terminates=terminates)


def sketch(array: np.ndarray) -> np.ndarray:
    """Project an array onto a few numbers, each a sum of some of its entries with random signs (a count sketch).

    The projection is linear, and keeps distances with a standard error of 1 / sqrt(2 * SKETCH_SIZE), which is 6%.
    """
    rng = np.random.RandomState(0)
    sums, signs = rng.permutation(array.size) % SKETCH_SIZE, rng.choice([-1.0, 1.0], array.size)
    return np.bincount(sums, signs * array.ravel())


def tolerance(name: str) -> float:
    """Return the largest acceptable difference. TRPO's conjugate gradient magnifies rounding errors.

    So does a CNN, in which they decide whether a few of the ReLUs pass a gradient.
    """
    return 1e-2 if PAIRS[name]["algo"] == "trpo" or is_dopamine(name) else 1e-3


def record(name: str, python: str) -> None:
    """Run the original library, and store its weights under graphrl's names by importing the agents that it saved."""
    pair = PAIRS[name]
    script = {"sb2": "original", "sb3": "original", "spinup": "original_spinup"}.get(
        pair["library"], "original_dopamine"
    )
    # Importing TensorFlow 2 sets this variable, which would make TensorFlow 1 execute eagerly.
    environment = {key: value for key, value in os.environ.items() if key != "TF2_BEHAVIOR"}
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([python, FOLDER / f"{script}.py", json.dumps(pair), scratch], check=True, env=environment)
        saved = import_saved(name, Path(scratch))
        arrays = dict(np.load(Path(scratch, "notes.npz")))
    initial = {key: [value.shape, root_mean_square(value)] for key, value in saved["default"].items()}
    arrays["about"] = json.dumps(
        json.loads(str(arrays["about"])) | {"first_weights": initial, "pair": recorded_options(pair)}
    )
    if is_dopamine(name):
        assert all(np.array_equal(value, TASK.seeded_weights(value.shape)) for value in saved["before"].values())
        saved = {when: {key: sketch(value) for key, value in weights.items()} for when, weights in saved.items()}
    arrays |= {f"{when}/{key}": value for when in ("before", "after") for key, value in saved[when].items()}
    arrays |= {f"after/target{key[4:]}": value for key, value in saved.get("targets", {}).items()}
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)


def import_saved(name: str, folder: Path) -> dict[str, Arrays]:
    """Return the weights of each agent that the original has saved."""
    stack = 4 if is_dopamine(name) else 1
    specs = read_specs(EnvSource(FUNCTION, function=lambda: make_task(name), frame_stack=stack))
    if is_dopamine(name):
        (folder / "run.gin").write_text("\n".join(PAIRS[name]["entry"]))
        files = {when: dopamine.locate(folder / f"checkpoints/ckpt.{i}") for i, when in enumerate(CHECKPOINTS)}
        return {when: dopamine.read(file, FUNCTION).adapt(specs).variables for when, file in files.items() if file}
    paths = {path.stem: agent_files.locate(path, "") for path in folder.iterdir() if path.stem in CHECKPOINTS}
    return {
        when: adapt_weights.adapt(agent_files.read(path, normalize=False), specs).variables
        for when, path in paths.items()
    }


def recorded_options(pair: dict[str, Any]) -> dict[str, Any]:
    """Return the options of a pair that its recording depends on."""
    return {key: value for key, value in pair.items() if key != "control"}


def root_mean_square(array: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(array))))


def settings_for(name: str, entry: Any, **changes: Any) -> Settings:
    """Return the settings that the `translate` command produces for an entry, or else those of a recipe or preset."""
    library, algo = "dopamine" if is_dopamine(name) else PAIRS[name]["library"], PAIRS[name]["algo"]
    own = Layer("lockstep", {"env": FUNCTION, "restore_env": False, "device": "cpu", **changes})
    if "recipe" in PAIRS[name]:
        (recipe,) = recipes.find([PAIRS[name]["recipe"]])
        return build(type(recipe.settings()), [recipe.layer, Layer("the entry", entry), own])
    if library == "spinup":
        keys, arguments = fields_of(registry.find(algo).settings_class), entry | entry.get("ac_kwargs", {})
        values = {foreign_names.counterpart(key, keys) or key: v for key, v in arguments.items() if key != "ac_kwargs"}
        values |= {"log_std_init": 0} if PAIRS[name]["discrete"] else {}
        return resolve([Layer("the entry", values), own], f"{algo}/{library}")
    with tempfile.TemporaryDirectory() as scratch:
        source, config = Path(scratch, "original.txt"), Path(scratch, "config.yaml")
        source.write_text("\n".join(entry) if is_dopamine(name) else dump({"default": entry}))
        config.write_text(config_text(source, library, algo, "Task-v0"))
        return resolve([own], config)


@contextlib.contextmanager
def replaying(recorded: Arrays, settings: Any) -> Iterator[None]:
    """Make graphrl take the recorded actions, and use the task's fixed noise in its updates."""
    actions = recorded["actions"]
    is_box = actions.dtype.kind == "f"
    actions = actions.astype(np.float32) if is_box else actions.astype(np.int32).reshape(len(actions), -1)

    def count() -> tf.Tensor:
        """Return the number of updates or steps, which is the second word of a forward pass's key."""
        return tf.unstack(context.current().key)[1]

    def sample(pi: Any) -> tf.Tensor:
        mode = pi.mode()
        if context.current().key is None:
            return mode
        return tf.gather(actions, count() - 1)[: tf.shape(mode)[0]]

    def normal(shape: Any) -> tf.Tensor:
        if tf.get_default_graph().get_name_scope().startswith("actor"):
            return tf.zeros(shape)
        context.current().draws += 1
        if (drawn := f"noise/{context.current().draws - 1}") in recorded:  # The original's own noise.
            return tf.gather(recorded[drawn], count())
        return tf.gather(
            TASK.noise(len(recorded["rows"]), settings.batch_size)[:, context.current().draws - 1], count()
        )

    def uniform(shape: Any) -> tf.Tensor:
        context.current().draws += 1
        return tf.gather(TASK.fractions(settings.batch_size, shape[1])[:, context.current().draws - 1], count())

    def shared_normal(_: str, shape: list[int]) -> tf.Tensor:
        if context.current().key is None:
            return tf.zeros(shape)
        return tf.gather(TASK.noise(len(recorded["rows"]), shape[0])[:, 0], count())

    with contextlib.ExitStack() as stack:
        if registry.find(settings.algo).learns_from == "rollouts":  # The graph must give the action's probability.
            for cls in (distributions.Gaussian, distributions.Categoricals, sde.StateDependentGaussian):
                stack.enter_context(mock.patch.object(cls, "sample", sample))
            # The recorded actions are looked up by the key, so gSDE must not hold it.
            stack.enter_context(mock.patch.object(collector.Collector, "_held_key", lambda self, *_: self._noise_key))
        else:
            next_action = mock.Mock(side_effect=actions)
            stack.enter_context(mock.patch.object(collector, "uniform_actions", next_action))
            stack.enter_context(mock.patch.object(collector.Collector, "_explore", next_action))
            stack.enter_context(mock.patch.object(context, "normal", normal))
            stack.enter_context(mock.patch.object(context, "truncated_normal", normal))
            stack.enter_context(mock.patch.object(context, "uniform", uniform))
            stack.enter_context(mock.patch.object(context, "shared_normal", shared_normal))
        yield


def train(name: str, recorded: Arrays, **changes: Any) -> Arrays:
    """Run graphrl's loop from the original's initial weights and on its minibatches, and return the final weights.

    They are in the recording's form, which for a CNN is their sketch.
    """
    pair, rows = PAIRS[name], iter(recorded["rows"].astype(np.int64))
    settings = settings_for(name, pair["entry"], **changes)
    indices = itertools.count()
    plan = make_plan(settings, lambda: make_task(name, next(indices)))
    indices = itertools.count()  # Planning created environments too, so number the loop's from 0 again.
    with replaying(recorded, settings), contextlib.closing(plan.build_loop()) as built:
        loop: Any = built
        before = weights_at(recorded, "before")
        if is_dopamine(name):
            before = {key: TASK.seeded_weights(value.shape) for key, value in loop.model.read("main").items()}
        loop.model.write(before)
        loop.model.copy_targets({})
        if loop.normalizer.moments:
            loop.normalizer.moments["obs"].merge(
                TASK.FROZEN_COUNT, TASK.OBS_MEAN, TASK.OBS_VARIANCE * TASK.FROZEN_COUNT
            )
            loop.normalizer.moments["return"].merge(TASK.FROZEN_COUNT, 0, TASK.RETURN_VARIANCE * TASK.FROZEN_COUNT)
            loop.model.write_normalizer(loop.normalizer)
        if hasattr(loop, "replay"):
            loop.replay.rng = SimpleNamespace(
                integers=lambda _, size: np.array([next(rows) for _ in range(size[0])]), random=np.zeros
            )
            if hasattr(loop.replay, "tree"):
                loop.replay.tree.find = lambda _: next(rows)
            if pair["library"] == "xlnwel":
                loop.replay.top_priority = 2.0
        elif len(recorded["rows"]):
            loop._rng = SimpleNamespace(permutation=lambda _: next(rows))
        while loop.steps < pair["steps"]:
            loop.advance()
        assert next(rows, None) is None, "The original made more updates."
        # xlnwel's code counts the passes over a batch as one update.
        passes = len(getattr(loop, "_passes", [()])) if pair["library"] == "xlnwel" else 1
        assert pair["algo"] == "trpo" or loop.learner.updates == 50 * passes
        weights = loop.model.read("main", "target")
    return {key: sketch(value) for key, value in weights.items()} if is_dopamine(name) else weights


def weights_at(recorded: Arrays, when: str) -> Arrays:
    return {key.partition("/")[2]: value for key, value in recorded.items() if key.startswith(when + "/")}


def difference(name: str, **changes: Any) -> tuple[float, float]:
    """Return the difference over all networks and targets, and the largest difference of any one of them."""
    recorded = dict(np.load(FOLDER / f"{name}.npz"))
    assert json.loads(str(recorded["about"]))["pair"] == recorded_options(PAIRS[name]), f"Record {name} again."
    ours, before, after = (
        train(name, recorded, **changes),
        weights_at(recorded, "before"),
        weights_at(recorded, "after"),
    )
    assert {key for key in ours if "/normalizer/" not in key} <= after.keys()

    def ratio(scope: str) -> float:
        keys = [key for key in after if key in ours and key.startswith(scope)]
        squared_distance = sum(np.sum(np.square(ours[key] - after[key])) for key in keys)
        squared_movement = sum(np.sum(np.square(before["main/" + key.partition("/")[2]] - after[key])) for key in keys)
        return float(np.sqrt(squared_distance / squared_movement))

    return ratio(""), max(ratio("/".join(key.split("/")[:2])) for key in after if key in ours)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pairs", nargs="*", default=["*"], help=f"patterns over: {' '.join(PAIRS)}")
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--peers", type=Path, default=HERE / ".peers", help="the folder of the peers' environments")
    args, failed = parser.parse_args(), False
    print("| pair | difference | worst network | negative control | its difference |\n" + "| --- " * 5 + "|")
    for name in (name for pattern in args.pairs for name in fnmatch.filter(PAIRS, pattern)):
        if args.record and "recipe" not in PAIRS[name]:  # Of those, the project has only the recordings.
            from peers import python_for

            record(name, python_for(PAIRS[name]["library"], args.peers))
        control = PAIRS[name]["control"]
        (overall, worst), (with_control, _) = difference(name), difference(name, **control)
        control_text = ", ".join(f"`{line}`" for line in dump(control).splitlines())
        print(f"| `{name}` | {overall:.1e} | {worst:.1e} | {control_text} | {with_control:.1e} |", flush=True)
        failed |= not overall <= tolerance(name) < with_control
    return failed


if __name__ == "__main__":
    sys.exit(main())
