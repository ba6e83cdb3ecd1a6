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

_gpus_hidden = False


@functools.cache
def prepare() -> bool:
    """Set TensorFlow's environment variables, and return whether sessions will get the thread counts they ask for.

    TensorFlow's intra-op pool is shared by the process and sized by its first user, and the results of an XLA loop
    depend on that size. The override gives each session its own pool, but TensorFlow reads it only once.
    """
    in_time = os.environ.get("TF_OVERRIDE_GLOBAL_THREADPOOL") == "1" or not _thread_pool_exists()
    if in_time:
        os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "1"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # The GPU allocator reads its options once, and tf.cond or tf.function may create it before any session does.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if sys.platform == "linux" and platform.machine() == "x86_64" and "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # oneDNN multiplies with AVX-512; Eigen stops at AVX.
    _keep_freed_memory()
    return in_time


def hide_gpus_from_eager() -> None:
    """Hide all GPUs from TensorFlow's eager context, so that each session opens only the GPU that it uses.

    Building a graph starts the eager context, which would open every GPU. This cannot be undone, so call it only where
    no user's program shares the process. It has no effect once TensorFlow has been imported.
    """
    global _gpus_hidden
    _gpus_hidden = _gpus_hidden or "tensorflow" not in sys.modules


def gpus_hidden_from_eager() -> bool:
    return _gpus_hidden


def _thread_pool_exists() -> bool:
    if "tensorflow" not in sys.modules:
        return False
    try:
        names = [(task / "comm").read_text() for task in Path("/proc/self/task").iterdir()]
    except OSError:
        return True  # Without /proc, assume the worst.
    return any(name.startswith("tf_") for name in names)


def _keep_freed_memory() -> None:
    """Stop glibc from returning each update's buffers to the kernel, only to page-fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # Parameter numbers from malloc.h.
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 256 << 20)


@contextlib.contextmanager
def stderr_only_on_failure() -> Iterator[None]:
    """Hide file descriptor 2 unless the block raises. TensorFlow writes there before it reads its log level."""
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
def _fast_import() -> Iterator[None]:
    """Speed up TensorFlow's import by deferring Keras and pausing the garbage collector.

    TensorFlow imports all of Keras up front unless Keras appears to be missing; it is then loaded on first use. The
    garbage collector would scan the new modules repeatedly and find nothing.
    """
    keras, gc_was_enabled = "keras.src.optimizers", gc.isenabled()
    modules: dict[str, Any] = sys.modules
    modules.setdefault(keras, None)
    gc.disable()
    try:
        yield
    finally:
        if modules.get(keras) is None:
            modules.pop(keras, None)
        if gc_was_enabled:
            gc.enable()


@functools.cache
def load() -> Any:
    """Import and return `tensorflow.compat.v1`, quietly and with graphrl's `tf.layers` installed."""
    prepare()
    is_first_import = "tensorflow" not in sys.modules
    with stderr_only_on_failure(), _fast_import():
        import tensorflow.compat.v1 as module

        module.config.list_physical_devices()  # The search for CUDA is noisy too.
    if _gpus_hidden:
        module.config.set_visible_devices([], "GPU")
    if is_first_import:
        module.get_logger().setLevel("ERROR")  # Each v1 symbol would announce that it is deprecated.
    from graphrl.tf1_compat import layers

    layers.install(module)
    return module


@contextlib.contextmanager
def v2_graph_behavior() -> Iterator[None]:
    """Enable TF2 shapes and control flow, which graphrl needs and a user's `tf.disable_v2_behavior()` turns off."""
    load()
    from graphrl.core.tf_internals import control_flow_util, tensor_shape

    before = tensor_shape._TENSORSHAPE_V2_OVERRIDE, control_flow_util.ENABLE_CONTROL_FLOW_V2
    tensor_shape._TENSORSHAPE_V2_OVERRIDE = control_flow_util.ENABLE_CONTROL_FLOW_V2 = True
    try:
        yield
    finally:
        tensor_shape._TENSORSHAPE_V2_OVERRIDE, control_flow_util.ENABLE_CONTROL_FLOW_V2 = before


class _LazyTensorFlow:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Pickling and introspection must not trigger the import.
            raise AttributeError(name)
        return getattr(load(), name)


if TYPE_CHECKING:
    import tensorflow.compat.v1 as tf
else:
    tf = _LazyTensorFlow()
