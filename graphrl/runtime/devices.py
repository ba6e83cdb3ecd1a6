"""Choosing the learner's device, and configuring a session for it."""

from __future__ import annotations

from graphrl.backend import tf
from graphrl.config.settings import Settings
from graphrl.errors import InputError, install_hint

CPU = "/cpu:0"


def pick(device: str) -> str:
    """TensorFlow's name for a value of the `device` setting."""
    gpus = 0 if device == "cpu" else len(tf.config.list_physical_devices("GPU"))
    if device in ("cpu", "auto") and not gpus:
        return CPU
    index = int(device.partition(":")[2] or 0)
    if not gpus:
        raise InputError(
            f"device is {device}, but TensorFlow finds no GPU. Use --device cpu. If the machine has an NVIDIA GPU, "
            f"it needs the gpu extra. {install_hint('gpu')}"
        )
    if index >= gpus:
        raise InputError(f"device is {device}, but the GPUs here are gpu:0 to gpu:{gpus - 1}. Pick one of those.")
    tf.compat.v2.config.experimental.enable_op_determinism()
    return f"/gpu:{index}"


def session_config(settings: Settings, device: str) -> tf.ConfigProto:
    config = tf.ConfigProto(
        intra_op_parallelism_threads=settings.intra_op_threads or 1,
        inter_op_parallelism_threads=settings.inter_op_threads or 1,
        use_per_session_threads=True,
        allow_soft_placement=True,  # A few integer ops have no GPU kernel.
    )
    config.gpu_options.allow_growth = True
    kind, _, index = device.partition(":")
    if kind == "/cpu":
        config.device_count.update({"CPU": int(index) + 1, "GPU": 0})
    # This pass merges additions into AddN, which starts from whichever input buffer happens to be free. With ops
    # running in parallel, the order of the sum would then depend on timing.
    rewrites = config.graph_options.rewrite_options
    rewrites.arithmetic_optimization = rewrites.OFF
    return config
