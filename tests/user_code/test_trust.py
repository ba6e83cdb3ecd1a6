"""Which files are copied with a run, and which code may run without --trust-code."""

import contextlib
import json
import shutil
import stat
import sys
from pathlib import Path

import pytest

import graphrl
from graphrl import InputError
from graphrl.algorithms import registry
from graphrl.cli import main
from graphrl.config.layers import Layer
from graphrl.config.yaml_files import dump, read_file
from graphrl.distributed import folder_sync
from graphrl.user_code import references, snapshots
from graphrl.user_code.shipping import Shipment

import support

ENV = """
from pathlib import Path
from gymnasium.envs.classic_control import CartPoleEnv
import graphrl_helpers

class Env(CartPoleEnv):
    def __init__(self):
        super().__init__()
        here = Path(__file__).resolve().parent
        self.has_account = (here / ".env").exists()
        self.gravity = float((here / "tables" / "gravity.txt").read_text()) * graphrl_helpers.FACTOR
"""


@pytest.fixture
def project():
    Path("mine/tables").mkdir(parents=True)
    texts = {"task.py": ENV, "graphrl_helpers.py": "FACTOR = 1", ".env": "KEY=hush", "tables/gravity.txt": "9.8"}
    for name, text in texts.items():
        Path("mine", name).write_text(text)
    Path("mine/.env").chmod(0o600)
    Path("mine/tables/gravity.txt").chmod(0o640)
    yield "mine/task.py:Env"
    sys.modules.pop("graphrl_helpers", None)


@pytest.fixture
def become_another_user(monkeypatch, tmp_path):
    return lambda: monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another"))


def copied(run):
    snapshot = run.path / "code/env"
    return {str(path.relative_to(snapshot)) for path in snapshots.files_in(snapshot)}


def shipped(reference):
    (files,) = Shipment.pack(references.load(reference)).data.values()
    return files


def test_only_modules_are_copied_and_other_files_are_read_in_place(project, caplog):
    whole, paused = support.whole_and_paused("a2c", project, 100)
    assert copied(paused) == {"task.py", "graphrl_helpers.py"} and set(shipped(project)) == {"graphrl_helpers.py"}
    Path("mine/graphrl_helpers.py").write_text("FACTOR = 50")
    assert graphrl.resume(paused, quiet=True).weights_sha256 == whole.weights_sha256
    assert "graphrl_helpers.py has been edited since the run began" in caplog.text
    assert graphrl.verify(whole).identical
    shutil.rmtree("mine/tables")
    with pytest.raises(InputError, match=r"gravity\.txt.*include_files"):
        graphrl.evaluate(whole, episodes=1)


@pytest.mark.parametrize("entry", ["tables", "tables/*.txt", "**/gravity.txt"])
def test_an_include_files_entry_may_be_a_folder_or_a_pattern(project, entry):
    assert snapshots.matching(Path("mine"), entry) == [Path("mine/tables/gravity.txt")]


def test_included_files_are_copied_and_shipped_with_their_permissions(project):
    run = support.train("a2c", project, include_files=["tables/*.txt"], total_timesteps=5)
    assert copied(run) == {"task.py", "graphrl_helpers.py", "tables/gravity.txt"}
    assert shipped(project)["tables/gravity.txt"] == (b"9.8", 0o640)
    shutil.rmtree("mine")
    (sent := Path("on-a-cluster")).mkdir()
    with contextlib.closing(folder_sync.Snapshot(run.path)) as snapshot:
        folder_sync.update(sent, {}, snapshot.listing, snapshot.read)
    assert stat.S_IMODE((sent / "code/env/tables/gravity.txt").stat().st_mode) == 0o640
    assert graphrl.evaluate(sent, episodes=1).mean > 0


@pytest.mark.parametrize(
    ("entry", "text"), [("tabels", "beside no FILE"), ("../mine", "within"), ("/etc", "within"), ("**.txt", "alone")]
)
def test_an_entry_that_matches_nothing_beside_the_code_is_refused(project, entry, text):
    with pytest.raises(InputError, match=text):
        support.train("a2c", project, "run", include_files=[entry])
    assert not Path("run").exists()


def test_the_same_command_is_refused_once_its_file_is_edited(project):
    support.train("a2c", project, "run", stop_at=20)
    Path("mine/task.py").write_text(ENV + "# Another thought.")
    with pytest.raises(InputError, match=r"task\.py has been edited.*resume run"):
        support.train("a2c", project, "run", resume=True)


ALGO = "from pathlib import Path\nfrom graphrl.extend import DQN\nPath('ran').touch()\nclass Mine(DQN): pass\n"
OPENERS = {
    "load": graphrl.load,
    "one checkpoint": lambda run, **more: graphrl.load(run / "checkpoints/best.npz", **more),
    "evaluate": lambda run, **more: graphrl.evaluate(run, episodes=1, **more),
    "collect": lambda run, **more: graphrl.collect(run, "steps.npz", episodes=1, **more),
    "export": lambda run, **more: graphrl.export(run, "out", **more),
    "resume": graphrl.resume,
    "verify": graphrl.verify,
    "config": lambda run, **more: graphrl.train(config=run, stop_at=1, **more),
}


