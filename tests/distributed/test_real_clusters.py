"""Ray's real job server and autoscalers. Each scenario compares its runs with unbroken ones, and takes minutes."""

import importlib.util
import os
import shutil
import subprocess
import sys

import pytest

import support

IS_POSSIBLE = importlib.util.find_spec("aiohttp_cors") and shutil.which("ip") and os.getuid() == 0


@pytest.mark.thorough
@pytest.mark.skipif(not IS_POSSIBLE, reason="needs the extra `cluster`, and ip and root for a network namespace")
@pytest.mark.parametrize("scenario", ["jobs", "autoscaler", "autoscaler-v1", "fixed", "sweep"])
def test_a_run_on_a_cluster_ends_with_the_unbroken_runs_hash(scenario):
    command = [sys.executable, support.ROOT / "benchmarks" / "clusters.py", scenario]
    assert "has the unbroken run's hash" in subprocess.check_output(command, text=True)
