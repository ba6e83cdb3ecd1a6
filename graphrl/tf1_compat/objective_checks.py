"""Looking through a built objective for what the user's code left that no loss, update or checkpoint would cover."""

from __future__ import annotations

from collections.abc import Callable

from graphrl.core.backend import tf
from graphrl.graph import variables
from graphrl.graph.networks import FROZEN
from graphrl.graph.objective import Objective
from graphrl.tf1_compat import tracing
from graphrl.tf1_compat.interceptor import Interceptor, network_of
from graphrl.tf1_compat.refusals import refuse
from graphrl.tf1_compat.variables import UNSEEDED
from graphrl.user_code import error_hints

_REGULARIZERS = "regularization_losses"


class Review:
    """Of an objective that `build` makes in the outer graph, where variables can be told by their names."""

    def __init__(self, interceptor: Interceptor, build: Callable[[], Objective], *, on_workers: bool) -> None:
        """Call it right after a first pass. A second shows whether the code builds the same each time."""
        self._interceptor, first = interceptor, interceptor.constants
        objective = build()
        if first.keys() - interceptor.constants.keys() and (
            new := [p for key, p in interceptor.constants.items() if key not in first]
        ):
            interceptor.inexact_reasons.append(UNSEEDED.format(place=new[0]))
        self._assigned, losses = dict(interceptor.effects.assigned), objective.losses.values()
        self._live = tracing.ancestors(x for loss in losses for x in (loss.value, loss.auxiliary) if x is not None)
        self._trained = {
            name: set(map(variables.name_of, variables.under(*loss.scopes, trainable=True)))
            for name, loss in objective.losses.items()
        }
        self._check_variables(on_workers)
        self._check_collections(self._live | tracing.ancestors(objective.stats.values()))
        self._count, self._shares = len(self._terms()), self._share_out()

    def penalties(self) -> dict[str, tf.Tensor]:
        """By loss, the sum of its regularization terms in the latest pass."""
        if len(terms := self._terms()) != self._count:
            refuse("the regularization losses differ from one call to the next. Give each variable a regularizer=.")
        return {
            name: tf.add_n([tf.reduce_sum(tf.cast(terms[i], tf.float32)) for i in indices])
            for name, indices in self._shares.items()
        }

    def refuse_unsteady_policy(self, action: tf.Tensor, algo: str) -> None:
        """For an objective that compares the policy with what it computed when it acted."""
        networks = set(map(network_of, tracing.variable_names(tracing.ancestors([action]))))
        live = [
            draw for op, draw in self._interceptor.noise.draws.items() if op in self._live or self._is_in_live_cond(op)
        ]
        found = [(draw.scope, draw.place) for draw in live] + list(self._assigned.items())
        found += [where for op, where in self._interceptor.batch_means.items() if op in self._live]
        for name, place in found:
            if network_of(name) in networks:
                refuse(
                    f"with dropout, noise or batch norm, the policy that {algo} trains is not the one that acted, so "
                    "its first probability ratio would not be 1. Keep them to value_network, or use another algorithm.",
                    place,
                )

    def refuse_assignments(self) -> None:
        for name, place in self._assigned.items():
            refuse(
                f"{name} is a statistic, and gradients do not carry it from the workers. Set worker_mode to rollouts.",
                place,
            )

    def _is_in_live_cond(self, op: tf.Operation) -> bool:
        called = {x.func.name for live in self._live if "If" in live.type for x in live.node_def.attr.values()}
        return op.graph.building_function and any(op.graph.name in name for name in called)

    def _terms(self) -> list[tf.Tensor]:
        return [entry.value for entry in self._interceptor.effects.entries if entry.collection == _REGULARIZERS]

    def _share_out(self) -> dict[str, list[int]]:
        """A term goes to the first loss that trains each of its variables, unless the objective has added it itself.
        Of terms that are the same, because a network is used twice, one counts."""
        terms = [tf.convert_to_tensor(term) for term in self._terms()]
        for entry in self._interceptor.effects.entries:
            if entry.collection == _REGULARIZERS and getattr(entry.value, "graph", None) not in (
                None,
                tf.get_default_graph(),
            ):
                refuse("it adds a regularization loss inside tf.cond or a loop. Add it outside.", entry.place)
        structures = [tracing.structure(term) for term in terms]
        done = {structure for term, structure in zip(terms, structures, strict=True) if term.op in self._live}
        shares: dict[str, list[int]] = {}
        for i, (term, structure) in enumerate(zip(terms, structures, strict=True)):
            left = set() if structure in done else tracing.variable_names(tracing.ancestors([term], for_gradient=True))
            done.add(structure)
            for name, trained in self._trained.items():
                if left & trained:
                    shares.setdefault(name, []).append(i)
                    left -= trained
        return shares

    def _check_variables(self, on_workers: bool) -> None:
        every = {variables.name_of(var): var for var in tf.global_variables()}
        trained, read = set().union(*self._trained.values()), tracing.variable_names(self._live)
        for name, place in self._interceptor.variables.places.items():
            if name not in every:
                refuse(
                    f"{name} is in no collection of global variables, so nothing saves it. Leave collections out.",
                    place,
                )
            if name in read and name not in self._interceptor.variables.asked_for:
                refuse(
                    f"{name} is kept from an earlier call, so all networks and targets share it. {error_hints.INSIDE}",
                    place,
                )
            if name.startswith("main/") and name.endswith("/moving_variance") and name not in self._assigned:
                warning = (
                    f"{place}: this batch norm's statistics never move. Pass it the function's argument `training`."
                )
                self._interceptor.warnings |= dict.fromkeys([warning] * (not name.startswith(FROZEN)))
            idle = every[name].trainable and name not in trained
            if name.startswith("target/"):
                if f"main{name.removeprefix('target')}" not in every:
                    refuse(f"{name} has no twin under main/ to follow. Build both with the same code.", place)
            elif not name.startswith("main/") and (
                idle or (on_workers and (name in trained or name in self._assigned))
            ):
                refuse(
                    f"{name} lies outside main/, which holds all that is trained and sent to workers. Build it there.",
                    place,
                )
            elif idle:
                self._interceptor.warnings[
                    f"{place}: no loss trains {name}. If that is meant, pass trainable=False."
                ] = None

    def _check_collections(self, used: set[tf.Operation]) -> None:
        for collection, value, place in self._interceptor.effects.entries:
            if collection == tf.GraphKeys.SUMMARIES:
                self._interceptor.warnings[
                    f"{place}: graphrl writes no tf.summary. Log it through Objective's stats."
                ] = None
            elif collection not in (_REGULARIZERS, tf.GraphKeys.UPDATE_OPS) and _is_unused(value, used):
                refuse(
                    f"nothing reads the collection {collection!r}. Add a penalty to "
                    "tf.GraphKeys.REGULARIZATION_LOSSES, and an assignment to tf.GraphKeys.UPDATE_OPS.",
                    place,
                )


def _is_unused(value: object, used: set[tf.Operation]) -> bool:
    return isinstance(value, tf.Tensor) and value.op not in used
