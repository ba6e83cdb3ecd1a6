"""From a foreign agent and its environment's spaces to graphrl's variables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrl.algorithms.registry import POLICY_ONLY
from graphrl.core.specs import ActionSpec, Arrays, ObsPart, Specs, image_layout
from graphrl.core.state import State
from graphrl.data.moments import Moments
from graphrl.graph.observations import normalizer_scope
from graphrl.graph.variables import safe_name
from graphrl.importers import spaces
from graphrl.importers.agent import Cnns, ForeignAgent, Network, Statistics
from graphrl.importers.named_arrays import Layer
from graphrl.store.limits import UnreadableError

CNN_FEATURES = 512
_CONVOLUTIONS = ((8, 32, 4), (4, 64, 2), (3, 64, 1))  # The Nature CNN's windows, filters and strides.


class Fitted(NamedTuple):
    settings: dict[str, Any]
    variables: Arrays
    normalizer: State


class _Input(NamedTuple):
    """A part of the observation, and how the foreign networks read it."""

    part: ObsPart
    key: str
    is_read: bool
    is_transposed: bool  # The environment has its channels last, and the networks first.
    divisor: float


def fit(agent: ForeignAgent, specs: Specs) -> Fitted:
    if agent.action_space:
        spaces.check_actions(agent.action_space, specs.action)
    inputs = _inputs(agent, specs.obs)
    if (
        agent.algorithm == "ddpg"
        and "obs_clip" in agent.settings
        and any(one.part.kind == "image" and one.divisor == 1 for one in inputs)
    ):
        raise UnreadableError("it clips raw pixels to its observation_range, which graphrl does not do")
    _fit_actions(agent, specs.action)
    cnns = next(iter(agent.cnns.values()))
    encoders = {one.part.key: "nature_cnn" if one.key in cnns else "flat" for one in inputs}
    settings = agent.settings | (
        {"encoders": encoders} if specs.obs[0].path else {"encoder": encoders[specs.obs[0].key]}
    )
    if not any(one.part.kind == "image" for one in inputs):
        settings = dict(agent.settings)
    variables = dict(agent.arrays)
    for scope, layer in agent.layers.items():
        actions = specs.action.size if scope.startswith("main/critic/q") and "critic_action_from" not in settings else 0
        kernel = (
            _first_kernel(layer.kernel, inputs, cnns, agent, actions) if scope in agent.first_layers else layer.kernel
        )
        variables |= {f"{scope}/kernel": kernel, f"{scope}/bias": layer.bias}
        if layer.norm:
            norm = scope.replace("/hidden_", "/norm_")
            variables |= {f"{norm}/gain": layer.norm[0], f"{norm}/offset": layer.norm[1]}
    for scope, own in agent.cnns.items():
        for one in (one for one in inputs if one.key in own):
            for name, layer in _cnn(own[one.key], one, agent.channels_first).items():
                prefix = f"{scope}/{safe_name(f'encoder/{one.part.name}')}/{name}"
                variables |= {f"{prefix}/kernel": layer.kernel, f"{prefix}/bias": layer.bias}
    statistics = _statistics(agent, inputs)
    settings["normalize_obs"] = bool(statistics)
    if settings["algo"] != POLICY_ONLY:
        settings["normalize_reward"] = agent.return_statistics is not None
        statistics |= {"return": agent.return_statistics} if agent.return_statistics else {}
    moments = {}
    for name, (mean, std, count) in statistics.items():
        variables |= {f"{normalizer_scope(name)}/mean": mean, f"{normalizer_scope(name)}/std": std}
        moments[name] = Moments.of(mean, std, count).get_state()
    variables = {name: np.array(value, np.float32) for name, value in variables.items()}
    if not all(np.isfinite(value).all() for value in variables.values()):
        raise UnreadableError("it holds NaN or infinity")
    return Fitted(settings, variables, {"moments": moments})


def _inputs(agent: ForeignAgent, parts: Sequence[ObsPart]) -> list[_Input]:
    saved, keys = agent.observation_space, [part.key if part.path else "" for part in parts]
    here = spaces.Space("Dict", parts=dict(zip(keys, map(spaces.of_part, parts), strict=True)))
    made_for = f"the observations {saved}" if saved else "observations of one array"
    mismatch = UnreadableError(f"it was made for {made_for}, and the environment has {here.parts.get('', here)}")
    read = agent.keys or [""]
    if not set(read) <= set(keys) or (set(keys) - set(read) and (saved is None or saved.parts or "" in read)):
        raise mismatch
    inputs = []
    for part, key in zip(parts, keys, strict=True):
        theirs = None if saved is None or (key and not saved.parts) else saved.parts.get(key, saved)
        ours, is_image = here.parts[key], part.kind == "image" if theirs is None else theirs.is_image
        shape = part.shape
        if is_image and len(shape) == 3 and agent.channels_first != (image_layout(shape) == "CHW"):
            shape = (shape[2], *shape[:2]) if agent.channels_first else (*shape[1:], shape[0])
        as_it_is = (
            theirs is not None and theirs.shape == part.shape and not any(key in cnns for cnns in agent.cnns.values())
        )
        shape = part.shape if as_it_is and not agent.channels_first else shape
        if theirs and (theirs.kind, theirs.shape, theirs.sizes) != (ours.kind, shape, ours.sizes):
            raise mismatch
        inputs.append(
            _Input(part, key, key in read, shape != part.shape, 255 if is_image and agent.scales_pixels else 1)
        )
    return inputs


def _first_kernel(
    kernel: np.ndarray, inputs: list[_Input], cnns: Cnns, agent: ForeignAgent, actions: int
) -> np.ndarray:
    """Its rows in the order of graphrl's features. The last `actions` rows stay where they are."""

    def width(one: _Input) -> int:
        return cnns[one.key][-1].size if one.key in cnns else sum(one.part.sizes) or math.prod(one.part.shape)

    order = [next(one for one in inputs if one.key == key) for key in agent.keys or [""]]
    if kernel.ndim != 2 or len(kernel) != sum(map(width, order)) + actions:
        found = len(kernel) - actions
        raise UnreadableError(f"its network reads {found} numbers, and the environment gives {sum(map(width, order))}")
    *pieces, rest = np.split(kernel, np.cumsum(list(map(width, order))))
    theirs, blocks = {one.key: piece for one, piece in zip(order, pieces, strict=True)}, []
    for one in inputs:
        block = theirs[one.key] if one.is_read else np.zeros((width(one), kernel.shape[1]))
        if one.key in cnns:
            block = np.pad(block, [(0, max(CNN_FEATURES - len(block), 0)), (0, 0)])
        elif one.part.kind in ("image", "real"):
            block = block[_feature_order(one, agent.channels_first)] * (
                (255 if one.part.kind == "image" else 1) / one.divisor
            )
        blocks.append(block)
    return np.concatenate([*blocks, rest])


