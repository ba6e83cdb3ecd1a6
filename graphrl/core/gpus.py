"""The machine's NVIDIA cards, as far as they can be known without TensorFlow."""

import itertools
import os
import subprocess


def visible() -> list[str]:
    """The names by which CUDA_VISIBLE_DEVICES can pick each card that this process may use."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return _ask("uuid")
    return list(itertools.takewhile(lambda name: name not in ("", "-1"), map(str.strip, listed.split(","))))


def driver_version() -> str | None:
    return next(iter(_ask("driver_version")), None)


def _ask(field: str) -> list[str]:
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []
