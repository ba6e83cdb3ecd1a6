"""Listing the machine's NVIDIA GPUs and their libraries, without importing TensorFlow."""

import ctypes
import itertools
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import psutil


def visible() -> list[str]:
    """Return an id for each GPU that this process may use, in the form that CUDA_VISIBLE_DEVICES takes."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return _query_nvidia_smi("uuid")
    return list(itertools.takewhile(lambda name: name not in ("", "-1"), map(str.strip, listed.split(","))))


def driver_version() -> str | None:
    return next(iter(_query_nvidia_smi("driver_version")), None)


def library_versions() -> dict[str, str | None]:
    """Return the versions of NVIDIA's libraries that this process has loaded. TensorFlow's build does not name them."""
    loaded = [Path(mapping.path) for mapping in psutil.Process().memory_maps()]

    def version(name: str, read: Callable[[ctypes.CDLL], str]) -> str | None:
        libraries = [ctypes.CDLL(str(path)) for path in loaded if path.name.startswith(f"lib{name}.so")]
        return ", ".join(sorted(set(map(read, libraries)))) or None

    return {
        "cuda": version("cudart", _runtime_version),
        "cublas": version("cublasLt", lambda library: _version_from_properties(library.cublasLtGetProperty)),
        "cudnn": version("cudnn", lambda library: _version_from_properties(library.cudnnGetProperty)),
    }


def _runtime_version(cudart: ctypes.CDLL) -> str:
    cudart.cudaRuntimeGetVersion(ctypes.byref(number := ctypes.c_int()))
    return f"{number.value // 1000}.{number.value % 1000 // 10}"


def _version_from_properties(get_property: Callable[..., int]) -> str:
    parts = [ctypes.c_int() for _ in ("major", "minor", "patch")]
    for index, part in enumerate(parts):
        get_property(index, ctypes.byref(part))
    return ".".join(str(part.value) for part in parts)


def _query_nvidia_smi(field: str) -> list[str]:
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []
