"""Adapting an imported agent's weights to the environment's spaces and to graphrl's variables."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrl.algorithms.registry import POLICY_ONLY
from graphrl.core.specs import ActionSpec, Arrays, ObsPart, Specs, image_layout, safe_name
from graphrl.core.state import State
from graphrl.data.moments import Moments
from graphrl.graph import sde
from graphrl.graph.encoders import NATURE_CONVOLUTIONS
from graphrl.graph.observations import normalizer_scope
from graphrl.importers import spaces
from graphrl.importers.agent import Cnns, ForeignAgent, Network, Statistics
from graphrl.importers.named_arrays import Layer
from graphrl.store.limits import UnreadableError

CNN_FEATURES = 512
MIN_SDE_STD = 1e-10  # For a feature that the imported network does not have.
_POLICY_SCOPES = {"dqn": "main/q", "sac": "main/actor", "td3": "main/actor", "ddpg": "main/actor"}


class AdaptedWeights(NamedTuple):
    """An imported agent as graphrl stores it."""

    settings: dict[str, Any]
    variables: Arrays
    normalizer: State


class _Input(NamedTuple):
    """A part of the observation, and how the imported networks read it."""

    part: ObsPart
    key: str
    is_read: bool
    is_transposed: bool  # The environment and the networks disagree on whether channels come first or last.
    divisor: Any  # The networks read (raw - offset) / divisor. For a CNN, each may have a value for each channel.
    offset: Any = 0


def adapt(agent: ForeignAgent, specs: Specs) -> AdaptedWeights:
    """Convert the agent for an environment with these specs, or raise `UnreadableError`. It modifies `agent`."""
    if agent.action_space:
        spaces.check_actions(agent.action_space, specs.action)
    inputs = _match_inputs(agent, [part for part in specs.obs if part.is_observed])
    images = [input_ for input_ in inputs if input_.part.kind == "image"]
    if (
        agent.algorithm == "ddpg"
        and "obs_clip" in agent.settings
        and any(np.all(image.divisor == 1) for image in images)
    ):
        raise UnreadableError("it clips raw pixels to its observation_range, which graphrl does not do")
    _adapt_actions(agent, specs.action)

    settings, cnns = dict(agent.settings), next(iter(agent.cnns.values()))
    if images or cnns:
        encoders = {input_.part.key: "nature_cnn" if input_.key in cnns else "flat" for input_ in inputs}
        settings |= {"encoders": encoders} if specs.obs[0].path else {"encoder": encoders[specs.obs[0].key]}
    variables = _network_variables(agent, inputs, cnns, specs.action)

    statistics = _obs_statistics(agent, inputs)
    settings["normalize_obs"] = bool(statistics)
    real_parts = [input_.part for input_ in inputs if input_.part.kind == "real"]
    if 0 < len(statistics) < len(real_parts):
        settings["normalize_obs_keys"] = [part.key for part in real_parts if part.name in statistics]
    if settings["algo"] != POLICY_ONLY:
        settings["normalize_reward"] = agent.return_statistics is not None
        if agent.return_statistics:
            statistics["return"], settings["normalize_reward_gamma"] = agent.return_statistics, agent.return_gamma
    moments = {}
    for name, (mean, std, count) in statistics.items():
        variables |= {f"{normalizer_scope(name)}/mean": mean, f"{normalizer_scope(name)}/std": std}
        moments[name] = Moments.from_mean_std(mean, std, count).get_state()
    variables = {name: np.array(value, np.float32) for name, value in variables.items()}
    if not all(np.isfinite(value).all() for value in variables.values()):
        raise UnreadableError("it holds NaN or infinity")
    return AdaptedWeights(settings, variables, {"moments": moments})


def _network_variables(agent: ForeignAgent, inputs: list[_Input], cnns: Cnns, action: ActionSpec) -> Arrays:
    """Return the networks' weights by graphrl's variable names."""
    variables = dict(agent.arrays)
    for scope, (kernel, bias, norm) in agent.layers.items():
        if scope in agent.first_layers:
            reads_action = scope.startswith("main/critic/q") and "critic_action_from" not in agent.settings
            kernel = _reorder_first_kernel(kernel, inputs, cnns, agent, action.size if reads_action else 0)
            if scope.endswith("/output") and (name := scope.removesuffix("output") + sde.LOG_STD) in variables:
                std = _reorder_first_kernel(np.exp(variables[name]), inputs, cnns, agent, 0)  # It reads the same rows.
                variables[name] = np.log(np.maximum(std, MIN_SDE_STD))
        variables |= {f"{scope}/kernel": kernel, f"{scope}/bias": bias}
        if norm:
            norm_scope = scope.replace("/hidden_", "/norm_")
            variables |= {f"{norm_scope}/gain": norm[0], f"{norm_scope}/offset": norm[1]}
    for (scope, scope_cnns), input_ in itertools.product(agent.cnns.items(), inputs):
        if input_.key in scope_cnns:
            for name, layer in _adapt_cnn(scope_cnns[input_.key], input_, agent.channels_first).items():
                prefix = f"{scope}/{safe_name(f'encoder/{input_.part.name}')}/{name}"
                variables |= {f"{prefix}/kernel": layer.kernel, f"{prefix}/bias": layer.bias}
    return variables


def _match_inputs(agent: ForeignAgent, parts: Sequence[ObsPart]) -> list[_Input]:
    """Match the environment's observation parts to the space that the file records, or raise if they differ."""
    saved, keys = agent.observation_space, [part.key if part.path else "" for part in parts]
    env_space = spaces.Space("Dict", parts=dict(zip(keys, map(spaces.from_obs_part, parts), strict=True)))
    made_for = f"the observations {saved}" if saved else "observations of one array"
    offered = env_space.parts.get("", env_space)
    mismatch = UnreadableError(f"it was made for {made_for}, and the environment has {offered}")
    read_keys = agent.keys or [""]
    # Only a HER agent may ignore parts: its saved space is the concatenation of the parts that it reads.
    may_ignore_parts = saved is not None and not saved.parts and "" not in read_keys
    if set(read_keys) - set(keys) or (set(keys) - set(read_keys) and not may_ignore_parts):
        raise mismatch
    inputs = []
    for part, key in zip(parts, keys, strict=True):
        recorded = None if saved is None or (key and not saved.parts) else saved.parts.get(key, saved)
        has_cnn = any(key in cnns for cnns in agent.cnns.values())
        shape, actual = _shape_as_read(agent, part, recorded, has_cnn=has_cnn), env_space.parts[key]
        is_transposed = shape != part.shape
        if recorded and part.kind == "mask":  # The networks read it as numbers, in whichever space it was declared.
            actual, shape = recorded, recorded.shape if math.prod(recorded.shape) == part.shape[0] else shape
        if recorded and (recorded.kind, recorded.shape, recorded.sizes) != (actual.kind, shape, actual.sizes):
            raise mismatch
        is_image = (part.kind == "image" or has_cnn) if recorded is None else recorded.is_image
        scaling = (255 if is_image and agent.scales_pixels else 1), 0
        if recorded and has_cnn and agent.scales_by_bounds:
            scaling = _scaling_by_bounds(recorded)
        inputs.append(_Input(part, key, key in read_keys, is_transposed, *scaling))
    return inputs


