"""`--resume` starts a run, continues it, or refuses one with other settings or code."""

import shutil
from pathlib import Path

import pytest

from graphrl import InputError
from graphrl.cli import main

import support
from training.short_runs import SHORT, assert_same, train

pytestmark = pytest.mark.usefixtures("fake_loop")


def test_the_same_command_starts_continues_and_then_leaves_a_run():
    shutil.copy(support.SAMPLE_ENVS, "envs.py")
    settings = {"env": "envs.py:Counter", "learning_rate": [[0, 1e-3], ["100%", 0]], "resume": True}
    Path("run").mkdir()
    for left_by_a_kill in (".lock", "manifest.json", "config.yaml.partial"):
        Path("run", left_by_a_kill).touch()
    assert [train("run", stop_at=100, **settings).steps for _ in range(2)] == [100, 100]
    finished = train("run", **settings)
    assert_same(finished, train("whole", **settings))
    before = Path("run/manifest.json").read_text()
    assert train("run", **settings) == finished and Path("run/manifest.json").read_text() == before
    with pytest.raises(InputError, match=r"other settings: gamma is 0\.99 there"):
        train("run", gamma=0.5, **settings)
    Path("other").mkdir()
    with pytest.raises(InputError, match="other settings: env is"):
        train("run", **settings | {"env": f"{shutil.copy('envs.py', 'other')}:Counter"})
    Path("envs.py").write_text(Path("envs.py").read_text() + "EDITED = True")
    with pytest.raises(InputError, match=r"envs\.py has been edited"):
        train("run", **settings)
    assert main(["--algo", "ddpg", "--resume"]) == 2


def test_a_sweep_notices_a_change_in_a_module_beside_its_environment(jobs_in_this_process, capsys):
    Path("sweep_rules.py").write_text("ID = 'Pendulum-v1'")
    Path("env.py").write_text("import gymnasium, sweep_rules\ndef make(): return gymnasium.make(sweep_rules.ID)")
    command = ["sweep", "--algo=ddpg", "--env=env.py:make", "--seeds=1", *support.flags(support.small("ddpg", **SHORT))]
    assert main(command) == main(command) == 0
    Path("sweep_rules.py").write_text("ID = 'MountainCarContinuous-v0'")
    assert main(command) == 2 and "code has changed" in capsys.readouterr().err
