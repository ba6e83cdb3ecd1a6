"""Python's and NumPy's global generators, for users' code that draws from them."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from graphrl.state import State, Stateful

_holder: GlobalGenerators | None = None
_callers: Any = None  # The program's own states, while it is not the holder.


class GlobalGenerators(Stateful):
    """One owner's states of the two. They stay in place until another owner takes the generators, or `give_back` is
    called, because a swap costs as much as a small environment's step."""

    def __init__(self, seed: int) -> None:
        self._python, self._numpy = random.Random(seed).getstate(), np.random.MT19937(seed)

    def take(self) -> None:
        global _holder, _callers
        if _holder is None:
            _callers = random.getstate(), get_bit_generator(), np.random.get_state(legacy=False)
        elif _holder is not self:
            _holder._python = random.getstate()
        if _holder is not self:
            random.setstate(self._python)
            _holder = self
        # It drops NumPy's spare normal draw. Doing so every time keeps results the same whenever the swaps happen.
        set_bit_generator(self._numpy)

    def seed(self, seed: int) -> None:
        self.take()
        random.seed(seed)
        np.random.seed(seed)

    def get_state(self) -> State:
        version, words, spare = random.getstate() if _holder is self else self._python
        return {"python": [version, np.array(words, np.uint32), spare], "numpy": self._numpy.state}

    def set_state(self, state: State) -> None:
        give_back()
        version, words, spare = state["python"]
        self._python, self._numpy.state = (version, tuple(words.tolist()), spare), state["numpy"]


def give_back() -> None:
    """Return the generators to the program that called graphrl, as it left them."""
    global _holder
    if _holder is not None:
        _holder._python, _holder = random.getstate(), None
        random.setstate(_callers[0])
        set_bit_generator(_callers[1])
        np.random.set_state(_callers[2])


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """What is drawn inside follows from `seed`, and leaves no trace outside."""
    before = _holder
    GlobalGenerators(seed).take()
    try:
        yield
    finally:
        before.take() if before else give_back()


@contextlib.contextmanager
def without_entropy() -> Iterator[None]:
    """A NumPy generator that is made without a seed gets one from Python's global generator."""
    module: Any = np.random.bit_generator
    plain, module.randbits = module.randbits, random.getrandbits
    try:
        yield
    finally:
        module.randbits = plain
