"""The graph of one update, for any algorithm.

A plain graph orders no read against a write, so control dependencies fix this order:
read the weights, compute every gradient, clip, apply, move the targets, count.
Where losses have stages, the first four are done for one stage after the other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from graphrl.config.fields import changed
from graphrl.config.settings import OnlineSettings
from graphrl.config.training import OffPolicySettings, ReplaySettings
from graphrl.core import seeding
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.specs import NORMALIZED_LIMIT
from graphrl.graph import observations, optimizers, variables
from graphrl.graph.context import ForwardPass, Shard
from graphrl.graph.objective import Loss, Objective, Tensors, Trainable
from graphrl.runtime.model import Model

Gradients = dict[str, list["tf.Tensor"]]  # By loss, in the order of its optimizer's variables.


@dataclass
class Backward:
    """All that an update learns from a batch before it changes anything."""

    gradients: Gradients
    stats: Tensors
    priority: tf.Tensor | None
    moving: list[tuple[tf.Variable, tf.Tensor]]  # New values of statistics that are not trained.


def gradients_of(value: tf.Tensor, trained: Sequence[tf.Variable]) -> list[tf.Tensor]:
    # Summing in pairs keeps the order fixed; AddN's depends on which of its inputs' buffers is free.
    found = tf.gradients(value, trained, aggregation_method=tf.AggregationMethod.EXPERIMENTAL_TREE)
    return [
        tf.zeros(var.shape) if gradient is None else tf.convert_to_tensor(gradient)
        for gradient, var in zip(found, trained, strict=True)
    ]


class UpdateRule:
    """Makes all variables once. After that its methods can be built anywhere, also inside an XLA loop.

    `scheduled` holds the placeholders of the learning rates and the algorithm's other scheduled values.
    `losses` names those that take part.
    """

    def __init__(self, model: Model[Trainable[Any]], example: Tensors) -> None:
        self._model, self._algorithm, self._settings = model, model.algorithm, model.settings
        self._off_policy = model.settings if isinstance(model.settings, OffPolicySettings) else None
        self._counter = tf.get_variable(
            "updates", initializer=tf.constant(0, tf.int64), trainable=False, use_resource=True
        )
        scheduled = {name: tf.constant(0.0) for name in self._algorithm.scheduled}
        objective, _ = self.forward(example, scheduled)
        self.review = None
        if model.interceptor:
            from graphrl.tf1_compat.objective_checks import Review

            on_workers = bool(self._settings.worker_count)
            self.review = Review(model.interceptor, lambda: self.forward(example, scheduled)[0], on_workers=on_workers)
        outputs = [objective.priority, *objective.stats.values(), *(loss.value for loss in objective.losses.values())]
        self.columns_read = {name for name, x in example.items() if x.consumers() or any(x is y for y in outputs)}
        self._losses, self._targets = objective.losses, variables.target_pairs()
        if self._targets and not self._off_policy:
            raise InputError(
                f"{self._settings.algo} builds networks under target/, but on-policy training has no target networks. "
                "Hand what the acting policy computed to the batch through Policy.extras."
            )
        constrained = [name for name, loss in self._losses.items() if loss.constraint is not None]
        if constrained[self._algorithm.learns_from == "rollouts" :] or len(constrained) == len(self._losses):
            raise InputError(
                "Only an OnPolicyAlgorithm may have a loss with a constraint, and only one, beside a loss without."
            )
        self.constrained = next(iter(constrained), None)
        self.trained = {name: self._trained_by(name, loss) for name, loss in self._losses.items()}
        free = {name: loss for name, loss in self._losses.items() if name != self.constrained}
        if all(loss.optimizer for loss in free.values()):
            for key in changed(self._settings, optimizers.SETTINGS):
                raise InputError(
                    f"{key} has no effect: {self._settings.algo} gives each loss its own optimizer. Leave it out."
                )
        self.optimizers = {
            name: (loss.optimizer or optimizers.from_settings(self._settings)).bound_to(name, self.trained[name])
            for name, loss in free.items()
        }
        self.stat_names = [f"{name}_loss" for name in self._losses] + list(objective.stats)
        if objective.priority is not None:
            self.stat_names.append("priority")
        if self._settings.max_grad_norm:
            self.stat_names += [stat for stat, _ in self._clip_groups(list(self.optimizers))]

    @staticmethod
    def _trained_by(name: str, loss: Loss) -> list[tf.Variable]:
        trained = variables.under(*loss.scopes, trainable=True)
        shape = loss.value.shape if loss.auxiliary is None else (loss.value + loss.auxiliary).shape
        if not trained or shape.rank != 1:
            raise InputError(
                f"The loss {name!r} has the shape {shape} and trains {len(trained)} variables. "
                f"Give it one value for each sample, and build its networks under {' or '.join(loss.scopes)}."
            )
        return trained

    def stages(self, losses: Sequence[str]) -> list[list[str]]:
        """These losses, grouped by their stages in rising order."""
        numbers = sorted({self._losses[name].stage for name in losses})
        return [[name for name in losses if self._losses[name].stage == number] for number in numbers]

    def forward(
        self, columns: Tensors, scheduled: Tensors, updates: tf.Tensor | None = None, shard: Shard | None = None
    ) -> tuple[Objective, ForwardPass]:
        """Noise follows from the count of `updates`. A worker applies none itself, so it is fed the learner's."""
        seed = tf.constant(seeding.graph_seed(self._settings.seed, "updates"), tf.int64)
        key = tf.stack([seed, self._counter if updates is None else updates])
        with self._model.forward_pass(key, shard=shard).active() as forward:
            columns = {**columns, **{name: scheduled[name] for name in self._algorithm.scheduled}}
            if isinstance(self._settings, OnlineSettings) and self._settings.normalize_reward:
                _, std = observations.normalizer_variables("return", [])
                if isinstance(self._settings, ReplaySettings) and "reward" in columns:
                    limit = NORMALIZED_LIMIT * self._settings.n_step  # An item's reward is a sum of that many.
                    columns["reward"] = tf.clip_by_value(columns["reward"] / std, -limit, limit)
            objective = self._algorithm.objective(self._algorithm.prepare_batch(columns))
        self._algorithm.refuse_unused_settings()
        return objective, forward

    def backward(
        self,
        columns: Tensors,
        scheduled: Tensors,
        losses: Sequence[str],
        updates: tf.Tensor | None = None,
        shard: Shard | None = None,
    ) -> Backward:
        objective, forward = self.forward(columns, scheduled, updates, shard)
        stats = {name: tf.reduce_mean(value) for name, value in objective.stats.items()}
        if objective.priority is not None:
            stats["priority"] = tf.reduce_mean(objective.priority)

        def weighted_mean(value: tf.Tensor) -> tf.Tensor:
            return tf.reduce_mean(value * columns["weight"] if "weight" in columns else value)

        gradients, penalties = {}, self.review.penalties() if self.review else {}
        for name in losses:
            loss = objective.losses[name]
            stats[f"{name}_loss"] = mean = weighted_mean(loss.value)
            if loss.auxiliary is not None:
                mean = weighted_mean(loss.value + loss.auxiliary)
            if name in penalties:
                stats[f"{name}_loss"], mean = stats[f"{name}_loss"] + penalties[name], mean + penalties[name]
            gradients[name] = gradients_of(mean, [variables.standing_for(var) for var in self.trained[name]])
        moving = [pair for name, pair in forward.updates.items() if self._mover(name) in losses]
        return Backward(gradients, stats, objective.priority, moving)

    def constraint(
        self, columns: Tensors, scheduled: Tensors, updates: tf.Tensor, shard: Shard
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The means of the constrained loss and of its constraint."""
        assert self.constrained
        loss = self.forward(columns, scheduled, updates, shard)[0].losses[self.constrained]
        mean = tf.reduce_mean(loss.value if loss.auxiliary is None else loss.value + loss.auxiliary)
        penalties = self.review.penalties() if self.review else {}
        return mean + penalties.get(self.constrained, 0.0), tf.reduce_mean(loss.constraint)

    def _mover(self, statistic: str) -> str | None:
        """The loss with whose update it changes: the one that trains its network, or else the first."""
        owners = [name for name, loss in self._losses.items() if variables.is_under(statistic, loss.scopes)]
        return None if statistic.startswith("target/") else [*owners, *self._losses][0]

    def step(self, backward: Callable[[Sequence[str]], Backward], scheduled: Tensors, losses: Sequence[str]) -> Tensors:
        """One whole update. Returns `stats`, as in `pack`, and `priority` if the batch gives one."""
        number = self._counter + 1
        targets_first = self._off_policy and self._off_policy.targets_first
        with tf.control_dependencies([self._move_targets(number)] if targets_first else []):
            outputs = self._branch(
                number, list(losses), [], lambda due: self._apply_in_stages(backward, due, scheduled)
            )
        with tf.control_dependencies(list(outputs.values())):
            moved = tf.identity(number) if targets_first else self._move_targets(number)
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
        period = self._losses[undecided[0]].every
        these = [name for name in undecided if self._losses[name].every == period]
        rest = [name for name in undecided if name not in these]
        if period == 1:
            return self._branch(number, rest, due + these, body)
        outputs: Tensors = tf.cond(
            tf.equal(number % period, 0),
            lambda: self._branch(number, rest, due + these, body),
            lambda: self._branch(number, rest, due, body),
        )
        return outputs

    def _apply_in_stages(
        self, backward: Callable[[Sequence[str]], Backward], due: list[str], scheduled: Tensors
    ) -> Tensors:
        """The algorithm's statistics and priorities are those of the first stage, from before any weight moved."""
        first, *later = self.stages(due) or [[]]
        outputs = self._apply(backward(first), scheduled)
        for losses in later:
            with tf.control_dependencies(list(outputs.values())):  # A new forward pass, with the same noise.
                found = backward(losses)
                stats = {f"{name}_loss": found.stats[f"{name}_loss"] for name in losses}
                outputs["stats"] += self._apply(Backward(found.gradients, stats, None, found.moving), scheduled)[
                    "stats"
                ]
        return outputs

    def _apply(self, backward: Backward, scheduled: Tensors) -> Tensors:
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
            writes = self._take_steps(gradients, scheduled)
            writes += [var.assign(value, read_value=False) for var, value in backward.moving]
        with tf.control_dependencies(writes):
            return {name: tf.identity(output) for name, output in outputs.items()}

    def _take_steps(self, gradients: Gradients, scheduled: Tensors) -> list[tf.Operation]:
        """Optimizers that share a variable move it one after the other, in the order of the losses."""
        steps: list[tuple[set[str], tf.Operation]] = []
        for name, found in gradients.items():
            moved = {variables.name_of(var) for var in self.optimizers[name].variables}
            with tf.control_dependencies([step for earlier, step in steps if earlier & moved]):
                steps.append((moved, self.optimizers[name].apply(found, scheduled[f"{name}_learning_rate"])))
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
        tau, period = self._off_policy.tau if self._off_policy else None, self._algorithm.target_period
        if tau is None or not self._targets:
            return tf.identity(number)

        def move() -> tf.Tensor:
            with tf.control_dependencies([variables.move_targets(self._targets, tau)]):
                return tf.identity(number)

        return move() if period == 1 else tf.cond(tf.equal(number % period, 0), move, lambda: number)