def _shape_as_read(
    agent: ForeignAgent, part: ObsPart, recorded: spaces.Space | None, *, has_cnn: bool
) -> tuple[int, ...]:
    """Return the part's shape, with an image's channels moved to the other end if the networks read it that way."""
    shape = part.shape
    if len(shape) != 3:
        return shape
    if recorded:
        is_transposed = recorded.is_image and recorded.shape != shape
    else:
        is_transposed = has_cnn and agent.channels_first != (image_layout(shape) == "CHW")
    return shape if not is_transposed else (shape[2], *shape[:2]) if agent.channels_first else (*shape[1:], shape[0])


def _scaling_by_bounds(box: spaces.Space) -> tuple[Any, Any]:
    """Return each channel's divisor and offset, with which Stable-Baselines 2 maps a bounded image to [0, 1]."""
    low, high = (bound.reshape(-1, box.shape[-1]).astype(float) for bound in (box.low, box.high))
    if not np.isfinite([low, high]).all() or (low == high).all():
        return 1, 0
    if (low != low[0]).any() or (high != high[0]).any():
        raise UnreadableError("its CNN scales each pixel by other bounds, which graphrl does not do")
    return high[0] - low[0], low[0]


def _reorder_first_kernel(
    kernel: np.ndarray, inputs: list[_Input], cnns: Cnns, agent: ForeignAgent, action_rows: int
) -> np.ndarray:
    """Put the rows of a first layer's kernel in the order of graphrl's features. The action's rows stay last."""
    widths = {
        key: cnns[key][-1].size if key in cnns else sum(part.sizes) or math.prod(part.shape) for part, key, *_ in inputs
    }
    read_keys = agent.keys or [""]
    ends = np.cumsum([widths[key] for key in read_keys])
    if kernel.ndim != 2 or len(kernel) != ends[-1] + action_rows:
        raise UnreadableError(
            f"its network reads {len(kernel) - action_rows} numbers, and the environment gives {ends[-1]}"
        )
    *pieces, action_block = np.split(kernel, ends)
    rows_by_key, blocks = dict(zip(read_keys, pieces, strict=True)), []
    for input_ in inputs:
        block = rows_by_key[input_.key] if input_.is_read else np.zeros((widths[input_.key], kernel.shape[1]))
        if input_.key in cnns:
            block = np.pad(block, [(0, max(CNN_FEATURES - len(block), 0)), (0, 0)])
        elif input_.part.kind in ("image", "real"):
            graphrl_divisor = 255 if input_.part.kind == "image" else 1
            block = block[_feature_order(input_, agent.channels_first)] * (graphrl_divisor / input_.divisor)
        blocks.append(block)
    return np.concatenate([*blocks, action_block])


