"""Users' text stays text, a full disk loses nothing, and what is too large is refused."""

import io
import resource
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrl
from graphrl import InputError
from graphrl.config.yaml_files import read_file
from graphrl.experiments import charts
from graphrl.store import limits
from graphrl.store.logs import Log, read_columns, spelled

import support
from sample_envs import Counter

TEXTS = ["a\0b", "x" * 140_000, "\ud800", "0011", "=1+1", " two\r\nlines ", '"', "", "nan", "café, 1"]
STORED = support.ROOT / "tests/stored/format-2/td3"


@given(st.lists(st.text(st.characters(exclude_categories=())), min_size=1, max_size=4), st.text())
def test_any_text_comes_back_from_a_log(texts, name):
    Path("log.csv").unlink(missing_ok=True)
    (log := Log(Path("log.csv"), ["step"], 0)).write({"step": 0, f"{name}!": spelled(text)} for text in texts)
    log.flush()
    paired = [text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass") for text in texts]
    assert read_columns(Path("log.csv"), finished=False)[f"{name}!"].tolist() in (texts, paired)


def test_text_and_large_integers_survive_a_resume():
    class Tells(gym.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {"id": 2**60 + 1, **{f"a\n{i}": text for i, text in enumerate(TEXTS)}}

    keys = ["id", *(f"a\n{i}" for i in range(len(TEXTS)))]
    env = lambda: Tells(Counter())  # noqa: E731
    run = support.train("a2c", env, log_info=keys, stop_at=32, total_timesteps=64, tensorboard=True)
    episodes = graphrl.resume(run, env=env, quiet=True).episodes
    assert [episodes[key].tolist() for key in keys] == [[value] * 16 for value in (2**60 + 1, *TEXTS)]
    assert ",=1+1" not in Path(run, "episodes.csv").read_text()


def test_a_dollar_sign_is_a_dollar_sign():
    figure, (axes,) = charts.panels(1)
    axes.plot([0, 1], label=r"from $\no to $5")
    axes.set_ylabel("$_$")
    charts.legend(figure)
    charts.save(figure, Path("costs.svg"))
    assert r"from $\no to $5" in Path("costs.svg").read_text()


@pytest.mark.parametrize("format", ["savedmodel", "saver"])
def test_a_path_with_brackets_can_be_exported_to(format):
    assert (graphrl.export(STORED, "rate[0.1]/a*", format=format) / "graphrl.json").is_file()
    assert [path.name for path in Path("rate[0.1]").iterdir()] == ["a*"]


def no_room():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))


@pytest.mark.parametrize("command", ["collect --episodes 2 --to out/steps.hdf5", "export --to out/policy"])
def test_a_write_that_fails_gives_one_line_and_leaves_nothing(command):
    Path("out").mkdir()
    name, *flags = command.split()
    arguments = [*support.RUN, name, shutil.copytree(STORED, "run"), *flags]
    result = subprocess.run(arguments, capture_output=True, text=True, preexec_fn=no_room)
    assert result.returncode == 2 and result.stderr.startswith("error: Cannot write") and result.stderr.count("\n") == 1
    assert not list(Path("out").iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"a: &a {'x' * 800_000}\nb: [{'*a,' * 15_000}]", "counting what aliases stand for"),
        ("a: caf\xe9", "Save it as UTF-8"),
    ],
    ids=["aliases", "another encoding"],
)
def test_a_config_past_its_limits_is_refused(text, message):
    Path("config.yaml").write_text(text, "latin-1")
    with pytest.raises(InputError, match=message):
        read_file(Path("config.yaml"))


@pytest.mark.parametrize("key", ["frame_stack", "num_envs", "workers", "hidden_sizes"])
def test_a_size_past_its_limit_is_refused(key):
    with pytest.raises(InputError, match=f"{key} is .* at most"):
        support.plan("ppo", **{key: 10**9})


def test_archives_and_json_that_would_swell_are_refused_unread():
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("data", b"{}," * 30_000_000)
    with pytest.raises(limits.UnreadableError, match="times its size"):
        limits.unzipped(packed.getvalue())
    with pytest.raises(limits.UnreadableError, match="1,000,000 values"):
        limits.read_json(b"[" + b"{}," * 600_000 + b"0]")
