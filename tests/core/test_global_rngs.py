import random

import numpy as np

from graphrl.core import global_rngs
from graphrl.core.global_rngs import GlobalGenerators


def draws(*others):
    return [random.random(), np.random.random(), *(other.random() for other in others)]


def test_a_seeded_block_repeats_and_leaves_the_callers_draws_unchanged():
    random.seed(1)
    np.random.seed(1)
    expected = draws()
    random.seed(1)
    np.random.seed(1)
    results = []
    for seed in (5, 5, 6):
        with global_rngs.seeded(seed, without_entropy=True):
            results.append(draws(np.random.default_rng()))
    assert results[0] == results[1] and not set(results[0]) & set(results[2])
    assert draws() == expected


def test_an_instance_continues_its_draws_after_a_swap_and_after_a_restore():
    others = [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)]
    GlobalGenerators(3, others).take()
    expected = [draws(*others) for _ in range(2)]

    (interrupted := GlobalGenerators(3, others)).take()
    assert draws(*others) == expected[0]
    state = interrupted.get_state()
    with global_rngs.seeded(9):
        draws(*others)
    assert draws(*others) == expected[1]

    (restored := GlobalGenerators(4, others)).set_state(state)
    restored.take()
    assert draws(*others) == expected[1]
