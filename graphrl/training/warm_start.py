"""Starting a new run with weights that were trained elsewhere."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.config import named_files
from graphrl.config.fields import Flag
from graphrl.config.settings import Settings
from graphrl.core.errors import InputError
from graphrl.core.state import State
from graphrl.data.moments import Moments
from graphrl.graph.observations import normalizer_scope
from graphrl.loops.base import Loop
from graphrl.store import archive
from graphrl.store.folder import RunFolder, weights_copy
from graphrl.store.pretrained import read_trained

ASSUMED_COUNT = 100_000  # Of the steps behind a normalizer of which only the mean and deviation are known.


def keep_copies(settings: Settings, folder: RunFolder) -> Settings:
    """Copy the other runs' weights that the settings name into the new run, which then no longer needs those."""
    copies: dict[str, Any] = {}
    for key, name in named_files.given(settings.plain(), Flag.WEIGHTS).items():
        copies[key] = str(folder.path / weights_copy(key))
        archive.write(Path(copies[key]), read_trained(name))
    return dataclasses.replace(settings, **copies)


def apply(loop: Loop) -> None:
    """Give a loop at step 0 the weights of `init_from`, and those that its encoders bring."""
    if loop.model.settings.init_from:
        _take_over(loop, read_trained(loop.model.settings.init_from))
    for scope, weights in loop.model.algorithm.frozen_weights().items():
        wanted = {name.removeprefix(scope + "/"): value.shape for name, value in loop.model.read(scope).items()}
        for name, shape in wanted.items() if weights else ():
            if name not in weights or np.shape(weights[name]) != shape:
                raise InputError(f"The encoder's frozen_weights have no {name!r} of the shape {shape}. Add it.")
        if weights and wanted:
            loop.model.write({f"{scope}/{name}": weights[name] for name in wanted})


def _take_over(loop: Loop, state: State) -> None:
    """Copy `main` and the normalizer's statistics. The targets are set to them, and the optimizers start afresh."""
    weights = loop.model.algorithm.adapt_weights(state["model"], first := loop.model.read("main"))
    theirs, ours = ({name: value.shape for name, value in one.items()} for one in (weights, first))
    differing = [name for name in sorted(ours | theirs) if ours.get(name) != theirs.get(name)]
    if differing:
        lines = [f"  {name}: {theirs.get(name, 'absent')} there, {ours.get(name, 'absent')} here" for name in differing]
        more = [f"  and {len(lines) - 5} more"] if len(lines) > 5 else []
        raise InputError(
            "\n".join(["The weights of init_from do not fit this run's networks:", *lines[:5], *more])
            + "\nUse that run's algorithm, network and normalization settings, and an environment with the same spaces."
        )
    loop.model.write(weights)
    loop.model.copy_targets({})
    if "normalizer" in state:
        loop.normalizer.set_state(state["normalizer"])
        return
    for name in loop.normalizer.moments:
        mean, std = (weights[f"{normalizer_scope(name)}/{part}"] for part in ("mean", "std"))
        loop.normalizer.moments[name] = Moments.of(mean, std, ASSUMED_COUNT)
