"""Turning a finished rollout into the learner's items: log-probabilities, `rollout_outputs`, values and advantages."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from graphrl.algorithms.base import OnPolicyAlgorithm, item_length
from graphrl.config.training import RolloutSettings
from graphrl.core.errors import InputError, check_column_names
from graphrl.core.specs import NORMALIZED_LIMIT, Arrays, Column, Step, info_columns
from graphrl.data import value_heads
from graphrl.data.rollout import (
    Rollout,
    RolloutAdder,
    compute_values,
    final_values,
    make_items,
    rollout_columns,
    with_whole_images,
)
from graphrl.graph.observations import normalizer_scope
from graphrl.loops.collector import Collector
from graphrl.runtime.actor import Actor
from graphrl.runtime.batch_sources import SLOTS, RolloutSource
from graphrl.runtime.function import Function
from graphrl.runtime.learner import Learner
from graphrl.runtime.model import Model
from graphrl.user_code import references

RolloutModel = Model[OnPolicyAlgorithm[RolloutSettings]]

ROWS_PER_CALL = 4096  # Bounds the memory of a forward pass over a whole rollout.


def make_learner(model: RolloutModel, actor: Actor, adder: RolloutAdder) -> Learner:
    """Build the learner. Its columns have `next_obs`, `info` and `rollout_outputs` only if the objective reads them."""
    s, heads = model.algorithm.settings, model.algorithm.value_heads()
    optional = actor.specs.obs_columns("next_") | info_columns(s.info_keys) | actor.rollout_columns
    head_columns = {f"{name}_{column}": Column(()) for name in heads for column in value_heads.COLUMNS}
    check_column_names(
        "The policy has an extra", actor.extras | actor.rollout_columns, (*adder.computed, *head_columns)
    )
    check_column_names("The adder has a column", adder.computed, ("obs", "action", "state", "first", "weight"))
    check_column_names("The adder has a column", adder.computed, head_columns)
    for name, head in heads.items():
        rewards = {"reward": Column(())} | dict.fromkeys(s.info_keys, Column(())) | actor.rollout_columns
        if head.reward not in rewards or rewards[head.reward].shape:
            raise InputError(
                f"The value head {name!r} has no reward {head.reward!r}. Add that key to info_keys, or return a [B] "
                "tensor of that name from rollout_outputs."
            )
        if head.weight and "advantage" not in adder.computed:
            raise InputError(f"The value head {name!r} has a weight, but the adder computes no advantage. Remove it.")
    more = actor.extras | optional | head_columns
    columns = rollout_columns(actor.specs, adder, more, actor.state_size, item_length(model.algorithm))
    if model.algorithm.trains_on_sequences:
        columns |= actor.specs.obs_columns("last_")
    learner = Learner(model, columns, None, optional)  # No fixed batch size: the last minibatch may be smaller.
    if learner.user_code_checks and learner.columns_read & actor.extras.keys():
        learner.user_code_checks.check_policy_consistency(actor.greedy.fetches["action"], s.algo)
    return learner


def finish_rollout(
    rollout: Rollout, collector: Collector, adder: RolloutAdder, learner: Learner, source: RolloutSource | None
) -> Arrays:
    """Empty the rollout, and return its items, with the learner's columns. The images of `obs` are `SharedFrames`."""
    algorithm, actor, steps = collector.model.algorithm, collector.actor, rollout.take()
    assert isinstance(algorithm, OnPolicyAlgorithm)
    s = algorithm.settings
    collector.pending_moments.add(steps.obs, steps.reward, steps.done)
    if s.normalize_reward:
        steps.reward = _normalized(steps.reward, "return", collector)
    if collector.defers_extras and actor.evaluate_actions:
        steps.extras |= _for_each_step(actor.evaluate_actions, steps)
    if actor.rollout_outputs:
        steps.extras |= _for_each_step(actor.rollout_outputs, steps)

    def critic(inputs: Arrays) -> np.ndarray:
        """Return the value of each head, [B, 1 + H]."""
        rows = len(next(iter(inputs.values())))
        if not actor.value.fetches:
            return np.zeros((rows, 1), np.float32)
        if collector.model.on_gpu and SLOTS not in inputs:  # cuDNN plans anew for each size, which takes long.
            padded = np.arange(1 << (rows - 1).bit_length()) % rows
            inputs = {name: x[padded] for name, x in inputs.items()}
        values = _in_chunks(source.value if source and SLOTS in inputs else actor.value, inputs)
        return np.stack(list(values.values()), axis=1)[:rows]

    slots = source.put_obs(steps.obs) if source else None  # On a GPU, the critic reads the uploaded observations.
    values, next_values = compute_values(steps, critic, slots) if adder.needs_values else final_values(steps, critic)
    weighted_advantages = _add_head_columns(steps, values, next_values, critic, collector)
    is_built_in = references.is_built_in(type(adder))  # Those read no observations.
    computed = adder.compute(steps if is_built_in else with_whole_images(steps), values[..., 0], next_values[..., 0])
    if {name: np.shape(column) for name, column in computed.items()} != dict.fromkeys(adder.computed, steps.done.shape):
        raise InputError(f"The adder must compute {', '.join(adder.computed)} and no more, each of the shape [T, N].")
    if weighted_advantages:
        computed["advantage"] = sum(weighted_advantages, computed["advantage"])
    columns = steps.extras | {"next_" + name: obs for name, obs in steps.next_obs.items()}
    columns |= {name: np.asarray(column, np.float32) for name, column in computed.items()}
    length = item_length(algorithm)
    items = make_items(steps, {name: np.asarray(columns[name]) for name in learner.columns if name in columns}, length)
    if algorithm.trains_on_sequences:
        for name, obs in steps.next_obs.items():
            last = obs[s.sequence_length - 1 :: length].swapaxes(0, 1)
            items["last_" + name] = np.asarray(last).reshape(-1, *obs.shape[2:])
    return items


