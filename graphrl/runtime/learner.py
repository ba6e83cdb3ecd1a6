"""Running updates: as plain ops, as an XLA-compiled loop, or split into computing and applying flat gradients."""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import math
import queue
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from graphrl.algorithms.base import LossNames
from graphrl.core.backend import tf
from graphrl.core.errors import InputError, RunError, check_column_names
from graphrl.core.schedules import Schedule
from graphrl.core.specs import Arrays, Columns
from graphrl.core.state import State, Stateful
from graphrl.graph import variables
from graphrl.graph.context import Shard
from graphrl.graph.objective import Tensors, Trainable
from graphrl.runtime.batch_sources import SLOTS, BatchSource
from graphrl.runtime.model import Model
from graphrl.runtime.update import BackwardPass, UpdateRule, dense_gradients


class SearchQuery(NamedTuple):
    """A request for the loss's gradient, the constraint's Hessian times `vector`, or both values."""

    kind: Literal["gradient", "hessian_product", "values"]
    weights: np.ndarray  # The flat weights at which to measure.
    vector: np.ndarray | None = None


class ShardInfo(NamedTuple):
    """A worker's shard of a minibatch. It lets the worker draw the noise that a single learner would have drawn."""

    updates: int  # The learner's update count.
    rows: np.ndarray  # The indices of the shard's items in the minibatch.
    total: int  # The size of the minibatch.

    def feed_dict(self) -> Arrays:
        rows, total = np.array(self.rows, np.int32), np.array(self.total, np.int32)
        return {"/updates": np.array(self.updates, np.int64), "/rows": rows, "/total": total}


