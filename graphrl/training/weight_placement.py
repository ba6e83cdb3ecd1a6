"""Placing a file's variables in a run's networks, as `init_map` says."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from graphrl.config.init_map import NORMALIZER, InitMap, is_within
from graphrl.core.errors import InputError, suggestion
from graphrl.core.specs import Arrays
from graphrl.data.moments import VARIANCE_EPSILON

Shape = tuple[int, ...]
Shapes = Mapping[str, Shape]

JOINED = " + "  # Between the names of variables that fill one place together.
RUNNING_SUMS = ("runningsum", "runningsumsq", "count")  # The variables of OpenAI Baselines' RunningMeanStd.
MIN_RUNNING_VARIANCE = 1e-2  # The same class's.

# The names that TF1 code gives to a layer's variables, and what graphrl's layers may call them.
_SYNONYMS = {
    **dict.fromkeys(("kernel", "w", "weight", "weights"), ("kernel",)),
    **dict.fromkeys(("bias", "b", "biases"), ("bias",)),
    **dict.fromkeys(("gain", "gamma"), ("gain",)),
    **dict.fromkeys(("offset", "beta"), ("offset",)),
    **dict.fromkeys(("mean", "moving_mean", "running_mean", "runningsum"), ("mean",)),
    **dict.fromkeys(("variance", "var", "moving_variance", "running_var"), ("variance", "std")),
    **dict.fromkeys(("std", "runningsumsq"), ("std",)),
    **dict.fromkeys(("log_std", "logstd"), ("log_std",)),
}


class MisfitError(InputError):
    """The file's variables do not fit the networks. The caller adds a table of both."""


class Placed(NamedTuple):
    """The values of the network's variables, and the file's name for each."""

    values: Arrays
    sources: dict[str, str]


def split(name: str) -> tuple[str, str]:
    """Return a variable's scope and its own name."""
    scope, _, leaf = name.rpartition("/")
    return scope, leaf


def fits(theirs: Shape, ours: Shape) -> bool:
    """Return whether two shapes differ at most in axes of size 1, as a bias of (1, 32, 1, 1) does from (32,)."""
    return [size for size in theirs if size != 1] == [size for size in ours if size != 1]


def is_count(name: str, theirs: Shapes) -> bool:
    """Return whether this is the sample count beside a normalizer's statistics, which has no variable here."""
    return split(name)[1] == "count" and theirs[name] == ()


def counterpart(leaf: str, shape: Shape, layer: Shapes) -> str | None:
    """Return the variable of `layer` that has this name or a synonym, or for an unknown name, alone has its shape."""
    if leaf in layer:
        return leaf
    if leaf.lower() in _SYNONYMS:
        return next((name for name in _SYNONYMS[leaf.lower()] if name in layer), None)
    return _only_fit(shape, layer)


def _only_fit(shape: Shape, layer: Shapes) -> str | None:
    found = [name for name in layer if layer[name] == shape] or [name for name in layer if fits(shape, layer[name])]
    return found[0] if len(found) == 1 else None


def by_layer(shapes: Shapes) -> dict[str, dict[str, Shape]]:
    layers: dict[str, dict[str, Shape]] = {}
    for name, shape in shapes.items():
        scope, leaf = split(name)
        layers.setdefault(scope, {})[leaf] = shape
    return layers


def place(init_map: InitMap, weights: Arrays, unread: Shapes, ours: Shapes) -> Placed:
    """Give each of `weights` its names in the networks, or raise. The caller checks the shapes, with `reshaped`."""
    theirs, layers = {name: value.shape for name, value in weights.items()}, by_layer(ours)
    _check_names(init_map, {**theirs, **unread}, ours)
    names_at: dict[str, list[str]] = {}
    keys, order = {name: init_map.key_of(name) or "" for name in weights}, list(init_map.places)
    for name, key in sorted(keys.items(), key=lambda item: order.index(item[1])):
        for target in init_map.places[key]:
            scope, leaf = split(f"{target}/{name.removeprefix(key).lstrip('/')}" if name != key else target)
            if name == key and target not in ours:  # A variable is placed in a layer.
                scope, leaf = target, split(name)[1]
            if is_count(name, theirs) and leaf not in layers.get(scope, {}):
                continue
            if not (found := counterpart(leaf, theirs[name], layers.get(scope, {}))):
                raise MisfitError(
                    f"init_map has no place for {name} {theirs[name]} in {scope}. Give it an entry of its own, or "
                    f"leave it behind with {{{name}: null}}."
                )
            names_at.setdefault(f"{scope}/{found}", []).append(name)
    values = {here: _joined(names, here, weights, ours[here]) for here, names in names_at.items()}
    return Placed(values, {here: JOINED.join(names) for here, names in names_at.items()})


