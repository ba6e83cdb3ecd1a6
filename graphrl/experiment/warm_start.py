"""Starting a new run with weights that were trained elsewhere."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.config.reader import read_file
from graphrl.config.settings import Settings
from graphrl.errors import InputError
from graphrl.experiment import archive
from graphrl.experiment.checkpoints import POLICY_BRANCHES
from graphrl.experiment.folder import RunFolder
from graphrl.runtime.loop import Loop
from graphrl.state import State

_COPIES = {"init_from": "initial.npz", "keypoints": "keypoints.npz"}


def read_trained(name: str) -> State:
    """The weights under `main` of a run, a checkpoint or a kept copy. All but a checkpoint have their `settings`."""
    path = Path(name).expanduser()
    if path.is_file():
        state = archive.read(path, (*POLICY_BRANCHES, "settings"))
    else:
        folder = RunFolder.open(path)
        state = folder.checkpoints.policy(best=False) | {"settings": read_file(folder.config)}
    return state | {"model": {name: value for name, value in state["model"].items() if name.startswith("main/")}}


def keep_copies(settings: Settings, folder: RunFolder) -> Settings:
    """Copy the other runs' weights that the settings name into the new run, which then no longer needs those."""
    copies: dict[str, Any] = {key: str(folder.path / file) for key, file in _COPIES.items() if getattr(settings, key)}
    for key, copy in copies.items():
        archive.write(Path(copy), read_trained(getattr(settings, key)))
    return dataclasses.replace(settings, **copies)


def apply(loop: Loop) -> None:
    """Give a loop at step 0 the weights of `init_from`, and those that its encoders bring."""
    if loop.settings.init_from:
        _take_over(loop, read_trained(loop.settings.init_from))
    for scope, weights in loop.model.algorithm.nets.frozen_weights().items():
        wanted = {name.removeprefix(scope + "/"): value.shape for name, value in loop.model.read(scope).items()}
        for name, shape in wanted.items() if weights else ():
            if name not in weights or np.shape(weights[name]) != shape:
                raise InputError(f"The encoder's frozen_weights have no {name!r} of the shape {shape}. Add it.")
        if weights and wanted:
            loop.model.write({f"{scope}/{name}": weights[name] for name in wanted})


def _take_over(loop: Loop, state: State) -> None:
    """`main` and the normalizer's statistics. The targets are copied from it; Adam starts afresh."""
    theirs = {name: value.shape for name, value in state["model"].items()}
    ours = {name: value.shape for name, value in loop.model.read("main").items()}
    differing = [name for name in sorted(ours | theirs) if ours.get(name) != theirs.get(name)]
    if differing:
        lines = [f"  {name}: {theirs.get(name, 'absent')} there, {ours.get(name, 'absent')} here" for name in differing]
        more = [f"  and {len(lines) - 5} more"] if len(lines) > 5 else []
        raise InputError(
            "\n".join(["The weights of init_from do not fit this run's networks:", *lines[:5], *more])
            + "\nUse that run's algorithm, network and normalization settings, and an environment with the same spaces."
        )
    loop.model.write(state["model"])
    loop.model.copy_targets({})
    loop.normalizer.set_state(state["normalizer"])