def _feature_order(input_: _Input, channels_first: bool) -> np.ndarray:
    """Return, for each feature of graphrl's flat encoder, its index among the imported network's inputs."""
    ours = theirs = np.arange(math.prod(input_.part.shape)).reshape(input_.part.shape)
    if input_.is_transposed:
        theirs = theirs.transpose((2, 0, 1) if channels_first else (1, 2, 0))
    if input_.part.kind == "image":
        layout = str(image_layout(input_.part.shape))
        ours = ours.transpose([layout.index(axis) for axis in "HWSC" if axis in layout])
    return np.argsort(theirs.ravel())[ours.ravel()]


def _adapt_cnn(layers: list[Layer], input_: _Input, channels_first: bool) -> dict[str, Layer]:
    """Convert a Nature CNN to graphrl's layers. One with fewer than 512 features is padded with zero weights."""
    part, layout = input_.part, image_layout(input_.part.shape)
    if part.kind not in ("image", "real") or len(part.shape) != 3:
        raise UnreadableError(f"it has a CNN, and {part.name} is not a Box with three axes")
    if layout != ("CHW" if channels_first != input_.is_transposed else "HWC"):
        raise UnreadableError(
            f"its CNN takes the longer end of the shape {part.shape} for the channels, and graphrl's takes the shorter"
        )
    height, width, channels = (part.shape[str(layout).index(axis)] for axis in "HWC")
    *convolutions, dense = layers
    expected = []
    for filters, (size, _), stride in NATURE_CONVOLUTIONS:
        expected.append((size, size, channels, filters))
        height, width, channels = (height - size) // stride + 1, (width - size) // stride + 1, filters
    if [layer.kernel.shape for layer in convolutions] != expected or len(dense.kernel) != height * width * channels:
        raise UnreadableError(f"its CNN is not the Nature CNN on images of the shape {part.shape}")
    if (padding := CNN_FEATURES - dense.size) < 0:
        raise UnreadableError(f"its CNN has {dense.size} features, and graphrl's has {CNN_FEATURES}")
    kernel = dense.kernel
    if channels_first:
        kernel = kernel.reshape(channels, height, width, -1).transpose(1, 2, 0, 3).reshape(kernel.shape)
    # The convolution has no padding, so the scaling of its input can move into its weights.
    first = convolutions[0].kernel / np.reshape(input_.divisor, (-1, 1))
    bias = convolutions[0].bias - (first * np.reshape(input_.offset, (-1, 1))).sum(axis=(0, 1, 2))
    convolutions[0] = Layer(first * (255 if part.kind == "image" else 1), bias)
    named = {f"conv_{i}": layer for i, layer in enumerate(convolutions)}
    return named | {"dense": Layer(np.pad(kernel, [(0, 0), (0, padding)]), np.pad(dense.bias, (0, padding)))}


