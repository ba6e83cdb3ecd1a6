"""Listing the machine's NVIDIA GPUs without importing TensorFlow."""

import itertools
import os
import subprocess


def visible() -> list[str]:
    """Return an id for each GPU that this process may use, in the form that CUDA_VISIBLE_DEVICES takes."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return _query_nvidia_smi("uuid")
    return list(itertools.takewhile(lambda name: name not in ("", "-1"), map(str.strip, listed.split(","))))


def driver_version() -> str | None:
    return next(iter(_query_nvidia_smi("driver_version")), None)


def _query_nvidia_smi(field: str) -> list[str]:
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []
