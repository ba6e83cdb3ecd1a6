"""Flushing subnormal floats to 0 in the caller's thread, as XLA and TensorFlow's own threads do.

Adam's moments for a dead unit decay into subnormal numbers and stay there, and Intel's processors are many times slower
on those. Handing the update to one of TensorFlow's threads would avoid them too, but waking it takes 100 µs.
"""

import ctypes
import platform
from collections.abc import Callable
from typing import TypeVar

Out = TypeVar("Out")

_FloatEnv = ctypes.c_uint32 * 8  # glibc's fenv_t on x86-64. The last word is the MXCSR register.
_FLUSH_RESULTS, _FLUSH_INPUTS = 1 << 15, 1 << 6


def flush_subnormals(function: Callable[..., Out]) -> Callable[..., Out]:
    """Wrap a function to run in flush-to-zero mode. The mode is restored, so environments and NumPy never see it."""
    if platform.machine() != "x86_64" or platform.libc_ver()[0] != "glibc":
        return function
    libm = ctypes.PyDLL("libm.so.6")

    def call(*arguments: object) -> Out:
        before = _FloatEnv()
        libm.fegetenv(before)
        during = _FloatEnv.from_buffer_copy(before)
        during[-1] |= _FLUSH_RESULTS | _FLUSH_INPUTS
        try:
            libm.fesetenv(during)
            return function(*arguments)
        finally:
            libm.fesetenv(before)

    return call
