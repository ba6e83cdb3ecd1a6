"""Inferring names for the arrays that Stable-Baselines saved as a bare list before version 2.6.

The arrays are in the order in which the networks were built, and some lists hold the networks several times. A list
whose shapes are ambiguous is rejected.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from graphrl.importers.named_arrays import NATURE_CNN_LAYERS, numbered
from graphrl.store.limits import UnreadableError

MAX_ARRAYS, MAX_HIDDEN_LAYERS = 1000, 30
RUNNING_SUMS = ("runningsum", "runningsumsq", "count")  # The variables of DDPG's normalizers.

Group = list[np.ndarray]  # A kernel and its bias, perhaps with a layer norm's offset and gain; or one other array.


def infer_names(algorithm: str, arrays: list[Any], data: dict[str, Any]) -> dict[str, np.ndarray]:
    """Return the arrays under the names that later versions save. Repeated networks are named `copy/...`."""
    if not 0 < len(arrays) <= MAX_ARRAYS or not all(isinstance(array, np.ndarray) for array in arrays):
        _reject()
    named: dict[str, np.ndarray] = {}
    if algorithm == "ddpg":  # Its normalizers come last, and are the only float64 arrays.
        scopes = {"normalize_observations": "obs_rms", "normalize_returns": "ret_rms"}
        names = [f"{scope}/{part}" for key, scope in scopes.items() if data.get(key) for part in RUNNING_SUMS]
        named = dict(zip(names, [array for array in arrays if array.dtype == np.float64], strict=False))
        arrays = arrays[: len(arrays) - len(named)]
    elif algorithm == "dqn":  # The scalars of its exploration come first.
        scalars = list(itertools.takewhile(lambda array: not array.ndim, arrays))
        named, arrays = {f"deepq/param_noise_{i}": array for i, array in enumerate(scalars)}, arrays[len(scalars) :]
    groups = _first_copy(list(_groups(arrays)))
    namer = {"dqn": _dqn_names, "sac": _sac_names, "ddpg": _ddpg_names}.get(algorithm)
    names = namer(groups) if namer else _on_policy_names(groups, data.get("policy_kwargs") or {})
    if len(names) > len(groups):
        _reject()
    for i, group in enumerate(_groups(arrays)):
        scope = names[i] if i < len(names) else f"copy/{i}"
        if i >= len(names) and _shapes(group) not in map(_shapes, groups[: len(names)]):
            _reject()
        parent = scope.rpartition("/")[0]
        earlier_norms = sum(name.startswith(f"{parent}/LayerNorm") for name in named) // 2
        norm = f"{parent}/{numbered('LayerNorm', earlier_norms)}"
        parts = [scope] if len(group) == 1 else [f"{scope}/w", f"{scope}/b", f"{norm}/beta", f"{norm}/gamma"]
        named |= dict(zip(parts, group, strict=False))
    return named


def _reject() -> NoReturn:
    raise UnreadableError("its arrays have no names, and their shapes do not identify one MLP or Nature CNN")


def _groups(arrays: Sequence[np.ndarray]) -> Iterator[Group]:
    """Split the list into layers. A dense kernel takes up to three following vectors of its output size."""
    start = 0
    while start < len(arrays):
        first = arrays[start]
        end = start + (2 if first.ndim == 4 else 1)
        while first.ndim == 2 and end < min(start + 4, len(arrays)) and arrays[end].shape == first.shape[1:]:
            end += 1
        yield list(arrays[start:end])
        start = end


def _shapes(group: Group) -> list[tuple[int, ...]]:
    return [array.shape for array in group]


def _first_copy(groups: list[Group]) -> list[Group]:
    """Return the shortest prefix whose shapes, repeated, make up the whole list."""
    shapes = list(map(_shapes, groups))
    periods = (n for n in range(1, len(shapes) + 1) if shapes == shapes[:n] * (len(shapes) // n))
    return groups[: next(periods, 0)]


def _cnn_names(groups: Sequence[Group], scope: str) -> list[str]:
    return [f"{scope}/{name}" for name in NATURE_CNN_LAYERS] if groups and groups[0][0].ndim == 4 else []


def _on_policy_names(groups: list[Group], policy_kwargs: dict[str, Any]) -> list[str]:
    """Name the shared layers, then the policy's and the value's layers alternately, and then the output layers.

    Every split of the hidden layers is tried. If the shapes allow several, `policy_kwargs` decides.
    """
    log_std = ["model/pi/logstd"] if len(groups) > 3 and len(groups[-2]) == 1 else []
    outputs = ["model/vf", "model/pi", *log_std, "model/q"]
    if cnn := _cnn_names(groups, "model"):
        return cnn + outputs
    count = len(groups) - len(outputs)
    if not 0 <= count <= MAX_HIDDEN_LAYERS or any(group[0].ndim != 2 for group in groups):
        _reject()
    input_size, candidates = len(groups[0][0]), {}
    for shared_depth in range(count + 1):
        for policy_depth in range(count - shared_depth + 1):
            depths = shared_depth, policy_depth, count - shared_depth - policy_depth
            shared, policy, value = (
                [f"model/{name}_fc{i}" for i in range(depth)]
                for name, depth in zip(("shared", "pi", "vf"), depths, strict=True)
            )
            alternating = [name for pair in itertools.zip_longest(policy, value) for name in pair if name]
            names = [*shared, *alternating, *outputs]
            shapes = {name: group[0].shape for name, group in zip(names, groups, strict=True)}
            networks = [*shared, *policy, "model/pi"], [*shared, *value, "model/vf"]
            if all(_is_chain(input_size, [shapes[name] for name in network]) for network in networks):
                candidates[depths] = names
    if len(candidates) == 1:
        return next(iter(candidates.values()))
    return candidates.get(_declared_depths(policy_kwargs)) or _reject()


def _is_chain(input_size: int, shapes: list[tuple[int, ...]]) -> bool:
    """Return whether each kernel reads the output of the one before it."""
    return shapes[0][0] == input_size and all(a[1] == b[0] for a, b in itertools.pairwise(shapes))


def _declared_depths(policy_kwargs: dict[str, Any]) -> tuple[int, int, int]:
    """Return the numbers of shared, policy and value layers that `policy_kwargs` asks for."""
    layers = policy_kwargs.get("layers") or [64, 64]
    arch = policy_kwargs.get("net_arch") or [{"pi": layers, "vf": layers}]
    separate = arch[-1] if isinstance(arch[-1], dict) else {}
    return len(arch) - bool(separate), len(separate.get("pi", ())), len(separate.get("vf", ()))


def _dqn_names(groups: list[Group]) -> list[str]:
    """Name the CNN if there is one, the advantage stream, and the value stream of a dueling network."""
    cnn, dueling = _cnn_names(groups, "deepq/model/action_value"), groups[-1][0].shape[-1:] == (1,)
    count = len(groups) - len(cnn)
    advantage_depth = 1 if cnn else count // 2 if dueling else count
    streams = (("action", advantage_depth), ("state", count - advantage_depth))
    return cnn + [f"deepq/model/{name}_value/{numbered('fully_connected', i)}" for name, n in streams for i in range(n)]


def _mlp_names(scope: str, depth: int, *outputs: str) -> list[str]:
    return [f"{scope}/fc{i}" for i in range(depth)] + [f"{scope}/{name}" for name in outputs]


def _sac_names(groups: list[Group]) -> list[str]:
    """Name the policy, three critics and a learned temperature. The target network follows them."""
    temperature = ["model/log_ent_coef"] if any(len(group) == 1 for group in groups) else []
    depth, rest = divmod(len(groups) - len(temperature) - 6, 5)  # Five networks, with six output layers among them.
    if rest or depth < 0:
        _reject()
    critics = [name for key in ("vf", "qf1", "qf2") for name in _mlp_names(f"model/values_fn/{key}", depth, key)]
    return _mlp_names("model/pi", depth, "dense", "dense_1") + critics + temperature


def _ddpg_names(groups: list[Group]) -> list[str]:
    """Name the actor and the critic. The critic starts with the actor's first shape, and then also reads the action."""
    shapes = [group[0].shape for group in groups]
    for start in range(2, len(shapes) - 1):
        if shapes[start] == shapes[0] and shapes[start + 1][:1] == (shapes[0][-1] + shapes[start - 1][-1],):
            return _mlp_names("model/pi", start - 1, "pi") + _mlp_names("model/qf", start - 1, "qf_output")
    _reject()
