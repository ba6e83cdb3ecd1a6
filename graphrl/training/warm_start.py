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
from graphrl.store.pretrained import read_pretrained

ASSUMED_COUNT = 100_000  # The sample count for a normalizer of which only the mean and deviation were stored.


def copy_weights_into_run(settings: Settings, folder: RunFolder) -> Settings:
    """Copy the weights that the settings name into the run's folder, and return settings that name the copies."""
    copies: dict[str, Any] = {}
    for key, name in named_files.with_flag(settings.plain(), Flag.WEIGHTS).items():
        copies[key] = str(folder.path / weights_copy(key))
        archive.write(Path(copies[key]), read_pretrained(name))
    return dataclasses.replace(settings, **copies)


def apply(loop: Loop) -> None:
    """Load the weights of `init_from`, and the encoders' frozen weights, into a loop at step 0."""
    if loop.model.settings.init_from:
        _load_initial_weights(loop, read_pretrained(loop.model.settings.init_from))
    for scope, weights in loop.model.algorithm.frozen_weights().items():
        if not weights:
            continue
        shapes = {name.removeprefix(scope + "/"): value.shape for name, value in loop.model.read(scope).items()}
        for name, shape in shapes.items():
            if name not in weights or np.shape(weights[name]) != shape:
                raise InputError(f"The encoder's frozen_weights have no {name!r} of the shape {shape}. Add it.")
        if shapes:
            loop.model.write({f"{scope}/{name}": weights[name] for name in shapes})


def _load_initial_weights(loop: Loop, state: State) -> None:
    """Load `main` and the normalizer's statistics, and copy `main` to the targets. The optimizers start afresh."""
    current = loop.model.read("main")
    weights = loop.model.algorithm.adapt_weights(state["model"], current)
    theirs, ours = ({name: value.shape for name, value in one.items()} for one in (weights, current))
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
        loop.normalizer.moments[name] = Moments.from_mean_std(mean, std, ASSUMED_COUNT)
