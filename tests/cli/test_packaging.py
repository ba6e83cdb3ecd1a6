import os
import shutil
import subprocess
import sys

import support


def test_a_wheel_trains_with_its_presets_from_another_folder(tmp_path):
    shutil.copytree(support.ROOT, "source", ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info", "tests"))
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", "dist", "source"], check=True
    )  # By an sdist.
    wheel = next(tmp_path.glob("dist/*.whl"))
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", "site", wheel], check=True)
    shutil.rmtree("source")

    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = subprocess.check_output(
        [sys.executable, "-c", "import graphrl; print(graphrl.__file__)"], env=env, text=True
    )
    assert where.startswith(str(tmp_path))
    subprocess.run(["site/bin/graphrl", "--algo", "sac", "--stop-at", "5", "--out", "run"], env=env, check=True)
    assert "total_timesteps: 20000" in (tmp_path / "run/config.yaml").read_text()