class Learner(Stateful):
    """Feeds batches and scheduled values to the graph of `UpdateRule`, and sums the statistics that come back.

    Build only what is needed, before the model starts:

        build_update      for `update`, which is all that a run in one process needs
        build_gradients   for `gradients`, on a worker
        build_apply       for `apply`, on the learner that averages the workers' gradients
        build_priorities  for `priorities`, on an Ape-X worker
        build_search      for `measure`, which serves the line search of a constrained loss

    An empty `losses` argument means all losses. The learner's own feeds have names that begin with a slash, so that
    they cannot clash with a column's.
    """

    state_keys = {"updates": "updates", "stat_sums": "_sums"}

    def __init__(
        self, model: Model[Trainable[Any]], columns: Columns, batch_size: int | None, optional: Collection[str] = ()
    ) -> None:
        """Drop the `optional` columns that the objective does not read. A fixed `batch_size` makes shapes constant."""
        self._model, self._batch_size = model, batch_size
        check_column_names("The adder has a column", columns, model.algorithm.scheduled)
        self._xla = model.settings.learner_path == "xla"
        with model.building(), tf.name_scope("learner"):
            example = model.placeholders(columns, batch_size)
            self._rule = UpdateRule(model, example)
            unread = set(optional) - self._rule.columns_read
            self.columns = {name: column for name, column in columns.items() if name not in unread}
            self._batch = {name: example[name] for name in self.columns}
            self._scheduled = {name: tf.placeholder(tf.float32, [], name) for name in self.schedules}
        self.stat_names, self.user_code_checks = self._rule.stat_names, self._rule.user_code_checks
        self.columns_read, self.constrained = self._rule.columns_read, self._rule.constrained
        self.updates = 0
        self._sums = np.zeros((2, len(self.stat_names)))  # Each statistic's sum and count since the last report.
        self._schedule_cache: tuple[int | None, Arrays] = None, {}  # A step, and the schedules' values at it.
        self._functions: dict[tuple[str, LossNames], Callable[[dict[str, Any]], Arrays]] = {}
        self.batch_source = BatchSource()  # A loop may replace it before building.
        self._thread = concurrent.futures.ThreadPoolExecutor(1)  # For `update_in_background`; started on first use.
        self._device_sums = None
        if model.on_gpu:  # Fetching statistics makes the host wait for the GPU, so they are summed there.
            with model.building():
                self._device_sums = sums = model.scratch_variable(tf.constant(self._sums), self._sums.shape)
                copy = sums + 0
                with tf.control_dependencies([copy]):
                    clear = sums.assign(tf.zeros_like(copy), read_value=False)
            self._pop_device_sums = model.function({}, {"sums": copy}, [clear], writes=False)

    @functools.cached_property
    def schedules(self) -> dict[str, Schedule]:
        """The schedules of each loss's learning rate and of the algorithm's `scheduled` settings."""
        settings = self._model.settings
        rates = {f"{loss}_learning_rate": settings.for_loss(loss, "learning_rate") for loss in self._rule.optimizers}
        return rates | {name: getattr(settings, name) for name in self._model.algorithm.scheduled}

    # Whole updates

    def build_update(
        self, losses: LossNames = (), pad_to: int = 0, needed: Collection[str] = ("stats", "priority")
    ) -> None:
        """Build `update`. On a GPU it fetches only the `needed` outputs.

        XLA compiles once for each number of batches in a call, so fewer than `pad_to` batches are padded to that many.
        """
        self._pad_to, trained, on_gpu = pad_to, self._losses_or_all(losses), self._model.on_gpu
        feeds_count = bool(pad_to) or not on_gpu  # A GPU would wait for the host at each test of a fed count.
        needed = needed if on_gpu else ("stats", "priority")

        def step(batch: Tensors, scheduled: Tensors) -> Tensors:
            return self._rule.step(lambda due: self._rule.backward(batch, scheduled, due), scheduled, trained)

        def loop(feeds: Tensors, scheduled: Tensors, count: tf.Tensor | None) -> Tensors:
            batches = self._columns_in(feeds)

            def body(k: tf.Tensor, totals: Tensors) -> tuple[tf.Tensor, Tensors]:
                outputs = step({name: column[k] for name, column in batches.items()}, scheduled)
                totals = {**totals, "stats": totals["stats"] + outputs["stats"]}
                if "priority" in totals:
                    totals["priority"] = tf.tensor_scatter_nd_update(totals["priority"], [[k]], [outputs["priority"]])
                return k + 1, totals

            shape = tf.unstack(tf.shape(next(iter(batches.values())))[:2])  # [K, B]
            totals = {"stats": tf.zeros(self._sums.shape)}
            if "priority" in self.stat_names and "priority" in needed:
                totals["priority"] = tf.zeros(shape)
            end = shape[0] if count is None else count
            return summed(tf.while_loop(lambda k, _: k < end, body, (0, totals), parallel_iterations=1)[1])

        def summed(outputs: Tensors) -> Tensors:
            if self._device_sums is None:
                return outputs
            added = self._device_sums.assign_add(tf.cast(outputs["stats"], tf.float64), read_value=False)
            with tf.control_dependencies([added]):
                return {name: tf.identity(output) for name, output in outputs.items()}

        with self._model.building(), tf.name_scope("update"):
            if self._xla:
                feeds = self.batch_source.inputs(self._model.placeholders(self.columns, None, self._batch_size), rank=2)
                count = tf.placeholder(tf.int32, [], "count") if feeds_count else None
                outputs = self._compiled(loop)({name: feeds[name] for name in self.columns}, self._scheduled, count)
                feeds = feeds | ({"/count": count} if feeds_count else {})
            else:
                feeds = self.batch_source.inputs(self._batch)
                outputs = summed(step(self._columns_in(feeds), self._scheduled))
            done = tf.identity(outputs["stats"]).op  # As a target, the call itself would ask for the mirror's feeds.
        fetches = {name: output for name, output in outputs.items() if name in needed}
        self._add_function("update", losses, feeds, fetches, [done] if on_gpu else [])

    def update(self, batches: Arrays, step: int, losses: LossNames = ()) -> Arrays:
        """Run one update on each of K `batches` of B items from `batch_source`, with the schedules read at `step`.

        Returns the summed `stats` and, if the objective has one, each item's `priority`, [K, B].
        """
        self._model.clock.lap("sampling")
        return self._finish_updates(self._run_updates(batches, step, losses))

    @contextlib.contextmanager
    def update_in_background(self, batches: Arrays, step: int) -> Iterator[None]:
        """Run `update` while the context's body runs. The body must not read any variable.

        A GPU works by itself once it has its instructions. The CPU needs another thread.
        """
        version = self._model.weights_version
        if self._model.on_gpu:
            with version.frozen_meanwhile():
                self.update(batches, step)
                yield
            return
        self._model.clock.lap("sampling")
        started = queue.SimpleQueue[None]()

        def run() -> list[tuple[int, Arrays]]:
            started.put(None)
            return self._run_updates(batches, step, ())

        with version.frozen_meanwhile():
            future = self._thread.submit(run)
            try:
                started.get()  # Yield the GIL, which the thread needs to enter the session.
                yield
            finally:
                concurrent.futures.wait([future])
        self._finish_updates(future.result())

    def _run_updates(self, batches: Arrays, step: int, losses: LossNames) -> list[tuple[int, Arrays]]:
        """Call the graph once for each batch, or with XLA once for all. Return each call's update count and outputs."""
        function, feed_dict = self._functions["update", losses], self._schedule_values(step)
        count = len(next(iter(batches.values())))
        if not self._xla:
            return [(1, function(feed_dict | {name: rows[k] for name, rows in batches.items()})) for k in range(count)]
        if count < self._pad_to:
            batches = {name: np.resize(rows, (self._pad_to, *rows.shape[1:])) for name, rows in batches.items()}
        return [(count, function(feed_dict | batches | {"/count": np.array(count, np.int32)}))]

    def _finish_updates(self, calls: list[tuple[int, Arrays]]) -> Arrays:
        """Record the calls' updates and statistics, and merge their outputs."""
        for count, outputs in calls:
            self._record(count, outputs["stats"] if self._device_sums is None else None)
        if len(calls) > 1:
            stacked = {name: np.array([each[name] for _, each in calls]) for name in outputs}
            return {name: rows.sum(axis=0) if name == "stats" else rows for name, rows in stacked.items()}
        if "priority" in outputs:  # Drop the padding, or add the axis K.
            outputs["priority"] = outputs["priority"][:count] if self._xla else outputs["priority"][None]
        return outputs

    # Updates that are split between workers and a learner

    def build_gradients(self, losses: LossNames = ()) -> None:
        with self._model.building():
            main, has_users_code = variables.under("main"), self._model.algorithm.has_users_code

        def compute(feeds: Tensors) -> Tensors:
            batch, shard = self._columns_in(feeds), Shard(feeds["/rows"], feeds["/total"])
            with variables.substitute_weights(feeds["/weights"], main, by_assignment=has_users_code):
                backward = self._rule.backward(batch, feeds, self._losses_or_all(losses), feeds["/updates"], shard)
                flat = variables.flatten([gradient for group in backward.gradients.values() for gradient in group])
                return {"gradients": flat, "stats": self._rule.pack_stats(backward.stats)}

        with self._model.building(), tf.name_scope("gradients"):
            feeds = self.batch_source.inputs(self._batch) | _shard_feeds()
            feeds["/weights"] = tf.placeholder(tf.float32, [None], "flat_weights")
            inputs = {name: x for name, x in feeds.items() if name != SLOTS}  # A fed batch has no slots.
            self._add_function("gradients", losses, feeds, self._compiled(compute)(inputs | self._scheduled))

    def gradients(
        self, weights: np.ndarray, batch: Arrays, step: int, shard: ShardInfo, losses: LossNames = ()
    ) -> Arrays:
        """Return a batch's `stats` and flat `gradients` at these flat weights, before weight decay and clipping."""
        feed_dict = {**self._schedule_values(step), **batch, **shard.feed_dict(), "/weights": weights}
        return self._functions["gradients", losses](feed_dict)

    def build_apply(self, losses: LossNames = ()) -> None:
        trained = {name: self._rule.optimizers[name].variables for name in self._losses_or_all(losses)}
        if len(self._rule.stages(list(trained))) > 1:
            raise InputError("Gradient averaging cannot train losses in several stages. Set worker_mode to rollouts.")
        if self.user_code_checks:
            self.user_code_checks.check_no_assignments()
        # Never compiled: a call into XLA costs more for each variable than Adam's arithmetic on it does.
        with self._model.building(), tf.name_scope("apply"):
            flat = tf.placeholder(tf.float32, [None], "flat_gradients")
            pieces = iter(variables.unflatten(flat, [var for group in trained.values() for var in group]))
            gradients = {name: [next(pieces) for _ in group] for name, group in trained.items()}
            outputs = self._rule.step(
                lambda due: BackwardPass({name: gradients[name] for name in due}, {}, None, []),
                self._scheduled,
                list(trained),
            )
            with tf.control_dependencies(list(outputs.values())):
                outputs["weights"] = variables.flatten(variables.under("main"))
        self._add_function("apply", losses, {"gradients": flat}, outputs)

    def apply(self, gradients: Arrays, step: int, losses: LossNames = ()) -> Arrays:
        """Apply a result of `gradients`, or an average of several. Return the `stats` and the new flat `weights`."""
        outputs = self._functions["apply", losses](self._schedule_values(step) | gradients)
        outputs["stats"] = gradients["stats"] + outputs["stats"]
        self._record(1, outputs["stats"])
        return outputs

    def build_priorities(self) -> None:
        with self._model.building(), tf.name_scope("priorities"):
            objective, _ = self._rule.forward(self._batch, self._scheduled)
        self._add_function("priorities", (), self._batch, {"priority": objective.priority})

    def priorities(self, batch: Arrays, step: int) -> np.ndarray:
        """Return each item's absolute TD error, without updating."""
        return self._functions["priorities", ()](self._schedule_values(step) | batch)["priority"]

    # The trust-region search for a loss with a constraint

    def build_search(self) -> None:
        assert self.constrained
        trained = self._rule.trained[self.constrained]
        with self._model.building(), tf.name_scope("search"):
            feeds = _shard_feeds() | self.batch_source.inputs(self._batch)
            shard = Shard(feeds["/rows"], feeds["/total"])
            loss, constraint = self._rule.constraint(self._columns_in(feeds), self._scheduled, feeds["/updates"], shard)
            vector = tf.placeholder(tf.float32, [None], "vector")
            slope = tf.reduce_sum(variables.flatten(dense_gradients(constraint, trained)) * vector)
            gradient, product = (variables.flatten(dense_gradients(value, trained)) for value in (loss, slope))
        self._add_function("gradient", (), feeds, {"loss": loss, "gradient": gradient})
        self._add_function("hessian_product", (), feeds | {"/vector": vector}, {"product": product})
        self._add_function("values", (), feeds, {"loss": loss, "constraint": constraint})

    def measure(self, query: SearchQuery, batch: Arrays, step: int, shard: ShardInfo) -> Arrays:
        """Answer a query on this batch. The model keeps the query's weights."""
        self._model.set_weights(query.weights)
        feed_dict = self._schedule_values(step) | batch | shard.feed_dict() | {"/vector": query.vector}
        return self._functions[query.kind, ()](feed_dict)

    def constrained_weights(self) -> np.ndarray:
        """Return a mask of the flat weights that the constrained loss trains."""
        assert self.constrained
        trained, main = {var.name for var in self._rule.trained[self.constrained]}, self._model.main_variables
        return np.repeat([var.name in trained for var in main], [var.shape.num_elements() for var in main])

    def record_constrained_loss(self, loss: float) -> None:
        counts = np.array(self.stat_names) == f"{self.constrained}_loss"
        self._record(0, np.array([np.where(counts, loss, 0), counts]))

    # Statistics

    def means(self, stats: np.ndarray) -> dict[str, float]:
        """Turn summed `stats` into means by name. Statistics that no update computed are left out."""
        named = zip(self.stat_names, stats.T.tolist(), strict=True)
        return {name: total / count for name, (total, count) in named if count}

    def report(self, step: int) -> dict[str, float | None]:
        """Return the mean of each statistic since the last report, and the schedules' values at `step`."""
        self.collect_stats()
        means = self.means(self._sums)
        self._sums[:] = 0
        scheduled = {name: schedule(step) for name, schedule in self.schedules.items()}
        return {name: means.get(name) for name in self.stat_names} | scheduled

    def collect_stats(self) -> None:
        """Fetch the statistics that were summed on the device, and raise if any is NaN or infinite."""
        if self._device_sums is not None:
            self._sums += self._pop_device_sums({})["sums"]
            self._check_finite(self._sums, "One of the updates up to number")

    def get_state(self) -> State:
        self.collect_stats()
        return super().get_state()

    def set_state(self, state: State) -> None:
        if self._device_sums is not None:
            self._pop_device_sums({})
        super().set_state(state)

    def _record(self, updates: int, stats: np.ndarray | None) -> None:
        self.updates += updates
        if stats is not None:
            self._check_finite(stats, "Update")
            self._sums += stats
        self._model.clock.lap("updating")

    def _check_finite(self, stats: np.ndarray, subject: str) -> None:
        if not math.isfinite(sum(stats[0].tolist())):
            names = [name for name, value in zip(self.stat_names, stats[0], strict=True) if not np.isfinite(value)]
            raise RunError(
                f"{subject} {self.updates:,} gave NaN or infinity in {', '.join(names) or 'its statistics'}. "
                "Lower learning_rate or reward_scale, or set max_grad_norm."
            )

    # Shared by all of the above

    def _losses_or_all(self, losses: LossNames) -> Sequence[str]:
        if unknown := [name for name in losses if name not in self._rule.optimizers]:
            raise InputError(f"There is no loss {unknown[0]!r}. The objective has {', '.join(self._rule.optimizers)}.")
        return losses or list(self._rule.optimizers)

    def _columns_in(self, feeds: Tensors) -> Tensors:
        return {name: tf.cast(feeds[name], column.dtype) for name, column in self.columns.items()}

    def _compiled(self, build: Callable[..., Tensors]) -> Callable[..., Tensors]:
        return tf.function(build, jit_compile=True, autograph=False) if self._xla else build

    def _add_function(
        self, kind: str, losses: LossNames, feeds: Tensors, outputs: Tensors, targets: Sequence[tf.Operation] = ()
    ) -> None:
        parallel = (self._model.settings.inter_op_threads or 1) > 1
        feeds = feeds | self._scheduled
        function = self.batch_source.function(self._model, feeds, outputs, targets, parallel=parallel)
        self._functions[kind, losses] = function

    def _schedule_values(self, step: int) -> Arrays:
        if self._schedule_cache[0] != step:
            self._schedule_cache = step, {name: np.array(f(step), np.float32) for name, f in self.schedules.items()}
        return self._schedule_cache[1]


def _shard_feeds() -> Tensors:
    """Create the placeholders for `ShardInfo.feed_dict`."""
    return {
        "/updates": tf.placeholder(tf.int64, [], "learner_updates"),
        "/rows": tf.placeholder(tf.int32, [None], "shard_rows"),
        "/total": tf.placeholder(tf.int32, [], "shard_total"),
    }
