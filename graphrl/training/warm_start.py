"""Starting a new run with weights that were trained elsewhere."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.config import named_files
from graphrl.config.fields import Flag
from graphrl.config.init_map import InitMap
from graphrl.config.settings import Settings
from graphrl.core.errors import InputError
from graphrl.core.specs import Arrays
from graphrl.core.state import State
from graphrl.data.moments import Moments
from graphrl.graph.observations import normalizer_scope
from graphrl.loops.base import Loop
from graphrl.store import archive
from graphrl.store.folder import RunFolder, weights_copy
from graphrl.store.pretrained import read_pretrained
from graphrl.training import map_suggestion, weight_placement
from graphrl.training.weight_placement import MisfitError, Shapes

ASSUMED_COUNT = 100_000  # The sample count for a normalizer of which only the mean and deviation were stored.
STANDARDIZED_OUTPUT = "main/policy/output"  # In a run that has the moments of its actions.


def copy_weights_into_run(settings: Settings, folder: RunFolder) -> Settings:
    """Copy the weights that the settings name into the run's folder, and return settings that name the copies."""
    copies: dict[str, Any] = {}
    for key, name in named_files.with_flag(settings.plain(), Flag.WEIGHTS).items():
        copies[key] = str(folder.path / weights_copy(key))
        init_map = InitMap(settings.init_map) if key == "init_from" else None
        archive.write(Path(copies[key]), read_pretrained(name, init_map))
    return dataclasses.replace(settings, **copies)


def apply(loop: Loop) -> dict[str, Any]:
    """Load the weights of `init_from`, and the encoders' frozen weights, into a loop at step 0.

    Return the manifest's record of what was loaded, which is empty without `init_from`.
    """
    frozen = {}
    for scope, weights in loop.model.algorithm.frozen_weights().items():
        if not weights:
            continue
        for name, value in loop.model.read(scope).items():
            if (own := name.removeprefix(scope + "/")) not in weights or np.shape(weights[own]) != value.shape:
                raise InputError(f"The encoder's frozen_weights have no {own!r} of the shape {value.shape}. Add it.")
            frozen[name] = weights[own]
    record = _load_initial_weights(loop, frozen) if loop.model.settings.init_from else {}
    if frozen:
        loop.model.write(frozen)
    return record


def _load_initial_weights(loop: Loop, frozen: Collection[str]) -> dict[str, Any]:
    """Load variables of `main` and the normalizer, and copy `main` to the targets. The optimizers start afresh."""
    model, init_map = loop.model, InitMap(loop.model.settings.init_map)
    state = read_pretrained(str(model.settings.init_from), init_map)
    ours = {name: tuple(var.shape) for name, var in model.variables.items() if name.startswith("main/")}
    theirs = {name: value.shape for name, value in state["model"].items()} | state["unread"]
    try:
        sources = _load_mapped(loop, state, init_map, ours) if init_map else _load_all(loop, state)
    except MisfitError as error:
        raise InputError(map_suggestion.explain(str(error), theirs, ours, model.algorithm)) from None
    model.copy_targets({})
    sources = {name: sources[name] for name in ours if name in sources and name not in frozen}
    fresh = [name for name in ours if name not in sources and name not in frozen]
    used = {name for joined in sources.values() for name in joined.split(weight_placement.JOINED)}
    unused = [name for name in theirs if name not in used and not weight_placement.is_count(name, theirs)]
    return {
        "file": state.get("file"),
        "loaded": sources,
        "fresh": map_suggestion.scopes_of(fresh, ours),
        "left_behind": map_suggestion.scopes_of(unused, theirs),
    }


