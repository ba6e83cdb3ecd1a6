"""The generators that a whole process shares, for users' code that draws from them: Python's and NumPy's global ones,
and any that a module keeps for itself."""

from __future__ import annotations

import contextlib
import random
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from graphrl.core.state import State, Stateful

KINDS = (np.random.Generator, np.random.RandomState, random.Random)

_BITS: Any = np.random.bit_generator
_ENTROPY = _BITS.randbits

_holder: GlobalGenerators | None = None
_callers: Any = None  # The program's own states, while it is not the holder.
_lock = threading.Lock()  # It is held along with them, so that runs in two threads take turns.
_thread = 0


class GlobalGenerators(Stateful):
    """One owner's states of them. They stay in place until another owner takes the generators, or `give_back` is
    called, because a swap costs as much as a small environment's step.

    `others` are those of modules. `without_entropy`, a new NumPy generator gets its seed from Python's global one.
    """

    def __init__(self, seed: int, others: Sequence[Any] = (), *, without_entropy: bool = False) -> None:
        self._python, self._numpy = random.Random(seed).getstate(), np.random.MT19937(seed)
        self._entropy = random.getrandbits if without_entropy else _ENTROPY
        self._others, self._aside = others, [_seeded_state(one, seed, i) for i, one in enumerate(others)]

    def take(self) -> None:
        global _holder, _callers, _thread
        if _thread != threading.get_ident():
            _lock.acquire()
            _thread = threading.get_ident()
            _callers = random.getstate(), get_bit_generator(), np.random.get_state(legacy=False)
        if _holder is not self:
            if _holder:
                _holder._leave()
            random.setstate(self._python)
            self._swap_others()
            _holder, _BITS.randbits = self, self._entropy
        # It drops NumPy's spare normal draw. Doing so every time keeps results the same whenever the swaps happen.
        set_bit_generator(self._numpy)

    def _leave(self) -> None:
        self._python = random.getstate()
        self._swap_others()

    def _swap_others(self) -> None:
        for i, generator in enumerate(self._others):
            state, self._aside[i] = self._aside[i], state_of(generator)
            set_state_of(generator, state)

    def seed(self, seed: int) -> None:
        self.take()
        random.seed(seed)
        np.random.seed(seed)
        for i, generator in enumerate(self._others):
            set_state_of(generator, _seeded_state(generator, seed, i))

    def get_state(self) -> State:
        version, words, spare = random.getstate() if _holder is self else self._python
        state = {"python": [version, np.array(words, np.uint32), spare], "numpy": self._numpy.state}
        others = list(map(state_of, self._others)) if _holder is self else list(self._aside)
        return state | ({"others": others} if others else {})

    def set_state(self, state: State) -> None:
        give_back()
        version, words, spare = state["python"]
        self._python, self._numpy.state = (version, tuple(words.tolist()), spare), state["numpy"]
        if len(state.get("others", ())) == len(self._others):
            self._aside = list(state.get("others", ()))


def give_back() -> None:
    """Return the generators to the program that called graphrl, as it left them."""
    global _holder, _thread
    if _thread == threading.get_ident():
        if _holder:
            _holder._leave()
        random.setstate(_callers[0])
        set_bit_generator(_callers[1])
        np.random.set_state(_callers[2])
        _holder, _thread, _BITS.randbits = None, 0, _ENTROPY
        _lock.release()


@contextlib.contextmanager
def seeded(seed: int, *, without_entropy: bool = False) -> Iterator[None]:
    """What is drawn inside follows from `seed`, and leaves no trace outside."""
    before = _holder if _thread == threading.get_ident() else None
    GlobalGenerators(seed, without_entropy=without_entropy).take()
    try:
        yield
    finally:
        before.take() if before else give_back()


def state_of(generator: Any) -> Any:
    """Of one of the `KINDS`."""
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.bit_generator.state if isinstance(generator, np.random.Generator) else generator.get_state(False)


def set_state_of(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        generator.set_state(state)


def _seeded_state(generator: Any, seed: int, index: int) -> Any:
    if isinstance(generator, random.Random):
        return random.Random(f"{seed} {index}").getstate()
    is_new = isinstance(generator, np.random.Generator)
    bits = type(generator.bit_generator if is_new else generator._bit_generator)([seed, index + 1])
    return bits.state if is_new else np.random.RandomState(bits).get_state(legacy=False)
