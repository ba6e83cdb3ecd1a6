"""Names for the arrays that Stable-Baselines saved as a bare list before its version 2.6.

They stand in the order in which the networks were built, and some lists hold the networks several times. A list
whose shapes allow two readings is refused.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from graphrl.importers.named_arrays import numbered
from graphrl.store.limits import UnreadableError

MAX_ARRAYS = 1000

Group = list[np.ndarray]  # A kernel and its bias, then perhaps a layer norm's offset and gain; or one other array.
_CNN = ("c1", "c2", "c3", "fc1")


def named(algorithm: str, arrays: list[Any], data: dict[str, Any]) -> dict[str, np.ndarray]:
    if not 0 < len(arrays) <= MAX_ARRAYS or not all(isinstance(array, np.ndarray) for array in arrays):
        _refuse()
    found: dict[str, np.ndarray] = {}
    if algorithm == "ddpg":
        scopes = [
            scope
            for scope, key in (("obs_rms", "normalize_observations"), ("ret_rms", "normalize_returns"))
            if data.get(key)
        ]
        names = [f"{scope}/{part}" for scope in scopes for part in ("runningsum", "runningsumsq", "count")]
        found = dict(zip(names, [array for array in arrays if array.dtype == np.float64], strict=False))
        arrays = arrays[: len(arrays) - len(found)]
    elif algorithm == "dqn":
        scalars = list(itertools.takewhile(lambda array: not array.ndim, arrays))
        found, arrays = {f"deepq/param_noise_{i}": array for i, array in enumerate(scalars)}, arrays[len(scalars) :]
    groups = _first_copy(list(_groups(arrays)))
    names = _NAMERS.get(algorithm, _on_policy)(groups, data.get("policy_kwargs") or {})
    if len(names) > len(groups):
        _refuse()
    for i, group in enumerate(_groups(arrays)):
        scope = names[i] if i < len(names) else f"copy/{i}"
        if i >= len(names) and _shapes(group) not in map(_shapes, groups[: len(names)]):
            _refuse()
        parent = scope.rpartition("/")[0]
        norm = f"{parent}/{numbered('LayerNorm', sum(name.startswith(parent + '/LayerNorm') for name in found) // 2)}"
        parts = [scope] if len(group) == 1 else [f"{scope}/w", f"{scope}/b", f"{norm}/beta", f"{norm}/gamma"]
        found |= dict(zip(parts, group, strict=False))
    return found


def _refuse() -> NoReturn:
    raise UnreadableError("its arrays have no names, and their shapes are not those of one MLP or Nature CNN")


def _groups(arrays: Sequence[np.ndarray]) -> Iterator[Group]:
    i = 0
    while i < len(arrays):
        first, size = arrays[i], 1
        if first.ndim == 4:
            size = 2
        elif first.ndim == 2:
            size += len(list(itertools.takewhile(lambda array: array.shape == first.shape[1:], arrays[i + 1 : i + 4])))  # noqa: B023
        yield list(arrays[i : i + size])
        i += size


def _shapes(group: Group) -> list[tuple[int, ...]]:
    return [array.shape for array in group]


def _first_copy(groups: list[Group]) -> list[Group]:
    shapes = list(map(_shapes, groups))
    periods = (n for n in range(1, len(shapes) + 1) if shapes == shapes[:n] * (len(shapes) // n))
    return groups[: next(periods, 0)]


def _cnn(groups: Sequence[Group], scope: str) -> list[str]:
    return [f"{scope}/{name}" for name in _CNN] if groups and groups[0][0].ndim == 4 else []


def _on_policy(groups: list[Group], options: dict[str, Any]) -> list[str]:
    """Shared layers, then the policy's and the value's in turns, and then the output layers."""
    continuous = len(groups) > 3 and len(groups[-2]) == 1
    outputs = ["model/vf", "model/pi", *["model/pi/logstd"] * continuous, "model/q"]
    if cnn := _cnn(groups, "model"):
        return cnn + outputs
    count, readings = len(groups) - len(outputs), []
    if not 0 <= count <= 30 or any(group[0].ndim != 2 for group in groups):
        _refuse()
    for shared, policy in itertools.product(range(count + 1), repeat=2):
        if (value := count - shared - policy) >= 0:
            own = [[f"model/{name}_fc{i}" for i in range(n)] for name, n in (("pi", policy), ("vf", value))]
            trunk = [f"model/shared_fc{i}" for i in range(shared)]
            names = [*trunk, *filter(None, itertools.chain(*itertools.zip_longest(*own))), *outputs]
            shapes = {name: group[0].shape for name, group in zip(names, groups, strict=True)}
            chains = [
                [shapes[name] for name in (*trunk, *layers, end)]
                for layers, end in zip(own, outputs[1::-1], strict=True)
            ]
            if all(
                chain[0][0] == groups[0][0].shape[0] and all(a[1] == b[0] for a, b in itertools.pairwise(chain))
                for chain in chains
            ):
                readings.append(((shared, policy, value), names))
    if len(readings) > 1:
        readings = [reading for reading in readings if reading[0] == _depths(options)]
    return readings[0][1] if len(readings) == 1 else _refuse()


def _depths(options: dict[str, Any]) -> tuple[int, int, int]:
    """The numbers of shared layers, the policy's and the value's that the options ask for."""
    layers = options.get("layers") or [64, 64]
    arch = options.get("net_arch") or [{"pi": layers, "vf": layers}]
    own = arch[-1] if isinstance(arch[-1], dict) else {}
    return len(arch) - bool(own), len(own.get("pi", ())), len(own.get("vf", ()))


def _dqn(groups: list[Group], options: dict[str, Any]) -> list[str]:
    cnn, dueling = _cnn(groups, "deepq/model/action_value"), groups[-1][0].shape[-1:] == (1,)
    count = len(groups) - len(cnn)
    actions = 1 if cnn else count // 2 if dueling else count
    streams = (("action", actions), ("state", count - actions))
    return cnn + [f"deepq/model/{name}_value/{numbered('fully_connected', i)}" for name, n in streams for i in range(n)]


def _mlp(scope: str, depth: int, *outputs: str) -> list[str]:
    return [f"{scope}/{name}" for name in (*map("fc{}".format, range(depth)), *outputs)]


def _sac(groups: list[Group], options: dict[str, Any]) -> list[str]:
    """The policy, three critics, perhaps the temperature, and the target."""
    learned = ["model/log_ent_coef"] * any(len(group) == 1 for group in groups)
    depth, rest = divmod(len(groups) - len(learned) - 6, 5)
    if rest or depth < 0:
        _refuse()
    critics = [name for critic in ("vf", "qf1", "qf2") for name in _mlp(f"model/values_fn/{critic}", depth, critic)]
    return _mlp("model/pi", depth, "dense", "dense_1") + critics + learned


def _ddpg(groups: list[Group], options: dict[str, Any]) -> list[str]:
    """The critic begins with the actor's first shape, and then reads the action too."""
    shapes = [group[0].shape for group in groups]
    for start in range(2, len(shapes) - 1):
        if shapes[start] == shapes[0] and shapes[start + 1][:1] == (shapes[0][-1] + shapes[start - 1][-1],):
            return _mlp("model/pi", start - 1, "pi") + _mlp("model/qf", start - 1, "qf_output")
    _refuse()


_NAMERS = {"dqn": _dqn, "sac": _sac, "ddpg": _ddpg}