def _feature_order(one: _Input, channels_first: bool) -> np.ndarray:
    """For each feature of graphrl's flat encoder, its place among the foreign network's."""
    ours = theirs = np.arange(math.prod(one.part.shape)).reshape(one.part.shape)
    if one.is_transposed:
        theirs = theirs.transpose((2, 0, 1) if channels_first else (1, 2, 0))
    if one.part.kind == "image":
        layout = str(image_layout(one.part.shape))
        ours = ours.transpose([layout.index(axis) for axis in "HWSC" if axis in layout])
    return np.argsort(theirs.ravel())[ours.ravel()]


def _cnn(layers: list[Layer], one: _Input, channels_first: bool) -> dict[str, Layer]:
    """One with fewer features gets idle units, whose weights are 0."""
    layout = image_layout(one.part.shape)
    if one.part.kind != "image" or layout not in ("HWC", "CHW"):
        raise UnreadableError(f"it has a CNN, and {one.part.name} is no image of three axes and uint8 from 0 to 255")
    height, width, channels = (one.part.shape[layout.index(axis)] for axis in "HWC")
    *convolutions, dense = layers
    wanted = []
    for window, filters, stride in _CONVOLUTIONS:
        wanted.append((window, window, channels, filters))
        height, width, channels = (height - window) // stride + 1, (width - window) // stride + 1, filters
    if [layer.kernel.shape for layer in convolutions] != wanted or len(dense.kernel) != height * width * channels:
        raise UnreadableError(f"its CNN is not the Nature CNN on images of the shape {one.part.shape}")
    if (idle := CNN_FEATURES - dense.size) < 0:
        raise UnreadableError(f"its CNN has {dense.size} features, and graphrl's has {CNN_FEATURES}")
    kernel = dense.kernel
    if channels_first:
        kernel = kernel.reshape(channels, height, width, -1).transpose(1, 2, 0, 3).reshape(kernel.shape)
    convolutions[0] = convolutions[0]._replace(kernel=convolutions[0].kernel * (255 / one.divisor))
    named = {f"conv_{i}": layer for i, layer in enumerate(convolutions)}
    return named | {"dense": Layer(np.pad(kernel, [(0, 0), (0, idle)]), np.pad(dense.bias, (0, idle)))}


