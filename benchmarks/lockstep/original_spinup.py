"""Runs Spinning Up's VPG for one comparison, under its own interpreter:  original_spinup.py PAIR_AS_JSON FOLDER

Its own `vpg` function makes the updates, and this script records the actions. Spinning Up is in no package registry, so
PYTHONPATH must name a clone of it.
"""

import importlib
import importlib.util
import inspect
import json
import shutil
import sys
from pathlib import Path
from typing import Any, Dict, List
from unittest import mock

import numpy as np
import task
from original import spy


def import_vpg() -> Any:
    """Import the TensorFlow 1 code alone. The package's __init__ and its logger would import PyTorch."""
    spec = importlib.util.find_spec("spinup")
    if spec is None:
        sys.exit("Put a clone of Spinning Up on PYTHONPATH.")
    sys.modules.update(spinup=importlib.util.module_from_spec(spec), torch=mock.MagicMock())
    return importlib.import_module("spinup.algos.tf1.vpg.vpg")


def continuing_task(discrete: bool) -> Any:
    """Return the task, which ignores the reset that Spinning Up makes at the end of each rollout."""
    env = task.make(importlib.import_module("gym"), discrete, 0)
    reset, step, latest = env.reset, env.step, {"obs": None, "done": True}

    def clipped_step(action: Any) -> Any:  # Spinning Up leaves it to the environment to clip its actions.
        result = step(action if discrete else np.clip(action, env.action_space.low, env.action_space.high))
        latest.update(obs=result[0], done=result[2])
        return result

    env.step, env.reset = clipped_step, lambda: reset() if latest["done"] else latest["obs"]
    return env


def main(pair: Dict[str, Any], folder: Path) -> None:
    module, tf = import_vpg(), importlib.import_module("tensorflow")
    actions: List[Any] = []
    spy(module.VPGBuffer, "store", lambda _, self, obs, action, *more: actions.append(action))

    def train(name: str, **options: Any) -> None:
        """Train, and keep the last save, which comes before the last epoch's updates."""
        actions.clear()
        with tf.Graph().as_default():
            logs = {"output_dir": str(folder / "logs")}
            module.vpg(lambda: continuing_task(pair["discrete"]), logger_kwargs=logs, save_freq=10**6, **options)
        shutil.move(str(folder / "logs"), str(folder / name))

    train("default", epochs=1, steps_per_epoch=20, ac_kwargs={})
    train("before", epochs=1, **pair["entry"])
    train("after", epochs=pair["steps"] // pair["entry"]["steps_per_epoch"] + 1, **pair["entry"])
    signature = inspect.signature(module.vpg).parameters.values()
    about = json.dumps(
        {"defaults": {arg.name: arg.default for arg in signature if isinstance(arg.default, (int, float))}}
    )
    np.savez(folder / "notes.npz", about=about, actions=actions[: pair["steps"]], rows=np.zeros(0, np.int16))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]))
