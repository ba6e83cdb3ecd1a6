import numpy as np

from graphrl.core.state import Stateful


class Counter(Stateful):
    state_keys = {"counts": "_counts", "rng": "_rng"}

    def __init__(self, seed):
        self._counts, self._rng = {"a": [np.zeros(2)]}, np.random.default_rng(seed)

    def step(self):
        self._counts["a"][0] += self._rng.random(2)
        return self._counts["a"][0].tolist()


def test_a_restored_part_goes_on_alike_and_shares_no_memory_with_its_state():
    """A checkpoint's large arrays are read-only views of its file, and `get_state` returns live arrays."""
    first, second = Counter(0), Counter(1)
    first.step()
    second.set_state(first.get_state())
    assert [first.step(), first.step()] == [second.step(), second.step()]