def _adapt_actions(agent: ForeignAgent, action: ActionSpec) -> None:
    """Check the policy's output layer against the action space, and convert it to graphrl's conventions."""
    algo, output, (low, high) = agent.settings["algo"], agent.settings.get("output"), action.bounds
    scope = _POLICY_SCOPES.get(algo, "main/policy")
    kernel, bias, _ = agent.layers[f"{scope}/output"]
    uses_sde = agent.settings.get("use_sde")
    has_log_std = uses_sde or "main/policy/log_std" in agent.arrays
    continuous = scope == "main/actor" or has_log_std or output not in (None, "argmax", "softmax")
    count = len(bias) // (2 if (algo == "sac" and not uses_sde) or output == "tanh_gaussian" else 1)
    expected = action.size if action.kind in ("Box", "MultiBinary") else sum(action.choices)
    if (continuous, count) != (action.kind == "Box", expected) or (algo == "dqn" and action.kind != "Discrete"):
        kind = "continuous" if continuous else "discrete"
        raise UnreadableError(f"it has {count} {kind} actions, and the environment has {expected} in a {action.kind}")
    if action.kind == "MultiBinary":  # The libraries have one logit per entry, and graphrl has two.
        kernel, bias = (np.stack([np.zeros_like(x), x], -1).reshape(*x.shape[:-1], -1) for x in (kernel, bias))
        agent.layers[f"{scope}/output"] = Layer(kernel, bias)
    if agent.action_scale is not None and not np.allclose([-low, high], agent.action_scale):
        _keep_only_the_actor(agent)
    if agent.settings.get("output", "").startswith("tanh"):
        if agent.action_scale is None:
            middle, scale = (high + low) / 2, (high - low) / 2
        else:
            middle, scale = 0 * low, np.full_like(low, agent.action_scale)
        agent.arrays |= {"main/policy/middle": middle, "main/policy/reach": scale}


def _keep_only_the_actor(agent: ForeignAgent) -> None:
    """Turn the agent into a bare policy, because graphrl's actors scale actions to the bounds and this one does not."""
    settings = agent.settings
    output = "tanh_gaussian" if settings["algo"] == "sac" and settings["log_std_bound"] == "clip" else "tanh"
    hidden = [agent.layers[f"main/actor/hidden_{i}"] for i in range(len(settings["hidden_sizes"]))]
    layers = [*hidden, agent.layers["main/actor/output"]]
    if settings["algo"] == "sac" and output == "tanh":  # Keep the mean, which is the first half of the outputs.
        layers[-1] = Layer(np.split(layers[-1].kernel, 2, axis=1)[0], np.split(layers[-1].bias, 2)[0])
    agent.settings = {key: settings[key] for key in ("activation", "gamma") if key in settings}
    agent.layers, agent.first_layers, agent.cnns, agent.arrays = {}, [], {}, {}
    agent.set_policy_only(Network(layers, {}), output)
    agent.left_behind.append("the critics, because its actions are not scaled to the environment's bounds")


def _obs_statistics(agent: ForeignAgent, inputs: list[_Input]) -> dict[str, Statistics]:
    """Return the normalizer's statistics by part name. One normalizer over a concatenated Dict is split up."""
    if not agent.statistics:
        return {}
    saved, parts = agent.statistics, {input_.key: input_.part for input_ in inputs}
    if "" in saved and agent.keys:
        mean, std, count = saved[""]
        ends = np.cumsum([math.prod(parts[key].shape) for key in agent.keys])[:-1]
        pieces = zip(agent.keys, np.split(mean, ends), np.split(std, ends), strict=True)
        saved = {key: Statistics(mean, std, count) for key, mean, std in pieces}
    if others := saved.keys() - parts.keys():
        raise UnreadableError(
            f"its normalizer is for other observations, which have {str(others.pop())[:80] or 'no keys'}"
        )
    result = {}
    for part, key, *_ in inputs:
        if key in saved:
            if part.kind != "real":
                raise UnreadableError(f"it normalizes {part.name}, and graphrl normalizes no pixels or categories")
            mean, std, count = saved[key]
            if mean.shape != part.shape or std.shape != part.shape or not (std > 0).all():
                raise UnreadableError(f"its normalizer has the shape {mean.shape}, and {part.name} {part.shape}")
            result[part.name] = Statistics(mean, std, count)
    return result
