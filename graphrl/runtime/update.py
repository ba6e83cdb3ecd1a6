"""The graph of one update, for any algorithm.

TensorFlow does not order a variable's reads and writes by itself, so control dependencies enforce this order:
read the weights, compute every gradient, clip, apply, move the targets, increment the update counter.
If the losses have several stages, the first four steps are repeated for each stage.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from graphrl.algorithms.actor_critic import ActorCriticSettings
from graphrl.config import derived
from graphrl.config.fields import changed
from graphrl.config.settings import OnlineSettings
from graphrl.config.training import OffPolicySettings, ReplaySettings
from graphrl.core import seeding
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.specs import INFO, NORMALIZED_LIMIT
from graphrl.graph import observations, optimizers, variables
from graphrl.graph.context import ForwardPass, Shard
from graphrl.graph.objective import Loss, Objective, Tensors, Trainable
from graphrl.runtime.model import Model

Gradients = dict[str, list["tf.Tensor"]]  # By loss, in the order of its optimizer's variables.


@dataclass
class BackwardPass:
    """Everything that an update computes from a batch before it writes any variable."""

    gradients: Gradients
    stats: Tensors
    priority: tf.Tensor | None
    assignments: list[tuple[tf.Variable, tf.Tensor]]  # Untrained variables' new values, such as batch norm's averages.


BackwardFn = Callable[[Sequence[str]], BackwardPass]  # Builds the pass for the named losses.


def dense_gradients(value: tf.Tensor, trained: Sequence[tf.Variable]) -> list[tf.Tensor]:
    """Return the gradient for each variable, with zeros for those that `value` does not depend on."""
    # Summing in pairs keeps the order fixed; AddN's depends on which of its inputs' buffers is free.
    gradients = tf.gradients(value, trained, aggregation_method=tf.AggregationMethod.EXPERIMENTAL_TREE)
    return [
        tf.zeros(var.shape) if gradient is None else tf.convert_to_tensor(gradient)
        for gradient, var in zip(gradients, trained, strict=True)
    ]


class UpdateRule:
    """Turns an algorithm's objective into update ops. `step` builds one whole update.

    The constructor creates all variables, by building the objective on an example batch. The methods create none, so
    they can be called anywhere, also inside an XLA loop. Their argument `scheduled` holds the learning rates and the
    algorithm's other scheduled values, and `losses` names the losses to train.
    """

    def __init__(self, model: Model[Trainable[Any]], example: Tensors) -> None:
        self._model, self._algorithm, self._settings = model, model.algorithm, model.settings
        self._off_policy = model.settings if isinstance(model.settings, OffPolicySettings) else None
        self._counter = tf.get_variable(
            "updates", initializer=tf.constant(0, tf.int64), trainable=False, use_resource=True
        )
        scheduled = {name: tf.constant(0.0) for name in self._algorithm.scheduled}
        self._attributes_read: set[str] = set()
        objective, _ = self.forward(example, scheduled)
        self.user_code_checks = None
        if model.interceptor:
            from graphrl.tf1_compat.objective_checks import ObjectiveChecker

            self.user_code_checks = ObjectiveChecker(
                model.interceptor,
                lambda: self.forward(example, scheduled)[0],
                on_workers=bool(derived.worker_count(self._settings)),
            )
        groups = dict.fromkeys(self._algorithm.specs.obs_columns("next_"), "next_obs")
        groups |= {name: "info" for name in example if name.startswith(INFO)}
        self.columns_read = {name for name in example if groups.get(name, name) in self._attributes_read}
        self._losses, self._targets = objective.losses, variables.target_pairs()
        if self._targets and not self._off_policy:
            raise InputError(
                f"{self._settings.algo} builds networks under target/, but on-policy training has no target networks. "
                "Pass the acting policy's outputs to the batch through Policy.extras."
            )
        self.constrained = self._constrained_loss()
        self.trained = {name: _trained_variables(name, loss) for name, loss in self._losses.items()}
        self.optimizers = self._make_optimizers()
        self.stat_names = [f"{name}_loss" for name in self._losses] + list(objective.stats)
        if objective.priority is not None:
            self.stat_names.append("priority")
        if self._settings.max_grad_norm:
            self.stat_names += self._clip_groups(list(self.optimizers))

    def _constrained_loss(self) -> str | None:
        """Return the name of the loss that the algorithm's `search` optimizes, as in TRPO, if there is one."""
        names = [name for name, loss in self._losses.items() if loss.constraint is not None]
        allowed = 1 if self._algorithm.learns_from == "rollouts" else 0
        if len(names) > allowed or len(names) == len(self._losses):
            raise InputError(
                "Only an OnPolicyAlgorithm may have a loss with a constraint, and only one, beside a loss without."
            )
        return names[0] if names else None

    def _make_optimizers(self) -> dict[str, optimizers.Optimizer]:
        s, losses = self._settings, {name: loss for name, loss in self._losses.items() if name != self.constrained}
        if all(loss.optimizer for loss in losses.values()) and (unused := changed(s, optimizers.SETTINGS)):
            raise InputError(f"{unused[0]} has no effect: {s.algo} gives each loss its own optimizer. Leave it out.")
        return {
            name: (loss.optimizer or optimizers.from_settings(s)).bound_to(name, self.trained[name])
            for name, loss in losses.items()
        }

    def step(self, backward: BackwardFn, scheduled: Tensors, losses: Sequence[str]) -> Tensors:
        """Build one update. Return its packed `stats`, and each item's `priority` if the objective has one."""
        number = self._counter + 1
        targets_first = (
            isinstance(self._settings, ActorCriticSettings) and self._settings.update_order == "targets_first"
        )
        with tf.control_dependencies([self._move_targets(number)] if targets_first else []):
            outputs = self._for_due_losses(
                number, list(losses), [], lambda due: self._apply_in_stages(backward, due, scheduled)
            )
        with tf.control_dependencies(list(outputs.values())):
            moved = tf.identity(number) if targets_first else self._move_targets(number)
        with tf.control_dependencies([moved]):
            counted = self._counter.assign(number, read_value=False)
        with tf.control_dependencies([counted]):
            return {name: tf.identity(output) for name, output in outputs.items()}

    def forward(
        self, batch: Tensors, scheduled: Tensors, updates: tf.Tensor | None = None, shard: Shard | None = None
    ) -> tuple[Objective, ForwardPass]:
        """Build the objective. The update counter keys its noise, so a worker passes the learner's as `updates`."""
        seed = tf.constant(seeding.graph_seed(self._settings.seed, "updates"), tf.int64)
        key = tf.stack([seed, self._counter if updates is None else updates])
        with self._model.forward_pass(key, shard=shard).active() as forward:
            batch = batch | {name: scheduled[name] for name in self._algorithm.scheduled}
            if isinstance(self._settings, OnlineSettings) and self._settings.normalize_reward:
                _, std = observations.normalizer_variables("return", [])
                if isinstance(self._settings, ReplaySettings) and "reward" in batch:
                    limit = NORMALIZED_LIMIT * self._settings.n_step  # An item's reward sums up to n_step rewards.
                    batch["reward"] = tf.clip_by_value(batch["reward"] / std, -limit, limit)
            prepared = self._algorithm.prepare_batch(batch)
            prepared.attributes_read = self._attributes_read
            objective = self._algorithm.objective(prepared)
        self._algorithm.refuse_unused_settings()
        return objective, forward

    def backward(
        self,
        batch: Tensors,
        scheduled: Tensors,
        losses: Sequence[str],
        updates: tf.Tensor | None = None,
        shard: Shard | None = None,
    ) -> BackwardPass:
        """Build the objective, and the gradient of each loss's importance-weighted mean."""
        objective, forward = self.forward(batch, scheduled, updates, shard)
        stats = {name: tf.reduce_mean(value) for name, value in objective.stats.items()}
        if objective.priority is not None:
            stats["priority"] = tf.reduce_mean(objective.priority)

        def weighted_mean(value: tf.Tensor) -> tf.Tensor:
            return tf.reduce_mean(value * batch["weight"] if "weight" in batch else value)

        gradients, penalties = {}, self._penalties()
        for name in losses:
            loss = objective.losses[name]
            logged = weighted_mean(loss.value)
            minimized = logged if loss.auxiliary is None else weighted_mean(loss.value + loss.auxiliary)
            if name in penalties:
                logged, minimized = logged + penalties[name], minimized + penalties[name]
            stats[f"{name}_loss"] = logged
            gradients[name] = dense_gradients(minimized, [variables.substitute_for(var) for var in self.trained[name]])
        assignments = [pair for name, pair in forward.updates.items() if self._updated_with(name) in losses]
        return BackwardPass(gradients, stats, objective.priority, assignments)

    def constraint(
        self, batch: Tensors, scheduled: Tensors, updates: tf.Tensor, shard: Shard
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Build the means of the constrained loss and of its constraint."""
        assert self.constrained
        loss = self.forward(batch, scheduled, updates, shard)[0].losses[self.constrained]
        mean = tf.reduce_mean(loss.value if loss.auxiliary is None else loss.value + loss.auxiliary)
        return mean + self._penalties().get(self.constrained, 0.0), tf.reduce_mean(loss.constraint)

    def stages(self, losses: Sequence[str]) -> list[list[str]]:
        """Group the losses by stage, lowest first."""
        numbers = sorted({self._losses[name].stage for name in losses})
        return [[name for name in losses if self._losses[name].stage == number] for number in numbers]

    def pack_stats(self, stats: Tensors) -> tf.Tensor:
        """Return [2, S]: the values of `stat_names`, and their counts, which are 0 for those that `stats` lacks."""
        values = tf.stack([stats.get(name, 0.0) for name in self.stat_names])
        return tf.stack([values, tf.constant([float(name in stats) for name in self.stat_names])])

    def _penalties(self) -> Tensors:
        """Return the regularization terms that the user's TF1 layers add, by loss."""
        return self.user_code_checks.penalties() if self.user_code_checks else {}

    def _updated_with(self, variable: str) -> str | None:
        """Return the loss whose updates assign an untrained variable: the loss of its network, or else the first."""
        if variable.startswith("target/"):
            return None
        owners = (name for name, loss in self._losses.items() if variables.is_under(variable, loss.scopes))
        return next(owners, next(iter(self._losses)))

    def _for_due_losses(
        self, number: tf.Tensor, undecided: list[str], due: list[str], body: Callable[[list[str]], Tensors]
    ) -> Tensors:
        """Build a `tf.cond` branch of `body` for each set of losses that can be due, so a delayed loss is skipped."""
        if not undecided:
            return body(due)
        period = self._losses[undecided[0]].every
        group = [name for name in undecided if self._losses[name].every == period]
        rest = [name for name in undecided if name not in group]
        if period == 1:
            return self._for_due_losses(number, rest, due + group, body)
        return tf.cond(
            tf.equal(number % period, 0),
            lambda: self._for_due_losses(number, rest, due + group, body),
            lambda: self._for_due_losses(number, rest, due, body),
        )

    def _apply_in_stages(self, backward: BackwardFn, due: list[str], scheduled: Tensors) -> Tensors:
        """Apply each stage in turn. The objective's statistics and priorities come from before the first."""
        first, *later = self.stages(due) or [[]]
        outputs = self._apply(backward(first), scheduled)
        for losses in later:
            with tf.control_dependencies(list(outputs.values())):  # A new forward pass, with the same noise.
                stage = backward(losses)
                stage.stats, stage.priority = {f"{name}_loss": stage.stats[f"{name}_loss"] for name in losses}, None
                outputs["stats"] += self._apply(stage, scheduled)["stats"]
        return outputs

    def _apply(self, backward: BackwardPass, scheduled: Tensors) -> Tensors:
        """Add weight decay, clip, and step the optimizers. Every read finishes before the first write."""
        gradients = {name: self._with_weight_decay(name, raw) for name, raw in backward.gradients.items()}
        stats = dict(backward.stats)
        if limit := self._settings.max_grad_norm:
            for stat, group in self._clip_groups(list(gradients)).items():
                stats[stat] = norm = tf.linalg.global_norm([g for name in group for g in gradients[name]])
                factor = limit / tf.maximum(norm, limit)
                gradients |= {name: [g * factor for g in gradients[name]] for name in group}
        outputs = {"stats": self.pack_stats(stats)}
        if backward.priority is not None:
            outputs["priority"] = backward.priority

        reads = [*outputs.values(), *tf.nest.flatten(gradients), *(value for _, value in backward.assignments)]
        with tf.control_dependencies(reads):
            writes = self._optimizer_steps(gradients, scheduled)
            writes += [var.assign(value, read_value=False) for var, value in backward.assignments]
        with tf.control_dependencies(writes):
            return {name: tf.identity(output) for name, output in outputs.items()}

    def _optimizer_steps(self, gradients: Gradients, scheduled: Tensors) -> list[tf.Operation]:
        """Build each optimizer's step. Optimizers that share a variable run one after the other."""
        steps: list[tuple[set[str], tf.Operation]] = []
        for name in gradients:
            written = {variables.name_of(var) for var in self.optimizers[name].variables}
            with tf.control_dependencies([step for earlier, step in steps if earlier & written]):
                step = self.optimizers[name].apply(gradients[name], scheduled[f"{name}_learning_rate"])
            steps.append((written, step))
        return [step for _, step in steps]

    def _with_weight_decay(self, loss: str, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        decay = self._settings.for_loss(loss, "weight_decay")
        return [
            gradient + decay * var if decay and variables.name_of(var).endswith("/kernel") else gradient
            for gradient, var in zip(gradients, self.optimizers[loss].variables, strict=True)
        ]

    def _clip_groups(self, losses: list[str]) -> dict[str, list[str]]:
        """Return the groups of losses that are clipped together, by the name under which their norm is logged."""
        if self._algorithm.clips_jointly:
            return {"grad_norm": losses}
        return {f"{name}_grad_norm": [name] for name in losses}

    def _move_targets(self, number: tf.Tensor) -> tf.Tensor:
        """Build the target networks' update, if one is due. Return a tensor that waits for it."""
        tau = self._off_policy.tau if self._off_policy else None
        period = self._algorithm.target_period
        if tau is None or not self._targets:
            return tf.identity(number)

        def move(only_if: tf.Tensor | None = None) -> tf.Tensor:
            with tf.control_dependencies([variables.move_targets(self._targets, tau, only_if)]):
                return tf.identity(number)

        if period == 1:
            return move()
        is_due = tf.equal(number % period, 0)
        # To take a branch, the host would have to wait for the GPU.
        return move(is_due) if self._model.on_gpu else tf.cond(is_due, move, lambda: number)


def _trained_variables(name: str, loss: Loss) -> list[tf.Variable]:
    trained = variables.under(*loss.scopes, trainable=True)
    shape = loss.value.shape if loss.auxiliary is None else (loss.value + loss.auxiliary).shape
    if not trained or shape.rank != 1:
        raise InputError(
            f"The loss {name!r} has the shape {shape} and trains {len(trained)} variables. "
            f"Return one value for each sample, and build its networks under {' or '.join(loss.scopes)}."
        )
    return trained
