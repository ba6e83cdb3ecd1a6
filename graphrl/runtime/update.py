"""The graph of one update, for any algorithm.

A plain graph orders no read against a write, so control dependencies fix this order:
read the weights, compute every gradient, clip, apply, move the targets, count.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from graphrl import seeding
from graphrl.algorithms.base import Batch, Objective
from graphrl.backend import tf
from graphrl.errors import InputError
from graphrl.graph import observations, variables
from graphrl.graph.adam import Adam
from graphrl.graph.context import ForwardPass
from graphrl.runtime.model import Model
from graphrl.specs import NORMALIZED_LIMIT

Tensors = dict[str, "tf.Tensor"]
Gradients = dict[str, list["tf.Tensor"]]  # By loss, in the order of its optimizer's variables.


@dataclass
class Backward:
    """All that an update learns from a batch before it changes anything."""

    gradients: Gradients
    stats: Tensors
    priority: tf.Tensor | None
    moving: list[tuple[tf.Variable, tf.Tensor]]  # New values of statistics that are not trained.


class UpdateRule:
    """Makes all variables once. After that its methods can be built anywhere, also inside an XLA loop.

    `fed` holds the learning rates and the algorithm's other scheduled values; `losses` names those that take part.
    """

    def __init__(self, model: Model, example: Tensors) -> None:
        self._model, self._algorithm, self._settings = model, model.algorithm, model.settings
        self._counter = tf.get_variable(
            "updates", initializer=tf.constant(0, tf.int64), trainable=False, use_resource=True
        )
        objective, _ = self.forward(example, {name: tf.constant(0.0) for name in self._algorithm.scheduled})
        self._periods = {name: loss.every for name, loss in objective.losses.items()}
        self._targets = variables.target_pairs()
        self.optimizers = {}
        for name, loss in objective.losses.items():
            trained = variables.under(*loss.scopes, trainable=True)
            if not trained or loss.value.shape.rank != 1:
                raise InputError(
                    f"The loss {name!r} has the shape {loss.value.shape} and trains {len(trained)} variables. "
                    f"Give it one value for each sample, and build its networks under {' or '.join(loss.scopes)}."
                )
            self.optimizers[name] = Adam(name, trained, self._settings.adam_epsilon)
        self.stat_names = [f"{name}_loss" for name in self.optimizers] + list(objective.stats)
        if objective.priority is not None:
            self.stat_names.append("priority")
        if self._settings.max_grad_norm:
            self.stat_names += [stat for stat, _ in self._clip_groups(list(self.optimizers))]

    def forward(self, columns: Tensors, fed: Tensors) -> tuple[Objective, ForwardPass]:
        seed = seeding.graph_seed(self._settings.seed, "updates")
        with self._model.forward_pass(tf.stack([tf.constant(seed, tf.int64), self._counter])).active() as forward:
            batch = {**columns, **{name: fed[name] for name in self._algorithm.scheduled}}
            for prefix in ("", "next_"):
                if prefix + self._model.specs.obs[0].name in columns:
                    batch[prefix + "obs"] = self._model.prepare_obs(columns, prefix)
            if getattr(self._settings, "normalize_reward", False):
                _, std = observations.normalizer_variables("return", [])
                if "reward" in batch:
                    limit = NORMALIZED_LIMIT * self._settings.n_step  # It is a sum of that many.
                    batch["reward"] = tf.clip_by_value(batch["reward"] / std, -limit, limit)
            objective = self._algorithm.objective(Batch(**batch))
        self._algorithm.nets.refuse_unused()
        return objective, forward

    def backward(self, columns: Tensors, fed: Tensors, losses: Sequence[str]) -> Backward:
        objective, forward = self.forward(columns, fed)
        stats = {name: tf.reduce_mean(value) for name, value in objective.stats.items()}
        if objective.priority is not None:
            stats["priority"] = tf.reduce_mean(objective.priority)
        gradients = {}
        for name in losses:
            value, trained = objective.losses[name].value, self.optimizers[name].variables
            stats[f"{name}_loss"] = mean = tf.reduce_mean(value * columns["weight"] if "weight" in columns else value)
            # Summing in pairs keeps the order fixed; AddN's depends on which of its inputs' buffers is free.
            found = tf.gradients(mean, trained, aggregation_method=tf.AggregationMethod.EXPERIMENTAL_TREE)
            gradients[name] = [
                tf.zeros(var.shape) if gradient is None else tf.convert_to_tensor(gradient)
                for gradient, var in zip(found, trained, strict=True)
            ]
        scopes = [scope for name in losses for scope in objective.losses[name].scopes]
        moving = [pair for name, pair in forward.updates.items() if variables.is_under(name, scopes)]
        return Backward(gradients, stats, objective.priority, moving)

    def step(self, backward: Callable[[Sequence[str]], Backward], fed: Tensors, losses: Sequence[str]) -> Tensors:
        """One whole update. Returns `stats`, as in `pack`, and `priority` if the batch gives one."""
        number = self._counter + 1
        outputs = self._branch(number, list(losses), [], lambda due: self._apply(backward(due), fed))
        with tf.control_dependencies(list(outputs.values())):
            moved = self._move_targets(number)
        with tf.control_dependencies([moved]):
            counted = self._counter.assign(number, read_value=False)
        with tf.control_dependencies([counted]):
            return {name: tf.identity(output) for name, output in outputs.items()}

    def pack(self, stats: Tensors) -> tf.Tensor:
        """[2, S]: the statistics in the order of `stat_names`, and a 1 for each that this update computed."""
        values = tf.stack([stats.get(name, 0.0) for name in self.stat_names])
        return tf.stack([values, tf.constant([float(name in stats) for name in self.stat_names])])

    def _branch(
        self, number: tf.Tensor, undecided: list[str], due: list[str], body: Callable[[list[str]], Tensors]
    ) -> Tensors:
        """Build `body` once for each set of losses that can be due, so that a delayed one costs nothing in between."""
        if not undecided:
            return body(due)
        period = self._periods[undecided[0]]
        these = [name for name in undecided if self._periods[name] == period]
        rest = [name for name in undecided if name not in these]
        if period == 1:
            return self._branch(number, rest, due + these, body)
        outputs: Tensors = tf.cond(
            tf.equal(number % period, 0),
            lambda: self._branch(number, rest, due + these, body),
            lambda: self._branch(number, rest, due, body),
        )
        return outputs

    def _apply(self, backward: Backward, fed: Tensors) -> Tensors:
        gradients = {name: self._decayed(name, found) for name, found in backward.gradients.items()}
        stats = dict(backward.stats)
        if limit := self._settings.max_grad_norm:
            for stat, group in self._clip_groups(list(gradients)):
                stats[stat] = norm = tf.linalg.global_norm([g for name in group for g in gradients[name]])
                factor = limit / tf.maximum(norm, limit)
                gradients |= {name: [g * factor for g in gradients[name]] for name in group}
        outputs = {"stats": self.pack(stats)}
        if backward.priority is not None:
            outputs["priority"] = backward.priority

        reads = [*outputs.values(), *tf.nest.flatten(gradients), *(value for _, value in backward.moving)]
        with tf.control_dependencies(reads):
            writes = self._take_steps(gradients, fed)
            writes += [var.assign(value, read_value=False) for var, value in backward.moving]
        with tf.control_dependencies(writes):
            return {name: tf.identity(output) for name, output in outputs.items()}

    def _take_steps(self, gradients: Gradients, fed: Tensors) -> list[tf.Operation]:
        """Optimizers that share a variable move it one after the other, in the order of the losses."""
        steps: list[tuple[set[str], tf.Operation]] = []
        for name, found in gradients.items():
            moved = {variables.name_of(var) for var in self.optimizers[name].variables}
            with tf.control_dependencies([step for earlier, step in steps if earlier & moved]):
                steps.append((moved, self.optimizers[name].apply(found, fed[f"{name}_learning_rate"])))
        return [step for _, step in steps]

    def _decayed(self, loss: str, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        decay = self._settings.for_loss(loss, "weight_decay")
        return [
            gradient + decay * var if decay and variables.name_of(var).endswith("/kernel") else gradient
            for gradient, var in zip(gradients, self.optimizers[loss].variables, strict=True)
        ]

    def _clip_groups(self, losses: list[str]) -> list[tuple[str, list[str]]]:
        if self._algorithm.clips_jointly:
            return [("grad_norm", losses)]
        return [(f"{name}_grad_norm", [name]) for name in losses]

    def _move_targets(self, number: tf.Tensor) -> tf.Tensor:
        def move() -> tf.Tensor:
            with tf.control_dependencies([variables.move_targets(self._targets, self._settings.tau)]):
                return tf.identity(number)

        if not self._targets:
            return tf.identity(number)
        period = self._algorithm.target_period
        return move() if period == 1 else tf.cond(tf.equal(number % period, 0), move, lambda: number)