def _fit_actions(agent: ForeignAgent, action: ActionSpec) -> None:
    s, low, high = agent.settings, *action.bounds
    scope = {"dqn": "main/q", "sac": "main/actor", "td3": "main/actor", "ddpg": "main/actor"}.get(
        s["algo"], "main/policy"
    )
    kernel, bias, _ = agent.layers[f"{scope}/output"]
    continuous = (
        scope == "main/actor"
        or "main/policy/log_std" in agent.arrays
        or s.get("output", "argmax") not in ("argmax", "softmax")
    )
    count = len(bias) // (2 if s["algo"] == "sac" or s.get("output") == "tanh_gaussian" else 1)
    wanted = action.size if action.kind in ("Box", "MultiBinary") else sum(action.choices)
    if (continuous, count) != (action.kind == "Box", wanted) or (s["algo"] == "dqn" and action.kind != "Discrete"):
        kind = "continuous" if continuous else "discrete"
        raise UnreadableError(f"it has {count} {kind} actions, and the environment has {wanted} in a {action.kind}")
    if action.kind == "MultiBinary":  # It has one logit for each entry, and graphrl one for each of the two choices.
        kernel, bias = (np.stack([np.zeros_like(x), x], -1).reshape(*x.shape[:-1], -1) for x in (kernel, bias))
        agent.layers[f"{scope}/output"] = Layer(kernel, bias)
    if agent.reach is not None and not np.allclose([-low, high], agent.reach):
        _keep_only_the_actor(agent)
    if s.get("output", "").startswith("tanh"):
        middle, reach = (
            ((high + low) / 2, (high - low) / 2) if agent.reach is None else (0 * low, 0 * low + agent.reach)
        )
        agent.arrays |= {"main/policy/middle": middle, "main/policy/reach": reach}


def _keep_only_the_actor(agent: ForeignAgent) -> None:
    """graphrl's actors stretch their actions over the bounds, and this one does not."""
    s = agent.settings
    output = "tanh_gaussian" if s["algo"] == "sac" and s["log_std_bound"] == "clip" else "tanh"
    layers = [layer for scope, layer in sorted(agent.layers.items()) if scope.startswith("main/actor/")]
    if s["algo"] == "sac" and output == "tanh":
        layers[-1] = Layer(np.split(layers[-1].kernel, 2, axis=1)[0], np.split(layers[-1].bias, 2)[0])
    kept: dict[str, Any] = {key: s[key] for key in ("activation", "gamma") if key in s}
    for part in (s, agent.layers, agent.first_layers, agent.cnns, agent.arrays):
        part.clear()
    s |= kept
    agent.policy_only(Network(layers, {}), output)
    agent.left_behind.append("the critics, because its actions are not stretched over the environment's bounds")


def _statistics(agent: ForeignAgent, inputs: list[_Input]) -> dict[str, Statistics]:
    """By part. One normalizer may have served all of a Dict's parts joined, or each frame of a stack."""
    if not agent.statistics:
        return {}
    given, by_key = dict(agent.statistics), {one.key: one.part for one in inputs}
    if "" in given and agent.keys:
        mean, std, count = given.pop("")
        ends = np.cumsum([math.prod(by_key[key].shape) for key in agent.keys])[:-1]
        pieces = zip(agent.keys, np.split(mean, ends), np.split(std, ends), strict=True)
        given = {key: Statistics(mean, std, count) for key, mean, std in pieces}
    found = {}
    for one in inputs:
        part, own = one.part, given.get(one.key)
        if (own is None) != (part.kind != "real") and one.is_read:
            raise UnreadableError(
                f"it normalizes other parts of the observation than graphrl does, such as {part.name}"
            )
        if part.kind == "real":
            mean, std, count = own or Statistics(np.zeros(part.shape), np.ones(part.shape), 0)
            if mean.shape != part.shape or std.shape != part.shape or not (std > 0).all():
                raise UnreadableError(f"its normalizer has the shape {mean.shape}, and {part.name} {part.shape}")
            found[part.name] = Statistics(mean, std, count)
    return found