@pytest.mark.parametrize("opener", OPENERS)
def test_someone_elses_code_runs_only_when_it_is_trusted(opener, become_another_user):
    Path("theirs").mkdir()
    Path("theirs/algo.py").write_text(ALGO)
    run = support.train("theirs/algo.py:Mine", "CartPole-v1", stop_at=50, total_timesteps=60).path
    shutil.rmtree("theirs")
    Path("ran").unlink()
    become_another_user()
    with pytest.raises(InputError, match=r"algo\.py:Mine.*--trust-code"):
        OPENERS[opener](run)
    assert not Path("ran").exists()
    OPENERS[opener](run, trust_code=True)
    assert Path("ran").exists()


def test_whoever_trained_it_or_still_has_the_file_is_not_asked(project, become_another_user, capsys):
    run = support.train("a2c", project, total_timesteps=5, include_files=["tables"]).path
    moved, evaluate = shutil.copytree(run, "moved"), ["evaluate", "moved", "--episodes", "1"]
    Path("mine").rename("elsewhere")
    assert main(evaluate) == 0
    become_another_user()
    assert main(evaluate) == 2 and "--trust-code" in capsys.readouterr().err
    assert main([*evaluate, "--trust-code"]) == 0 and main([*evaluate, "--env", "CartPole-v1"]) == 0
    assert graphrl.load(moved).step  # A policy needs no environment.
    Path("elsewhere").rename("mine")
    assert main(evaluate) == 0


@pytest.mark.parametrize("trick", ["edited", "added", "origin inside", "origin by a link", "an imported name"])
def test_a_run_cannot_vouch_for_itself(project, trick):
    run = support.train("a2c", project, total_timesteps=5).path
    snapshot = run / "code/env"
    if trick == "an imported name":
        (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("task.py:Env", "task.py:Path"))
    else:
        (snapshot / ("gymnasium.py" if trick == "added" else "task.py")).write_text("open('ran', 'w')\n" + ENV)
    if trick.startswith("origin"):
        Path("link").symlink_to(
            shutil.copytree(snapshot, (run if trick.endswith("inside") else Path()) / "gift").resolve()
        )
        origin = Path("link").resolve() if trick.endswith("inside") else Path("link").absolute()
        (snapshot / snapshots.ORIGIN).write_text(str(origin))
    with pytest.raises(InputError, match="--trust-code"):
        graphrl.evaluate(run, episodes=1)
    assert not Path("ran").exists()


CALLS = [
    {"eval_env": "os:makedirs", "eval_env_kwargs": {"name": "ran"}},
    {"env": "gymnasium:make", "env_kwargs": {"id": "this:Env"}},
    {"wrappers": ["os.system"]},
    {"wrappers": [["gymnasium.wrappers:RecordVideo", {"video_folder": "ran"}]]},
    {"encoders.obs": "this:encoder"},
    {"env_python": "/bin/false"},
]


@pytest.mark.parametrize("settings", CALLS)
def test_no_setting_of_a_run_or_a_recipe_imports_anything(settings):
    run = shutil.copytree(support.ROOT / "tests/stored/format-2/td3", "run")
    Path(run, "config.yaml").write_text(dump(read_file(Path(run, "config.yaml")) | settings))
    Path("recipe.yaml").write_text(json.dumps({"settings": {"algo": "td3", **settings}}))
    for attempt in (lambda: graphrl.evaluate(run), lambda: graphrl.reproduce("recipe.yaml")):
        with pytest.raises(InputError, match="--trust-code"):
            attempt()
    assert not Path("ran").exists() and "this" not in sys.modules


def test_built_in_parts_never_ask(become_another_user):
    wrappers = [{"gymnasium.wrappers:ClipReward": {"min_reward": 0}}, "graphrl.wrappers:TimeFeature"]
    settings = support.plan("a2c", "gymnasium:CartPole-v1", wrappers=wrappers).settings
    become_another_user()
    assert registry.stored_settings(Layer("a run", settings.plain())) == settings


def test_only_known_keys_of_a_zoo_file_are_translated():
    entry = {"policy": "MlpPolicy", "gamma": 0.5, **CALLS[0], "workers": 9}
    Path("ppo.yml").write_text(json.dumps({"CartPole-v1": entry}))
    options = {"library": "sb3", "algo": "ppo", "env": "CartPole-v1", "accept_loss": True}
    values = read_file(graphrl.translate("ppo.yml", "a.yaml", **options))
    assert values["gamma"] == 0.5 and not values.keys() & {"eval_env", "eval_env_kwargs", "workers"}
    Path("ppo.yml").write_text(json.dumps({"CartPole-v1": {"policy": "MlpPolicy", "env_wrapper": "os.system"}}))
    with pytest.raises(InputError, match=r"os:system.*--trust-code"):
        graphrl.translate("ppo.yml", "b.yaml", **options)