def _load_all(loop: Loop, state: State) -> dict[str, str]:
    """Load a file that has exactly the networks' variables. Return the file's name for each."""
    current = loop.model.read("main")
    weights = loop.model.algorithm.adapt_weights(state["model"], current)
    theirs, ours = ({name: value.shape for name, value in one.items()} for one in (weights, current))
    if differing := [name for name in sorted(ours | theirs) if ours.get(name) != theirs.get(name)]:
        if not ours.keys() & state["model"].keys():
            raise MisfitError("The variables of init_from have other names than this run's, so it needs an init_map.")
        name = map_suggestion.shown(first := differing[0])
        raise MisfitError(
            f"The weights of init_from do not fit this run's networks, such as {name}: {theirs.get(first, 'absent')} "
            f"there, {ours.get(first, 'absent')} here. Use that run's algorithm, network and normalization settings "
            "and an environment with the same spaces, or load a part with init_map."
        )
    loop.model.write(weights)
    sources = {name: name for name in weights if name in state["model"]}
    if "normalizer" in state:
        loop.normalizer.set_state(state["normalizer"])
    else:
        _load_moments(loop, state, sources)
    return sources


def _load_mapped(loop: Loop, state: State, init_map: InitMap, ours: Shapes) -> dict[str, str]:
    """Load the variables that `init_map` places. Return the file's name for each."""
    placed = weight_placement.place(init_map, state["model"], state["unread"], ours)
    adapted = loop.model.algorithm.adapt_weights(placed.values, loop.model.read("main"))
    weights = weight_placement.reshaped(placed._replace(values=placed.values | adapted), ours)
    if not weights:
        raise MisfitError("init_map places none of the file's variables.")
    weights |= _in_action_units(loop, state, weights, placed.sources)
    obs_shapes = [part.shape for part in loop.model.algorithm.specs.obs if part.kind == "real"]
    weight_placement.refuse_dropped_normalizer(init_map, state["model"], state["unread"], obs_shapes)
    # A layer that was saved without a bias computes what it did only if its new bias is zero.
    biases = [name.removesuffix("kernel") + "bias" for name in weights if name.endswith("/kernel")]
    loop.model.write({name: np.zeros(ours[name]) for name in biases if name in ours} | weights)
    _load_moments(loop, state, placed.sources)
    loop.model.write_normalizer(loop.normalizer)
    return placed.sources


def _in_action_units(loop: Loop, state: State, weights: Arrays, sources: dict[str, str]) -> Arrays:
    """Rescale an output layer that learned standardized actions, as `bc` does, for a policy that does not."""
    stored = state.get("normalizer", {}).get("moments", {}).get("action")
    outputs = [name for name in weights if sources[name].startswith(STANDARDIZED_OUTPUT + "/")]
    if not (stored and outputs) or "action" in loop.normalizer.moments:
        return {}
    if getattr(loop.model.algorithm, "unit_actions", False):
        raise InputError(
            f"The layer {STANDARDIZED_OUTPUT} of init_from gives unbounded actions, and {loop.model.settings.algo} "
            f"would pass them through a tanh. Leave it behind with {{{STANDARDIZED_OUTPUT}: null}}."
        )
    moments = Moments(stored["mean"].shape)
    moments.set_state(stored)
    return {name: weights[name] * moments.std + (moments.mean if name.endswith("/bias") else 0) for name in outputs}


def _load_moments(loop: Loop, state: State, sources: dict[str, str]) -> None:
    """Give the host's normalizers the loaded statistics, which they would otherwise overwrite at their first update."""
    stored = {normalizer_scope(name): one for name, one in state.get("normalizer", {}).get("moments", {}).items()}
    for name, moments in loop.normalizer.moments.items():
        names = [f"{normalizer_scope(name)}/{part}" for part in ("mean", "std")]
        scopes = {weight_placement.split(sources.get(part, ""))[0] for part in names}
        if len(scopes) == 1 and (source := scopes.pop()) in stored:
            moments.set_state(stored[source])
        elif any(part in sources for part in names):
            values = loop.model.read(*names)
            loop.normalizer.moments[name] = Moments.from_mean_std(values[names[0]], values[names[1]], ASSUMED_COUNT)
