"""The fixed tree in which the workers' gradients are summed. Its root is the learner.

A subtree is a range of workers' indices. The first of them is its head, and the others are divided among the head's
children. Every sum has one order, so its rounding depends on the number of workers, and never on timing or placement.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from graphrl.core.specs import Arrays

FAN_OUT = 4  # The most children of the learner or of a worker. Changing it changes the rounding of larger teams.


def subtrees(workers: range) -> list[range]:
    """Divide consecutive workers into the subtrees below one node, as evenly as possible."""
    count = min(FAN_OUT, len(workers))
    bounds = [len(workers) * i // count for i in range(count + 1)] if count else []
    return [workers[start:stop] for start, stop in itertools.pairwise(bounds)]


def children(workers: range) -> Iterator[tuple[int, list[int]]]:
    """Yield each of the workers below a node, with its own children."""
    for subtree in subtrees(workers):
        yield subtree[0], [below[0] for below in subtrees(subtree[1:])]
        yield from children(subtree[1:])


def add(results: Iterable[Arrays]) -> Arrays:
    """Sum results from left to right. An empty one counts as zero."""
    total: Arrays = {}
    for result in results:
        total = {name: total[name] + array for name, array in result.items()} if total and result else total or result
    return total


def total(results: Sequence[Arrays]) -> Arrays:
    """Sum all workers' results in this process, in the order in which the tree would."""

    def sum_of(subtree: range) -> Arrays:
        return add([results[subtree[0]], *map(sum_of, subtrees(subtree[1:]))])

    return add(map(sum_of, subtrees(range(len(results)))))
