"""Running updates: as plain ops, as an XLA-compiled loop, or in halves that exchange flat gradients."""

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
from graphrl.core.errors import InputError, RunError, refuse_names
from graphrl.core.schedules import Schedule
from graphrl.core.specs import Arrays, Columns
from graphrl.core.state import State, Stateful
from graphrl.graph import variables
from graphrl.graph.context import Shard
from graphrl.graph.objective import Tensors, Trainable
from graphrl.runtime.batch_sources import SLOTS, BatchSource
from graphrl.runtime.model import Model
from graphrl.runtime.update import Backward, UpdateRule, gradients_of

Measure = Literal["slope", "curvature", "outcome"]


class Place(NamedTuple):
    """Where a worker's batch stands in the run. It decides the noise, so that the gradient is one learner's."""

    updates: int  # Those that the learner has made.
    rows: np.ndarray  # The places of its items in the whole minibatch.
    total: int  # That minibatch's size.

    def feeds(self) -> Arrays:
        rows, total = np.array(self.rows, np.int32), np.array(self.total, np.int32)
        return {"/updates": np.array(self.updates, np.int64), "/rows": rows, "/total": total}


class Learner(Stateful):
    """Before the model starts, call the `build_` method of each thing that will be asked of it.

    In a `feed_dict`, names that begin with a slash are the learner's own, and so differ from every column's.
    """

    state_keys = {"updates": "updates", "stat_sums": "_sums"}

    def __init__(
        self, model: Model[Trainable[Any]], columns: Columns, batch_size: int | None, optional: Collection[str] = ()
    ) -> None:
        """Of the `optional` columns it keeps those that the objective reads. A known `batch_size` lets TensorFlow fold
        all shape arithmetic away."""
        self._model, self._batch_size = model, batch_size
        refuse_names("The adder has a column", columns, model.algorithm.scheduled)
        self._xla = model.settings.learner_path == "xla"
        with model.building(), tf.name_scope("learner"):
            example = model.placeholders(columns, batch_size)
            self._rule = UpdateRule(model, example)
            unread = set(optional) - self._rule.columns_read
            self.columns = {name: column for name, column in columns.items() if name not in unread}
            self._batch = {name: example[name] for name in self.columns}
            self._scheduled = {name: tf.placeholder(tf.float32, [], name) for name in self.schedules}
        self.stat_names, self.review = self._rule.stat_names, self._rule.review
        self.columns_read, self.constrained = self._rule.columns_read, self._rule.constrained
        self.updates, self._sums = 0, np.zeros((2, len(self.stat_names)))
        self._latest_feeds: tuple[int | None, Arrays] = None, {}
        self._functions: dict[tuple[str, LossNames], Callable[[dict[str, Any]], Arrays]] = {}
        self.source, self._device_sums = BatchSource(), None  # Set the source before building.
        if model.keeps_data:
            with model.building():
                self._device_sums = sums = model.scratch_variable(tf.constant(self._sums), self._sums.shape)
                with tf.control_dependencies([value := sums + 0]):  # A copy, which the assignment cannot reach.
                    clear = sums.assign(tf.zeros_like(value), read_value=False)
            self._take_sums = model.function({}, {"sums": value}, [clear], writes=False)

    @functools.cached_property
    def schedules(self) -> dict[str, Schedule]:
        """Each loss's learning rate, and what else the algorithm has scheduled."""
        settings = self._model.settings
        rates = {f"{loss}_learning_rate": settings.for_loss(loss, "learning_rate") for loss in self._rule.optimizers}
        return rates | {name: getattr(settings, name) for name in self._model.algorithm.scheduled}

    def build_update(
        self, losses: LossNames = (), room: int = 0, wanted: Collection[str] = ("stats", "priority")
    ) -> None:
        """XLA compiles once for each number of batches in a call. Fewer than `room` are padded to that many.

        A fetch makes the host wait for a GPU. So there, `update` returns only the `wanted` outputs.
        """
        self._room = room

        def step(batch: Tensors, scheduled: Tensors) -> Tensors:
            return self._rule.step(
                lambda due: self._rule.backward(batch, scheduled, due), scheduled, self._or_all(losses)
            )

        def loop(batches: Tensors, scheduled: Tensors, count: tf.Tensor) -> Tensors:
            rows, size = tf.unstack(tf.shape(next(iter(batches.values())))[:2])

            def body(k: tf.Tensor, totals: Tensors) -> tuple[tf.Tensor, Tensors]:
                outputs = step({name: column[k] for name, column in batches.items()}, scheduled)
                totals = {**totals, "stats": totals["stats"] + outputs["stats"]}
                if "priority" in totals:
                    totals["priority"] = tf.tensor_scatter_nd_update(totals["priority"], [[k]], [outputs["priority"]])
                return k + 1, totals

            totals = {"stats": tf.zeros(self._sums.shape)}
            if "priority" in self.stat_names:
                totals["priority"] = tf.zeros([rows, size])
            result: Tensors = tf.while_loop(lambda k, _: k < count, body, (0, totals), parallel_iterations=1)[1]
            return result

        with self._model.building(), tf.name_scope("update"):
            if self._xla:
                feeds = self.source.inputs(self._model.placeholders(self.columns, None, self._batch_size), rank=2)
                count = tf.placeholder(tf.int32, [], "count")
                outputs = self._compiled(loop)(_columns_in(feeds), self._scheduled, count)
                feeds = feeds | {"/count": count}
            else:
                feeds = self.source.inputs(self._batch)
                outputs = step(_columns_in(feeds), self._scheduled)
            targets = []
            if self._device_sums is not None:
                targets = [self._device_sums.assign_add(tf.cast(outputs["stats"], tf.float64), read_value=False)]
                outputs = {name: output for name, output in outputs.items() if name in wanted}
        self._add("update", losses, feeds, outputs, targets)

    def build_gradients(self, losses: LossNames = ()) -> None:
        with self._model.building():
            main = variables.under("main")

        def compute(feeds: Tensors) -> Tensors:
            batch, shard = {name: feeds[name] for name in self._batch}, Shard(feeds["/rows"], feeds["/total"])
            with variables.taking(feeds["/weights"], main, by_assignment=self._model.algorithm.has_users_code):
                backward = self._rule.backward(batch, feeds, self._or_all(losses), feeds["/updates"], shard)
                flat = variables.flatten([gradient for found in backward.gradients.values() for gradient in found])
                return {"gradients": flat, "stats": self._rule.pack(backward.stats)}

        with self._model.building(), tf.name_scope("gradients"):
            feeds = self._placed_batch()[0] | {"/weights": tf.placeholder(tf.float32, [None], "flat_weights")}
            self._add("gradients", losses, feeds, self._compiled(compute)(feeds | self._scheduled))

    def build_search(self) -> None:
        """What `measure` gives for the loss with a constraint."""
        assert self.constrained
        trained = self._rule.trained[self.constrained]
        with self._model.building(), tf.name_scope("search"):
            feeds, updates, shard = self._placed_batch()
            feeds |= (batch := self.source.inputs(self._batch))
            loss, constraint = self._rule.constraint(_columns_in(batch), self._scheduled, updates, shard)
            vector = tf.placeholder(tf.float32, [None], "vector")
            slope = tf.reduce_sum(variables.flatten(gradients_of(constraint, trained)) * vector)
            gradient, product = (variables.flatten(gradients_of(value, trained)) for value in (loss, slope))
        self._add("slope", (), feeds, {"loss": loss, "gradient": gradient})
        self._add("curvature", (), feeds | {"/vector": vector}, {"product": product})
        self._add("outcome", (), feeds, {"loss": loss, "constraint": constraint})

    def _placed_batch(self) -> tuple[Tensors, tf.Tensor, Shard]:
        """The feeds of a batch along with its `Place`."""
        updates = tf.placeholder(tf.int64, [], "learner_updates")
        shard = Shard(tf.placeholder(tf.int32, [None], "shard_rows"), tf.placeholder(tf.int32, [], "shard_total"))
        return self._batch | {"/updates": updates, "/rows": shard.rows, "/total": shard.total}, updates, shard

    def build_apply(self, losses: LossNames = ()) -> None:
        if len(self._rule.stages(self._or_all(losses))) > 1:
            raise InputError(
                "One round of gradients cannot serve losses in several stages. Set worker_mode to rollouts."
            )
        if self.review:
            self.review.refuse_assignments()
        trained = {name: self._rule.optimizers[name].variables for name in self._or_all(losses)}
        # Never compiled: a call into XLA costs more for each variable than Adam's arithmetic on it does.
        with self._model.building(), tf.name_scope("apply"):
            flat = tf.placeholder(tf.float32, [None], "flat_gradients")
            pieces = iter(variables.unflatten(flat, [var for group in trained.values() for var in group]))
            gradients = {name: [next(pieces) for _ in group] for name, group in trained.items()}
            outputs = self._rule.step(
                lambda due: Backward({name: gradients[name] for name in due}, {}, None, []),
                self._scheduled,
                list(trained),
            )
            with tf.control_dependencies(list(outputs.values())):
                outputs["weights"] = variables.flatten(variables.under("main"))
        self._add("apply", losses, {"gradients": flat}, outputs)

    def _compiled(self, build: Callable[..., Tensors]) -> Callable[..., Tensors]:
        return tf.function(build, jit_compile=True, autograph=False) if self._xla else build

    def build_priorities(self) -> None:
        with self._model.building(), tf.name_scope("priorities"):
            objective, _ = self._rule.forward(self._batch, self._scheduled)
        self._add("priorities", (), self._batch, {"priority": objective.priority})

    def update(self, batches: Arrays, step: int, losses: LossNames = ()) -> Arrays:
        """K updates from columns of shape [K, B, ...] or their source's slots, with the schedules read at `step`.

        Returns the summed `stats` and, if the algorithm gives them, each item's `priority`, [K, B].
        """
        self._model.clock.lap("sampling")
        return self._take_in(self._run_updates(batches, step, losses))

    @contextlib.contextmanager
    def updating(self, batches: Arrays, step: int) -> Iterator[None]:
        """As `update`, in another thread. Meanwhile the session's variables must not be read."""
        self._model.clock.lap("sampling")
        changes = self._model.changes
        changes.hidden = True
        begun = queue.SimpleQueue[None]()

        def run() -> list[tuple[int, Arrays]]:
            begun.put(None)
            return self._run_updates(batches, step, ())

        running = self._thread.submit(run)
        try:
            begun.get()  # The thread would wait long for the interpreter's lock, which it needs to enter the session.
            yield
        finally:
            concurrent.futures.wait([running])
            changes.hidden, changes.count = False, changes.count + 1
        self._take_in(running.result())

    @functools.cached_property
    def _thread(self) -> concurrent.futures.Executor:
        return concurrent.futures.ThreadPoolExecutor(1)

    def _run_updates(self, batches: Arrays, step: int, losses: LossNames) -> list[tuple[int, Arrays]]:
        """For each call, the number of its updates and its outputs."""
        function, feed_dict = self._functions["update", losses], self._feed_dict(step)
        count = len(next(iter(batches.values())))
        if not self._xla:
            return [(1, function(feed_dict | {name: rows[k] for name, rows in batches.items()})) for k in range(count)]
        if count < self._room:
            batches = {name: np.resize(rows, (self._room, *rows.shape[1:])) for name, rows in batches.items()}
        return [(count, function(feed_dict | batches | {"/count": np.array(count, np.int32)}))]

    def _take_in(self, calls: list[tuple[int, Arrays]]) -> Arrays:
        """Count the calls' updates, and join their outputs."""
        for count, outputs in calls:
            self._count(count, outputs["stats"] if self._device_sums is None else None)
        if len(calls) == 1:
            rows = slice(count) if self._xla else None
            return {name: output if name == "stats" else output[rows] for name, output in outputs.items()}
        joined = {name: np.array([one[name] for _, one in calls]) for name in outputs}
        return {name: output.sum(axis=0) if name == "stats" else output for name, output in joined.items()}

    def gradients(self, weights: np.ndarray, batch: Arrays, step: int, place: Place, losses: LossNames = ()) -> Arrays:
        """At these flat weights, the flat `gradients` of one batch's mean losses, before decay and clipping, and its
        `stats`."""
        return self._functions["gradients", losses](
            {**self._feed_dict(step), **batch, **place.feeds(), "/weights": weights}
        )

    def measure(self, kind: Measure, batch: Arrays, step: int, place: Place, vector: np.ndarray | None) -> Arrays:
        """Of the constrained loss: its `slope`, its constraint's `curvature`, or the `outcome` of both."""
        return self._functions[kind, ()](self._feed_dict(step) | batch | place.feeds() | {"/vector": vector})

    def constrained_weights(self) -> np.ndarray:
        """The mask of the flat weights that the constrained loss trains."""
        assert self.constrained
        return self._model.weights_mask(self._rule.trained[self.constrained])

    def record_search(self, loss: float) -> None:
        counted = np.array(self.stat_names) == f"{self.constrained}_loss"
        self._count(0, np.array([np.where(counted, loss, 0), counted]))

    def apply(self, gradients: Arrays, step: int, losses: LossNames = ()) -> Arrays:
        """The second half of an update, given what `gradients` returned or an average of such. Gives its `stats`, and
        the new flat `weights`."""
        outputs = self._functions["apply", losses](self._feed_dict(step) | gradients)
        outputs["stats"] = gradients["stats"] + outputs["stats"]
        self._count(1, outputs["stats"])
        return outputs

    def priorities(self, batch: Arrays, step: int) -> np.ndarray:
        """The size of each item's error, without an update."""
        feed_dict = self._feed_dict(step) | batch
        return self._functions["priorities", ()](feed_dict)["priority"]

    def means(self, stats: np.ndarray) -> dict[str, float]:
        """By name, the mean of each statistic that has a count in these summed `stats`."""
        named = zip(self.stat_names, stats.T.tolist(), strict=True)
        return {name: total / count for name, (total, count) in named if count}

    def report(self, step: int) -> dict[str, float | None]:
        """The mean of each statistic since the last report, and the schedules' values."""
        self.collect_stats()
        means = self.means(self._sums)
        self._sums[:] = 0
        return {name: means.get(name) for name in self.stat_names} | {
            name: f(step) for name, f in self.schedules.items()
        }

    def collect_stats(self) -> None:
        """Fetch the statistics that have added up on the device. Raises if an update has given NaN or infinity."""
        if self._device_sums is not None:
            self._sums += self._take_sums({})["sums"]
            self._refuse_non_finite(self._sums, f"One of the updates up to number {self.updates:,}")

    def get_state(self) -> State:
        self.collect_stats()
        return super().get_state()

    def set_state(self, state: State) -> None:
        if self._device_sums is not None:
            self._take_sums({})
        super().set_state(state)

    def _or_all(self, losses: LossNames) -> Sequence[str]:
        if unknown := [name for name in losses if name not in self._rule.optimizers]:
            raise InputError(f"There is no loss {unknown[0]!r}. The objective has {', '.join(self._rule.optimizers)}.")
        return losses or list(self._rule.optimizers)

    def _add(
        self, kind: str, losses: LossNames, feeds: Tensors, outputs: Tensors, targets: Sequence[tf.Operation] = ()
    ) -> None:
        parallel, feeds = (self._model.settings.inter_op_threads or 1) > 1, feeds | self._scheduled
        self._functions[kind, losses] = self.source.function(self._model, feeds, outputs, targets, parallel=parallel)

    def _feed_dict(self, step: int) -> Arrays:
        """The learning rates and the other scheduled values at this step."""
        if self._latest_feeds[0] != step:
            self._latest_feeds = step, {name: np.array(f(step), np.float32) for name, f in self.schedules.items()}
        return self._latest_feeds[1]

    def _count(self, updates: int, stats: np.ndarray | None) -> None:
        self.updates += updates
        if stats is not None:
            self._refuse_non_finite(stats)
            self._sums += stats
        self._model.clock.lap("updating")

    def _refuse_non_finite(self, stats: np.ndarray, subject: str = "") -> None:
        if not math.isfinite(sum(stats[0].tolist())):
            names = [name for name, value in zip(self.stat_names, stats[0], strict=True) if not np.isfinite(value)]
            raise RunError(
                f"{subject or f'Update {self.updates:,}'} gave NaN or infinity in "
                f"{', '.join(names) or 'its statistics'}. Lower learning_rate or reward_scale, or set max_grad_norm."
            )


def _columns_in(inputs: Tensors) -> Tensors:
    return {name: tensor for name, tensor in inputs.items() if name != SLOTS}
