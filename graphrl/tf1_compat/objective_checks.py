"""Checks of a user's objective for variables and side effects that no loss, update or checkpoint would cover."""

from __future__ import annotations

from collections.abc import Callable

from graphrl.core.backend import tf
from graphrl.graph import variables
from graphrl.graph.networks import FROZEN
from graphrl.graph.objective import Objective
from graphrl.tf1_compat import tracing
from graphrl.tf1_compat.errors import raise_unsupported
from graphrl.tf1_compat.interceptor import Interceptor, network_of
from graphrl.tf1_compat.side_effects import CollectionEntry
from graphrl.tf1_compat.variables import UNSEEDED_REASON
from graphrl.user_code import error_hints

_REGULARIZERS = "regularization_losses"


class ObjectiveChecker:
    """Checks an objective, and finds the regularization penalty of each of its losses.

    `build` must build the objective in the outer graph, where variables can be identified by their names.
    """

    def __init__(self, interceptor: Interceptor, build: Callable[[], Objective], *, on_workers: bool) -> None:
        """Construct it right after a first pass. A second pass shows whether the code builds the same constants."""
        self._interceptor, first = interceptor, interceptor.constants
        objective = build()
        second = interceptor.constants
        new_locations = [location for key, location in second.items() if key not in first]
        if new_locations and first.keys() - second.keys():
            interceptor.inexact_reasons.append(UNSEEDED_REASON.format(location=new_locations[0]))
        self._assigned, losses = dict(interceptor.side_effects.assigned), objective.losses.values()
        self._loss_ops = tracing.ancestors(x for loss in losses for x in (loss.value, loss.auxiliary) if x is not None)
        self._trained = {
            name: set(map(variables.name_of, variables.under(*loss.scopes, trainable=True)))
            for name, loss in objective.losses.items()
        }
        self._check_variables(on_workers)
        self._check_collections(self._loss_ops | tracing.ancestors(objective.stats.values()))
        self._term_count, self._terms_by_loss = len(self._terms()), self._assign_terms()

    def penalties(self) -> dict[str, tf.Tensor]:
        """Return the sum of each loss's regularization terms in the latest pass."""
        terms = self._terms()
        if len(terms) != self._term_count:
            raise_unsupported("the regularization losses differ between calls. Pass regularizer= to each variable.")
        return {
            name: tf.add_n([tf.reduce_sum(tf.cast(terms[i].value, tf.float32)) for i in indices])
            for name, indices in self._terms_by_loss.items()
        }

    def check_policy_consistency(self, action: tf.Tensor, algo: str) -> None:
        """Raise if noise or batch statistics would make the trained policy differ from the one that acted."""
        networks = set(map(network_of, tracing.variable_names(tracing.ancestors([action]))))
        draws = self._interceptor.random_ops.draws
        found = [(draw.scope, draw.location) for op, draw in draws.items() if self._is_used(op)]
        found += self._assigned.items()
        found += [where for op, where in self._interceptor.batch_means.items() if op in self._loss_ops]
        for name, location in found:
            if network_of(name) in networks:
                raise_unsupported(
                    f"with dropout, noise or batch norm, the policy that {algo} trains is not the one that acted, so "
                    "its first probability ratio would not be 1. Use them only in value_network, or change algorithm.",
                    location,
                )

    def check_no_assignments(self) -> None:
        """Raise if the code assigns to a variable, since workers that send only gradients would lose the value."""
        if self._assigned:
            name, location = next(iter(self._assigned.items()))
            raise_unsupported(
                f"{name} is a statistic, but workers send only gradients. Set worker_mode to rollouts.", location
            )

    def _is_used(self, op: tf.Operation) -> bool:
        """Return whether a loss depends on the op, directly or through a branch of `tf.cond`."""
        if not op.graph.building_function:
            return op in self._loss_ops
        branches = {x.func.name for used in self._loss_ops if "If" in used.type for x in used.node_def.attr.values()}
        return any(op.graph.name in name for name in branches)

    def _terms(self) -> list[CollectionEntry]:
        return [entry for entry in self._interceptor.side_effects.entries if entry.collection == _REGULARIZERS]

    def _assign_terms(self) -> dict[str, list[int]]:
        """Return the indices of the regularization terms that each loss gets.

        A term goes to the first loss that trains each of its variables, unless the objective already includes it.
        Identical terms, from a network that is called twice, count once.
        """
        terms = [tf.convert_to_tensor(entry.value) for entry in self._terms()]
        for entry in self._terms():
            if getattr(entry.value, "graph", None) not in (None, tf.get_default_graph()):
                raise_unsupported("this adds a regularization loss in a tf.cond or loop. Move it out.", entry.location)
        counted = {tracing.fingerprint(term) for term in terms if term.op in self._loss_ops}
        by_loss: dict[str, list[int]] = {}
        for i, term in enumerate(terms):
            fingerprint = tracing.fingerprint(term)
            if fingerprint in counted:
                continue
            counted.add(fingerprint)
            unclaimed = tracing.variable_names(tracing.ancestors([term], for_gradient=True))
            for name, trained in self._trained.items():
                if unclaimed & trained:
                    by_loss.setdefault(name, []).append(i)
                    unclaimed -= trained
        return by_loss

    def _check_variables(self, on_workers: bool) -> None:
        saved = {variables.name_of(var): var for var in tf.global_variables()}
        trained, read = set().union(*self._trained.values()), tracing.variable_names(self._loss_ops)
        tracker, warn = self._interceptor.variables, self._interceptor.warn
        for name, location in tracker.locations.items():
            if name not in saved:
                raise_unsupported(
                    f"{name} is not a global variable, so it is not saved. Remove collections=.", location
                )
            if name in read and name not in tracker.requested:
                problem = f"{name} is kept from an earlier call, so all networks and targets share it."
                raise_unsupported(f"{problem} {error_hints.INSIDE_HINT}", location)
            if name.startswith("target/"):
                if f"main{name.removeprefix('target')}" not in saved:
                    raise_unsupported(
                        f"{name} has no counterpart under main/. Build both with the same code.", location
                    )
                continue
            in_main, is_assigned = name.startswith("main/"), name in self._assigned
            if in_main and name.endswith("/moving_variance") and not is_assigned and not name.startswith(FROZEN):
                warn(location, "this batch norm's statistics never update. Pass it the function's `training` argument.")
            is_untrained = saved[name].trainable and name not in trained
            if not in_main and (is_untrained or (on_workers and (name in trained or is_assigned))):
                problem = f"{name} is outside main/, the scope that is trained and sent to workers."
                raise_unsupported(f"{problem} Build it there.", location)
            if is_untrained:
                warn(location, f"no loss trains {name}. If that is intended, pass trainable=False.")

    def _check_collections(self, used: set[tf.Operation]) -> None:
        for collection, value, location in self._interceptor.side_effects.entries:
            is_unused = isinstance(value, tf.Tensor) and value.op not in used
            if collection == tf.GraphKeys.SUMMARIES:
                self._interceptor.warn(location, "graphrl ignores tf.summary. Log the value in Objective's stats.")
            elif is_unused and collection not in (_REGULARIZERS, tf.GraphKeys.UPDATE_OPS):
                raise_unsupported(
                    f"nothing reads the collection {collection!r}. Add a penalty to "
                    "tf.GraphKeys.REGULARIZATION_LOSSES, and an assignment to tf.GraphKeys.UPDATE_OPS.",
                    location,
                )