def _joined(names: list[str], here: str, weights: Arrays, shape: Shape) -> np.ndarray:
    """Return the value for `here`. Several layers whose outputs add up to its own are put side by side."""
    if len(names) == 1:
        return _converted(names[0], here, weights)
    parts = [np.atleast_1d(weights[name]) for name in names]
    if {part.shape[:-1] for part in parts} != {shape[:-1]} or (sum(part.shape[-1] for part in parts),) != shape[-1:]:
        raise MisfitError(f"init_map places both {names[0]} and {names[1]} at {here}. Keep one.")
    return np.concatenate(parts, axis=-1)


def _check_names(init_map: InitMap, theirs: Shapes, ours: Shapes) -> None:
    for key, places in init_map.places.items():
        if places and not any(is_within(name, key) for name in theirs):
            hint = suggestion(key, [*theirs, *by_layer(theirs)])
            raise MisfitError(f"init_map names {key}, but the file has no such scope or variable.{hint}")
        for target in places:
            if not any(is_within(name, target) for name in ours):
                hint = suggestion(target, [*ours, *by_layer(ours)])
                raise MisfitError(f"init_map names {target}, but the networks have no such scope or variable.{hint}")


def _converted(name: str, here: str, weights: Arrays) -> np.ndarray:
    """Return the value for `here`. A normalizer's mean and deviation may come from a variance or from running sums."""
    (scope, leaf), value = split(name), weights[name]
    if here.endswith("/lstm/recurrent/kernel") and not name.endswith("/recurrent/kernel"):
        raise InputError(
            f"init_map places {name} in an LSTM, but libraries order and offset the gates differently. Leave the LSTM "
            "out, or convert its weights as docs/porting.md describes."
        )
    if not is_within(here, split(NORMALIZER)[0]):
        return value
    if leaf in RUNNING_SUMS[:2]:
        names = [f"{scope}/{part}".lstrip("/") for part in RUNNING_SUMS]
        if not weights.keys() >= set(names) or not (weights[names[2]] > 0).all():
            raise InputError(f"init_map places {name} without the other running sums. Name their scope, {scope}.")
        total, squares, count = (weights[part] for part in names)
        variance = np.maximum(squares / count - np.square(total / count), MIN_RUNNING_VARIANCE)
        return total / count if leaf == RUNNING_SUMS[0] else np.sqrt(variance)
    if split(here)[1] == "std" and (value < 0).any():
        raise InputError(f"init_map places {name} at {here}, but it has negative values. Check the map.")
    return np.sqrt(value + VARIANCE_EPSILON) if split(here)[1] == "std" and "var" in leaf.lower() else value


def reshaped(placed: Placed, ours: Shapes) -> Arrays:
    """Return the placed values in the networks' shapes, or raise if one does not fit."""
    for here, name in placed.sources.items():
        if not fits(shape := placed.values[here].shape, ours[here]):
            cure = "Change the map, or the settings that size the networks, such as hidden_sizes."
            if shape[::-1] == ours[here]:
                cure = "If the file has the outputs first, as PyTorch does, transpose all of its kernels."
            raise MisfitError(f"init_map places {name} {shape} at {here} {ours[here]}, whose shape differs. {cure}")
    return {here: placed.values[here].reshape(ours[here]) for here in placed.sources}


def refuse_dropped_normalizer(init_map: InitMap, weights: Arrays, unread: Shapes, obs_shapes: list[Shape]) -> None:
    """Raise if the file has an observation's mean that the map does not mention: its networks need their inputs so."""

    def is_mean(name: str, shape: Shape, obs_shape: Shape) -> bool:
        leaf = split(name)[1].lower()
        return bool(shape) and fits(shape, obs_shape) and (leaf.endswith("mean") or leaf == RUNNING_SUMS[0])

    for obs_shape in obs_shapes:
        means = [name for name, shape in unread.items() if is_mean(name, shape, obs_shape)]
        is_placed = any(is_mean(name, value.shape, obs_shape) for name, value in weights.items())
        if means and not is_placed and all(init_map.key_of(name) is None for name in means):
            key = split(means[0])[0] or means[0]
            raise MisfitError(
                f"{means[0]} looks like the mean of an observation normalizer, without which the weights would get "
                f"other inputs than they were trained on. Add {{{key}: {NORMALIZER}}} to init_map, or leave it behind "
                f"with {{{key}: null}}."
            )
