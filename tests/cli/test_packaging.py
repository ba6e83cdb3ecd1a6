import os
import shutil
import subprocess
import sys

import support


def test_a_wheel_trains_with_its_presets_from_another_folder_and_prints_no_warnings(tmp_path):
    shutil.copytree(support.ROOT, "source", ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info", "tests"))
    # Without --wheel, the wheel is built from an sdist, so that one must be complete too.
    options = ["--no-isolation", "--skip-dependency-check", "-o", "dist"]
    subprocess.run([sys.executable, "-m", "build", *options, "source"], check=True)
    wheel = next(tmp_path.glob("dist/*.whl"))
    options = ["--no-deps", "--no-index", "--no-compile", "-t", "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, wheel], check=True)
    shutil.rmtree("source")

    env = {key: value for key, value in os.environ.items() if not key.startswith("TF_")}
    env["PYTHONPATH"] = str(tmp_path / "site")
    where = subprocess.check_output(
        [sys.executable, "-c", "import graphrl; print(graphrl.__file__)"], env=env, text=True
    )
    assert where.startswith(str(tmp_path))
    command = ["site/bin/graphrl", "--algo", "ddpg", "--stop-at", "5", "--out", "run", "--set", "eval_episodes=1"]
    command += support.flags(support.TINY)
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "") and "Continue it: graphrl resume run" in result.stdout
    assert "total_timesteps: 20000" in (tmp_path / "run/config.yaml").read_text()  # From the preset.
