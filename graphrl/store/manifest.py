"""The parts of manifest.json that describe a run's software and hardware, which its results can depend on."""

import contextlib
import functools
import os
import platform
import shlex
import sys
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from graphrl.config.settings import Settings
from graphrl.core.version import __version__

_PACKAGES = ("tensorflow", "numpy", "gymnasium", "ray", "mujoco", "box2d", "box2d-py", "ale-py", "envpool")
_ENVIRONMENT_VARIABLES = ("TF_ENABLE_ONEDNN_OPTS", "TF_XLA_FLAGS", "XLA_FLAGS", "ONEDNN_MAX_CPU_ISA")


def conditions(settings: Settings, environment: dict[str, Any], device: str | None = None) -> dict[str, Any]:
    """Return the versions and hardware in use, with what the determinism check found out about the `environment`.

    The device is None until TensorFlow has looked for one.
    """
    return {
        "versions": {"graphrl": __version__, "python": platform.python_version(), **_package_versions()},
        "platform": f"{platform.system()} {platform.machine()}",
        "cpu": cpu_name(),
        "device": device,
        "threads": {"intra_op": settings.intra_op_threads, "inter_op": settings.inter_op_threads},
        "environment": environment,
        "switches": {name: os.environ.get(name) for name in _ENVIRONMENT_VARIABLES},
    }


def invocation() -> dict[str, Any]:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    return {"command": shlex.join(sys.argv), "started": started, "cores": os.cpu_count()}


def differences(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Describe each condition that can change a result and differs between the manifest `then` and `now`."""
    lines = []
    for key, value in now.items():
        if isinstance(value, dict) and isinstance(then.get(key), dict):
            lines += differences(then[key], value)
        elif key == "fingerprint" and then.get(key, value) != value:
            lines.append("the environment is not the one that the run began with, or behaves differently")
        elif key == "device" and str(then.get(key))[:4] == str(value)[:4]:
            continue  # Another GPU of the same model gives the same results.
        elif key in then and then[key] != value and key != "inter_op":
            lines.append(f"{key}: {then[key]} then, {value} now")
    return lines


@functools.cache
def _package_versions() -> dict[str, str]:
    versions = {}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def cpu_name() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
        info = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
        return f"{info['model name']} (family {info['cpu family']}, model {info['model']})"
    except (OSError, KeyError):
        return platform.processor() or platform.machine()
