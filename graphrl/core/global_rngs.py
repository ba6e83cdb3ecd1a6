"""Seeding and saving the global random generators, for users' code that draws from them.

These are Python's `random`, `np.random`, and any generator that a user's module keeps at its top level.
"""

from __future__ import annotations

import contextlib
import random
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from graphrl.core.state import State, Stateful

GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)

_BIT_GENERATOR_MODULE: Any = np.random.bit_generator
_OS_ENTROPY = _BIT_GENERATOR_MODULE.randbits

_active: GlobalGenerators | None = None
_caller_states: Any = None  # The calling program's states, while an instance is active.
_lock = threading.Lock()  # Held while an instance is active, so that runs in two threads do not mix their draws.
_locking_thread = 0


class GlobalGenerators(Stateful):
    """A private set of states for the global generators, such as those of one environment.

    `take` swaps the states in. They stay until another instance is swapped in or `release` is called, because a swap
    costs as much as a step of a small environment.

    Args:
        seed: The seed of all the initial states.
        others: Module-level generators to swap along with the two global ones.
        without_entropy: Seed a new, unseeded NumPy generator from Python's `random` instead of the OS.
    """

    def __init__(self, seed: int, others: Sequence[Any] = (), *, without_entropy: bool = False) -> None:
        self._python, self._numpy = random.Random(seed).getstate(), np.random.MT19937(seed)
        self._entropy = random.getrandbits if without_entropy else _OS_ENTROPY
        self._others, self._stashed = others, [_seeded_state(one, seed, i) for i, one in enumerate(others)]

    def take(self) -> None:
        """Make the global generators draw from this instance's states."""
        global _active, _caller_states, _locking_thread
        if _locking_thread != threading.get_ident():
            _lock.acquire()
            _locking_thread = threading.get_ident()
            _caller_states = random.getstate(), get_bit_generator(), np.random.get_state(legacy=False)
        if _active is not self:
            if _active:
                _active._swap_out()
            random.setstate(self._python)
            self._swap_others()
            _active, _BIT_GENERATOR_MODULE.randbits = self, self._entropy
        # This drops NumPy's cached normal draw. Doing so on every call makes results independent of when swaps occur.
        set_bit_generator(self._numpy)

    def _swap_out(self) -> None:
        self._python = random.getstate()
        self._swap_others()

    def _swap_others(self) -> None:
        for i, generator in enumerate(self._others):
            state, self._stashed[i] = self._stashed[i], generator_state(generator)
            set_generator_state(generator, state)

    def seed(self, seed: int) -> None:
        self.take()
        random.seed(seed)
        np.random.seed(seed)
        for i, generator in enumerate(self._others):
            set_generator_state(generator, _seeded_state(generator, seed, i))

    def get_state(self) -> State:
        version, words, gauss_next = random.getstate() if _active is self else self._python
        state = {"python": [version, np.array(words, np.uint32), gauss_next], "numpy": self._numpy.state}
        others = list(map(generator_state, self._others)) if _active is self else list(self._stashed)
        return state | ({"others": others} if others else {})

    def set_state(self, state: State) -> None:
        release()
        version, words, gauss_next = state["python"]
        self._python, self._numpy.state = (version, tuple(words.tolist()), gauss_next), state["numpy"]
        if len(state.get("others", ())) == len(self._others):
            self._stashed = list(state.get("others", ()))


def release() -> None:
    """Restore the global generators to the states that the calling program left them in."""
    global _active, _locking_thread
    if _locking_thread == threading.get_ident():
        if _active:
            _active._swap_out()
        random.setstate(_caller_states[0])
        set_bit_generator(_caller_states[1])
        np.random.set_state(_caller_states[2])
        _active, _locking_thread, _BIT_GENERATOR_MODULE.randbits = None, 0, _OS_ENTROPY
        _lock.release()


@contextlib.contextmanager
def seeded(seed: int, *, without_entropy: bool = False) -> Iterator[None]:
    """Seed the global generators for the duration of the block, and restore them afterwards."""
    before = _active if _locking_thread == threading.get_ident() else None
    GlobalGenerators(seed, without_entropy=without_entropy).take()
    try:
        yield
    finally:
        if before:
            before.take()
        else:
            release()


def generator_state(generator: Any) -> Any:
    """Return the state of a generator of any of the `GENERATOR_TYPES`."""
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.bit_generator.state if isinstance(generator, np.random.Generator) else generator.get_state(False)


def set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        generator.set_state(state)


def _seeded_state(generator: Any, seed: int, index: int) -> Any:
    if isinstance(generator, random.Random):
        return random.Random(f"{seed} {index}").getstate()
    is_modern = isinstance(generator, np.random.Generator)
    bits = type(generator.bit_generator if is_modern else generator._bit_generator)([seed, index + 1])
    return bits.state if is_modern else np.random.RandomState(bits).get_state(legacy=False)