def _add_head_columns(
    steps: Step,
    values: np.ndarray,
    next_values: np.ndarray,
    critic: Callable[[Arrays], np.ndarray],
    collector: Collector,
) -> list[np.ndarray]:
    """Add the further value heads' columns to the steps' extras, and return their weighted advantages."""
    algorithm = collector.model.algorithm
    assert isinstance(algorithm, OnPolicyAlgorithm)
    s, weighted = algorithm.settings, []
    outputs = {name: steps.extras[name] for name in collector.actor.rollout_columns}
    rewards = {"reward": steps.reward} | steps.info | outputs
    for i, (name, head) in enumerate(algorithm.value_heads().items(), 1):
        value, next_value, done = values[..., i], next_values[..., i], steps.done
        if not head.episodic:  # Each step leads to the next row, even if that begins another episode.
            following = collector.next_inputs()
            last = next_value[-1] if following is None else critic(following)[:, i]
            next_value, done = np.vstack([value[1:], last]), np.zeros_like(done)
        reward, gamma = rewards[head.reward], s.gamma if head.gamma is None else head.gamma
        if head.normalize:
            collector.pending_moments.add_head_rewards(name, reward, done, gamma)
            reward = _normalized(reward, value_heads.return_name(name), collector)
        columns = value_heads.head_columns(reward, value, next_value, done, gamma, s.gae_lambda)
        steps.extras |= {f"{name}_{column}": array for column, array in columns.items()}
        if head.weight:
            weighted.append(head.weight * columns["advantage"])
    return weighted


def _normalized(reward: np.ndarray, moments: str, collector: Collector) -> np.ndarray:
    (std,) = collector.model.read(f"{normalizer_scope(moments)}/std").values()
    return np.clip(reward / float(std), -NORMALIZED_LIMIT, NORMALIZED_LIMIT)


def _for_each_step(function: Function, steps: Step) -> Arrays:
    """Call a function of a batch on a rollout's steps, and return its outputs as [T, N, ...]."""
    columns = steps.obs | {"next_" + name: obs for name, obs in steps.next_obs.items()} | steps.extras
    columns |= {"action": steps.action, "reward": steps.reward.astype(np.float32)}
    outputs = _in_chunks(
        function, {name: columns[name].reshape(-1, *columns[name].shape[2:]) for name in function.feeds}
    )
    return {name: x.reshape(*steps.done.shape, *x.shape[1:]) for name, x in outputs.items()}


def _in_chunks(function: Callable[[Arrays], Arrays], inputs: Arrays) -> Arrays:
    starts = range(0, len(next(iter(inputs.values()))), ROWS_PER_CALL)
    chunks = [function({name: np.asarray(x[i : i + ROWS_PER_CALL]) for name, x in inputs.items()}) for i in starts]
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
