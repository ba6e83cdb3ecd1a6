"""Compare graphrl with Stable-Baselines 2 and 3, given the same initial weights, actions, minibatches and noise.

    python benchmarks/lockstep.py                  # compare graphrl with the recorded runs
    python benchmarks/lockstep.py --record 'sb2-*' # first install the library, and record these runs again

The difference is the distance between the two final weight vectors, divided by how far the original's weights moved.
"""

import argparse
import contextlib
import fnmatch
import itertools
import json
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
from graphrl.config.layers import Layer
from graphrl.config.settings import Settings
from graphrl.config.yaml_files import dump, read_file
from graphrl.core.backend import tf
from graphrl.core.specs import Arrays
from graphrl.envs.source import FUNCTION, EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.graph import context, distributions, sde
from graphrl.importers import adapt_weights, agent_files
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


def tolerance(name: str) -> float:
    """Return the largest acceptable difference. TRPO's conjugate gradient magnifies rounding errors."""
    return 1e-2 if PAIRS[name]["algo"] == "trpo" else 1e-3


def record(name: str, python: str) -> None:
    """Run the original library, and store its weights under graphrl's names by importing the agents that it saved."""
    pair = PAIRS[name]
    specs = read_specs(EnvSource(FUNCTION, function=lambda: TASK.make(gym, pair["discrete"], 0)))
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([python, FOLDER / "original.py", json.dumps(pair), scratch], check=True)
        saved = {
            path.stem: adapt_weights.adapt(agent_files.read(path, normalize=False), specs).variables
            for path in Path(scratch).glob("*.zip")
        }
        arrays = dict(np.load(Path(scratch, "notes.npz")))
    initial = {key: [value.shape, root_mean_square(value)] for key, value in saved["default"].items()}
    arrays["about"] = json.dumps(
        json.loads(str(arrays["about"])) | {"first_weights": initial, "pair": recorded_options(pair)}
    )
    arrays |= {f"{when}/{key}": value for when in ("before", "after") for key, value in saved[when].items()}
    arrays |= {f"after/target{key[4:]}": value for key, value in saved.get("targets", {}).items()}
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)


def recorded_options(pair: dict[str, Any]) -> dict[str, Any]:
    """Return the options of a pair that its recording depends on."""
    return {key: value for key, value in pair.items() if key != "control"}


def root_mean_square(array: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(array))))


def settings_for(name: str, entry: dict[str, Any], **changes: Any) -> Settings:
    """Return the settings that the `translate` command produces for an RL Zoo entry."""
    with tempfile.TemporaryDirectory() as scratch:
        (zoo := Path(scratch, "zoo.yml")).write_text(dump({"default": entry}))
        config = Path(scratch, "config.yaml")
        config.write_text(config_text(zoo, PAIRS[name]["library"], PAIRS[name]["algo"], "Task-v0"))
        return resolve([Layer("lockstep", {"env": FUNCTION, "restore_env": False, "device": "cpu", **changes})], config)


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
        return tf.gather(
            TASK.noise(len(recorded["rows"]), settings.batch_size)[:, context.current().draws - 1], count()
        )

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
            stack.enter_context(mock.patch.object(context, "shared_normal", shared_normal))
        yield


def train(name: str, recorded: Arrays, **changes: Any) -> Arrays:
    """Run graphrl's loop from the original's initial weights and on its minibatches, and return the final weights."""
    pair, rows = PAIRS[name], iter(recorded["rows"].astype(np.int64))
    settings = settings_for(name, pair["entry"], **changes)
    indices = itertools.count()
    plan = make_plan(settings, lambda: TASK.make(gym, pair["discrete"], next(indices)))
    indices = itertools.count()  # Planning created environments too, so number the loop's from 0 again.
    with replaying(recorded, settings), contextlib.closing(plan.build_loop()) as built:
        loop: Any = built
        loop.model.write(weights_at(recorded, "before"))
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
        elif len(recorded["rows"]):
            loop._rng = SimpleNamespace(permutation=lambda _: next(rows))
        while loop.steps < pair["steps"]:
            loop.advance()
        assert next(rows, None) is None, "The original made more updates."
        assert pair["algo"] == "trpo" or loop.learner.updates == 50
        return loop.model.read("main", "target")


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
        if args.record:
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
