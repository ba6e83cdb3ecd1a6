"""Choosing the learner's device, and configuring a session for it."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from graphrl.config.settings import OnlineSettings, Settings
from graphrl.core import backend, gpus
from graphrl.core.backend import tf
from graphrl.core.environment_variables import environment
from graphrl.core.errors import InputError, install_hint

CPU = "/cpu:0"

_NOT_DETERMINISTIC = re.compile(r"[^:\n]*[Dd]eterminis[^.\n]*\.?")
_OUT_OF_MEMORY = re.compile(r"\bOOM\b|[Oo]ut of memory|OUT_OF_MEMORY|ALLOC_FAILED|ALLOCATION_FAILED")


def pick(device: str) -> str:
    """Return TensorFlow's device string for a value of the `device` setting."""
    count = 0 if device == "cpu" else len(tf.config.list_physical_devices("GPU"))
    if device in ("cpu", "auto") and not count:
        return CPU
    index = int(device.partition(":")[2] or 0)
    if not count:
        raise InputError(
            f"device is {device}, but TensorFlow finds no GPU. Use --device cpu. If the machine has an NVIDIA GPU, "
            f"it needs the gpu extra. {install_hint('gpu')}{_why_no_gpu()}"
        )
    if index >= count:
        raise InputError(f"device is {device}, but the GPUs here are gpu:0 to gpu:{count - 1}. Choose one of those.")
    return f"/gpu:{index}"


def for_worker(settings: OnlineSettings) -> str:
    """Return a worker's device: the GPU that Ray has given it, if TensorFlow can use that."""
    return pick("auto") if settings.worker_resources.get("GPU") else CPU


def _why_no_gpu() -> str:
    """Ask a new process why there is no GPU. TensorFlow logs the reason once, at a level that is fixed on import."""
    if not tf.test.is_built_with_cuda():
        return " This TensorFlow was built without CUDA."
    verbose = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
    command = [sys.executable, "-c", "import tensorflow as tf; tf.config.list_physical_devices()"]
    stderr = subprocess.run(command, env=verbose, capture_output=True, text=True, errors="replace").stderr
    lines = [line.partition("] ")[2].partition("; LD_LIBRARY_PATH")[0] for line in stderr.splitlines()]
    reasons = [line for line in lines if re.search("cuInit|Could not|Cannot dlopen|Ignoring|CUDA_VISIBLE", line)]
    return f" (TensorFlow says: {' '.join(list(dict.fromkeys(reasons))[:3])})" if reasons else ""


def placement(device: str) -> str:
    """Return the device string for the graph. A session with one visible GPU always calls it `/gpu:0`."""
    return "/gpu:0" if _is_gpu(device) and backend.gpus_hidden_from_eager() else device


def describe(device: str) -> dict[str, Any] | None:
    """Return the GPU's model and library versions, on which its results can depend. Return None for a CPU."""
    if not _is_gpu(device):
        return None
    gpu = tf.config.list_physical_devices("GPU")[_index(device)]
    return {
        "model": tf.config.experimental.get_device_details(gpu).get("device_name"),
        "driver": gpus.driver_version(),
        **gpus.library_versions(),
    }


@contextlib.contextmanager
def gpu_numerics(settings: Settings, device: str) -> Iterator[None]:
    """On a GPU, turn on deterministic ops and apply the `tf32` setting. Both are process-wide, so they are restored."""
    with contextlib.ExitStack() as undo:
        if _is_gpu(device):
            from graphrl.core.tf_internals import config

            undo.callback(config.enable_tensor_float_32_execution, config.tensor_float_32_execution_enabled())
            config.enable_tensor_float_32_execution(settings.tf32)
            if not config.is_op_determinism_enabled():
                config.enable_op_determinism()
                undo.callback(config.disable_op_determinism)
        yield


def _is_gpu(device: str) -> bool:
    return device.startswith("/gpu")


def _index(device: str) -> int:
    return int(device.partition(":")[2])


def failure(error: BaseException, *, on_gpu: bool) -> str | None:
    """Return a message if TensorFlow has run out of memory or lacks a deterministic op, or else None."""
    if not isinstance(error, tf.errors.OpError):
        return None
    if isinstance(error, tf.errors.UnimplementedError) and (found := _NOT_DETERMINISTIC.search(error.message)):
        return f"An op does not repeat on a GPU. Replace it, or use --device cpu. (TensorFlow says: {found[0].strip()})"
    if _OUT_OF_MEMORY.search(error.message):
        owner, cure = ("GPU", "Free some of it or use --device cpu") if on_gpu else ("machine", "Free some of it")
        return f"The {owner} ran out of memory. {cure}, or start again with a lower batch_size."
    return None


def open_session(graph: tf.Graph, settings: Settings, device: str) -> tf.Session:
    """Open a session. On a GPU, a call waits only for what it fetches, so that the host can work meanwhile."""
    with environment({"TF_SYNC_ON_FINISH": "0"} if _is_gpu(device) else {}):
        return tf.Session(graph=graph, config=session_config(settings, device))


def session_config(settings: Settings, device: str) -> tf.ConfigProto:
    config = tf.ConfigProto(
        intra_op_parallelism_threads=settings.intra_op_threads or 1,
        inter_op_parallelism_threads=settings.inter_op_threads or 1,
        use_per_session_threads=True,
        allow_soft_placement=True,  # A few integer ops have no GPU kernel.
    )
    config.gpu_options.allow_growth = True
    # With a stream of its own, each feed would make the host wait for all the GPU's earlier work.
    streams = config.gpu_options.experimental.stream_merge_options
    streams.merge_host_to_device_stream = streams.merge_device_to_host_stream = True
    if not _is_gpu(device):
        config.device_count.update({"CPU": _index(device) + 1, "GPU": 0})
    elif backend.gpus_hidden_from_eager():
        config.gpu_options.visible_device_list = str(_index(device))
    # This pass merges additions into AddN, which starts from whichever input buffer happens to be free. With ops
    # running in parallel, the order of the sum would then depend on timing.
    rewrites = config.graph_options.rewrite_options
    rewrites.arithmetic_optimization = rewrites.OFF
    return config
