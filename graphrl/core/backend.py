"""`tf`, which is `tensorflow.compat.v1`, imported on first use so that settings can be read without it."""

import contextlib
import ctypes
import functools
import gc
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

__all__ = ["tf"]


@functools.cache
def prepare() -> bool:
    """Set the process up for TensorFlow, and return whether sessions will get the thread counts they ask for.

    TensorFlow's intra-op pool belongs to the process and is sized by whoever uses it first, and an XLA loop's
    results depend on that size. The override gives each session its own pool, but is read only once.
    """
    in_time = os.environ.get("TF_OVERRIDE_GLOBAL_THREADPOOL") == "1" or not _pool_exists()
    if in_time:
        os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "1"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # A card's allocator reads its options once, and tf.cond or tf.function may make it before any session does.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if sys.platform == "linux" and platform.machine() == "x86_64" and "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Its matrix products use AVX-512; Eigen's stop at AVX.
    _keep_freed_memory()
    return in_time


_is_ours = False


def own_the_process() -> None:
    """Tell that no other program shares this process. TensorFlow's eager context, which graph building starts, is then
    kept from opening every card, and each session opens the one that it uses. That cannot be undone."""
    global _is_ours
    _is_ours = _is_ours or "tensorflow" not in sys.modules


def gpus_are_for_sessions() -> bool:
    return _is_ours


def _pool_exists() -> bool:
    if "tensorflow" not in sys.modules:
        return False
    try:
        names = [(task / "comm").read_text() for task in Path("/proc/self/task").iterdir()]
    except OSError:
        return True  # No way to tell, so claim nothing.
    return any(name.startswith("tf_") for name in names)


def _keep_freed_memory() -> None:
    """Stop glibc from handing each update's buffers back to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # Parameter numbers from malloc.h.
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 256 << 20)


@contextlib.contextmanager
def stderr_only_on_failure() -> Iterator[None]:
    """TensorFlow's libraries write to descriptor 2 before they read their log level."""
    with tempfile.TemporaryFile() as sink:
        stderr = os.dup(2)
        os.dup2(sink.fileno(), 2)
        try:
            yield
        except Exception:
            sink.seek(0)
            os.write(stderr, sink.read())
            raise
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


@contextlib.contextmanager
def _hurried() -> Iterator[None]:
    """TensorFlow's import would load all of Keras ahead of time, unless told that it is missing; it is then loaded on
    first use. And the cycle collector would go over the new modules again and again, to find nothing."""
    keras, collecting = "keras.src.optimizers", gc.isenabled()
    modules: dict[str, Any] = sys.modules
    modules.setdefault(keras, None)
    gc.disable()
    try:
        yield
    finally:
        if modules.get(keras) is None:
            modules.pop(keras, None)
        if collecting:
            gc.enable()


@functools.cache
def load() -> Any:
    prepare()
    first = "tensorflow" not in sys.modules
    with stderr_only_on_failure(), _hurried():
        import tensorflow.compat.v1 as module

        module.config.list_physical_devices()  # The search for CUDA is noisy too.
    if _is_ours:
        module.config.set_visible_devices([], "GPU")
    if first:
        module.get_logger().setLevel("ERROR")  # Each v1 symbol would announce that it is deprecated.
    from graphrl.tf1_compat import layers

    layers.install(module)
    return module


@contextlib.contextmanager
def version_2_graphs() -> Iterator[None]:
    """TF1 code often begins with `tf.disable_v2_behavior()`. graphrl's graphs need two things that it turns off."""
    load()
    from graphrl.core.tf_internals import control_flow_util, tensor_shape

    before = tensor_shape._TENSORSHAPE_V2_OVERRIDE, control_flow_util.ENABLE_CONTROL_FLOW_V2
    tensor_shape._TENSORSHAPE_V2_OVERRIDE = control_flow_util.ENABLE_CONTROL_FLOW_V2 = True
    try:
        yield
    finally:
        tensor_shape._TENSORSHAPE_V2_OVERRIDE, control_flow_util.ENABLE_CONTROL_FLOW_V2 = before


class _Lazy:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Pickling and introspection must not trigger the import.
            raise AttributeError(name)
        return getattr(load(), name)


if TYPE_CHECKING:
    import tensorflow.compat.v1 as tf
else:
    tf = _Lazy()
