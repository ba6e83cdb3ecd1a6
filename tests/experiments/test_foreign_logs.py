"""Other libraries' logs: the files in tests/foreign/logs, which those libraries wrote, and how they get their names."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import graphrl
from graphrl import InputError
from graphrl.cli import main
from graphrl.experiments import csv_files
from graphrl.experiments.curves import EVALUATION, TRAINING
from graphrl.experiments.selection import Selection, find, select

import support
from experiments.fake_runs import write_log, write_run, write_seeds

LOGS = support.ROOT / "tests/foreign/logs"
reusing_the_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(path):
    (log,) = find([str(path)])[1]
    return log


def counts(*paths, **options):
    lines, _ = select(Selection(paths, **options))
    return {(env, label): len(members) for env in lines for label, members in lines[env].items()}


@pytest.mark.parametrize(
    ("file", "steps", "columns"),
    [
        (
            "baselines/ppo2/progress.csv",
            "misc/total_timesteps",
            {TRAINING: "eprewmean", "wall_time": "misc/time_elapsed"},
        ),
        ("baselines/deepq/progress.csv", "steps", {TRAINING: "mean 100 episode reward"}),
        ("sb2/a2c/progress.csv", "total_timesteps", {TRAINING: "ep_reward_mean", "value_loss": "value_loss"}),
        ("sb2/ddpg/progress.csv", "total/steps", {TRAINING: "rollout/return_history", "wall_time": "total/duration"}),
        ("sb2/dqn/progress.csv", "steps", {TRAINING: "mean 100 episode reward"}),
        ("sb2/ppo2-0/progress.csv", "total_timesteps", {TRAINING: "ep_reward_mean", "wall_time": "time_elapsed"}),
        ("sb2/sac/progress.csv", "total timesteps", {TRAINING: "ep_rewmean", "episode_length_mean": "eplenmean"}),
        ("sb2/trpo/progress.csv", "TimestepsSoFar", {TRAINING: "EpRewMean", "wall_time": "TimeElapsed"}),
        (
            "sb3/ppo/CartPole-v1_1/progress.csv",
            "time/total_timesteps",
            {TRAINING: "rollout/ep_rew_mean", EVALUATION: "eval/mean_reward"},
        ),
        (
            "spinning-up/sac/sac_s0/progress.txt",
            "TotalEnvInteracts",
            {TRAINING: "AverageEpRet", EVALUATION: "AverageTestEpRet"},
        ),
        ("spinning-up/vpg/vpg_s0/progress.txt", "TotalEnvInteracts", {TRAINING: "AverageEpRet", "wall_time": "Time"}),
    ],
)
def test_a_progress_file_has_the_curves_that_pandas_reads(file, steps, columns):
    table, log = pd.read_csv(LOGS / file, sep="\t" if file.endswith("txt") else ","), read(LOGS / file)
    for ours, theirs in columns.items():
        assert len(log.columns[ours].x) > 1
        assert_allclose(log.columns[ours], table[[steps, theirs]].dropna().T)


def test_parallel_monitors_are_one_run_in_the_order_of_time():
    tables = []
    for file in (LOGS / "sb2/ppo2-0").glob("*.monitor.csv"):
        start, table = json.loads(file.read_text().splitlines()[0][1:])["t_start"], pd.read_csv(file, skiprows=1)
        tables.append(table.assign(t=table.t + start))
    episodes, log = pd.concat(tables).sort_values("t"), read(LOGS / "sb2/ppo2-0")
    assert len(tables) == 2 and log.env == "CartPole-v1" and "approxkl" in log.columns
    assert_allclose(log.columns[TRAINING], [episodes.l.cumsum(), episodes.r.expanding().mean()])


def test_a_monitors_return_is_the_mean_of_100_episodes_and_its_times_count_from_its_own_start():
    write_log("long/monitor.csv", range(150))
    assert read("long").columns[TRAINING].y[-1] == np.mean(range(50, 150))
    Path("0.monitor.csv").write_text('#{"t_start": 100.0, "env_id": "None"}\nr,l,t\n1,10,5\n')
    Path("1.monitor.csv").write_text('#{"t_start": 104.0, "env_id": "None"}\nr,l,t\n3,20,2\n')
    (log,) = find(["0.monitor.csv", "1.monitor.csv"])[1]
    assert_allclose([*log.columns[TRAINING], log.columns["wall_time"].y], [[10, 30], [1, 2], [5, 6]])
    assert log.env is None


def test_stable_baselines3_is_read_by_its_own_steps_since_its_monitor_may_count_frames():
    assert read(LOGS / "sb3").columns[TRAINING].x.tolist() == [64, 128, 192]


@pytest.mark.parametrize(
    "file", sorted(LOGS.glob("saved-in-*/**/*.*[vt]")), ids=lambda file: str(file.relative_to(LOGS))
)
def test_a_log_that_a_spreadsheet_saved_again_is_the_same(file):
    saved, original = read(file), read(LOGS.joinpath(*file.relative_to(LOGS).parts[1:]))
    assert saved.env == original.env and saved.columns.keys() == original.columns.keys() > {TRAINING}
    for name, curve in original.columns.items():
        assert_allclose(saved.columns[name], curve, rtol=0.01 if name not in (TRAINING, "wall_time") else 1e-9)


@reusing_the_folder
@given(
    st.lists(st.floats(-1e7, 1e7).map(lambda value: round(value, 4)), min_size=1, max_size=5),
    st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from([".4f", ",.4f", ".11E"]),
    st.booleans(), st.booleans(),
)  # fmt: skip
def test_numbers_survive_any_separator_and_format(values, separator, newline, style, is_german, is_quoted):
    marks = str.maketrans(".,", ",.") if is_german else {}
    rows = [[format(n, style).translate(marks) for n in (1000 * i, value)] for i, value in enumerate(values, 1)]
    with Path("progress.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator=newline, quoting=int(is_quoted))
        writer.writerows([["My results"], ["steps", "eprewmean", ""], *rows, ["", "", ""]])
    assert_allclose(read("progress.csv").columns[TRAINING], [1000 * np.arange(1, len(values) + 1), values])


@reusing_the_folder
@given(
    st.sampled_from(["baselines/ppo2/0.0.monitor.csv", "sb2/dqn/progress.csv"]),
    st.integers(0, 130),
    st.binary(max_size=6),
)
def test_a_damaged_log_is_read_or_refused(name, at, noise):
    content = (LOGS / name).read_bytes()
    Path("damaged.csv").write_bytes(content[:at] + noise + content[at + 3 :])
    try:
        assert all(np.isfinite(curve).all() for curve in read("damaged.csv").columns.values())
    except InputError as error:
        assert "damaged" in str(error)


def test_a_row_that_was_cut_short_is_dropped():
    Path("progress.csv").write_text("steps,eprewmean,fps\n10,125,9\n20,1")
    assert_allclose(read(".").columns[TRAINING], [[10], [125]])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("progress.csv", "steps,eprewmean\n10,1\n20,#DIV/0!\n", "line 3: eprewmean is '#DIV/0!'"),
        ("progress.csv", "steps,eprewmean\n10,1\n20,2\n10,3\n", "line 4: steps is 10, but must"),
        ("progress.csv", "steps;eprewmean\n1.500;1\n", "line 2: steps is 1.5, but must"),
        ("progress.csv", "steps,eprewmean\n10,1,5\n", "line 2: there are more cells"),
        ("progress.txt", "steps\teprewmean\n10\t1,234\n", "decimals or thousands"),
        ("progress.csv", "epoch,eprewmean\n1,1\n", "with steps"),
        ("progress.csv", "steps\n" + "1\n" * 600, "larger than the limit"),
        ("pong.json", '[{"Iteration": 0, "Value"', "not a JSON list"),
        ("mine.json", '[{"Iteration": 0, "Value": 1, "Agent": "DQN"}]', "such as pong.json"),
    ],
    ids=range(9),
)
def test_a_log_that_cannot_be_read_for_sure_is_refused(name, text, message, monkeypatch):
    monkeypatch.setattr(csv_files, "MAX_BYTES", 1000)
    Path(name).write_text(text)
    with pytest.raises(InputError, match=message):
        read(name)


@pytest.mark.parametrize(
    ("name", "steps", "order"),
    [("pong", 250_000, "runs"), ("pong_CNN", 250_000, "iterations"), ("hopper", 1000, "runs")],
)
def test_dopamines_records_are_split_into_runs(name, steps, order):
    cells = [(run, i) for run in (0, 1) for i in (0, 1, 2)]
    cells.sort(key=lambda cell: cell[order == "iterations"])
    records = [{"Iteration": i, "Value": 10 * run + i, "Agent": agent} for agent in ("DQN", "C51") for run, i in cells]
    Path(f"{name}.json").write_text(json.dumps(records))
    Path(f"{name}.vg.json").write_text('{"$schema": "", "x": "Iteration"}')
    logs = find(["."])[1]
    assert [log.label.removesuffix(" CNN") for log in logs] == ["Dopamine DQN"] * 2 + ["Dopamine C51"] * 2
    assert_allclose(logs[1].columns[TRAINING], [steps * np.arange(1, 4), [10, 11, 12]])
    write_run("new", [1, 2], env=(env := "Hopper-v5" if name == "hopper" else "ALE/Pong-v5"))
    assert {key[0] for key in counts(".")} == {env}


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("sac/sac_s0 sac/sac_s10 td3/seed-7", {"sac log": 2, "td3 log": 1}),
        ("ppo2-0 ppo2-1 a2c/CartPole-v1_1 a2c/CartPole-v1_2 dqn/0 dqn/1", {"ppo2 log": 2, "a2c log": 2, "dqn log": 2}),
        ("ppo1 ppo2 batch-32 batch-64", {"ppo1 log": 1, "ppo2 log": 1, "batch-32 log": 1, "batch-64 log": 1}),
        ("lr1e-1 lr1e-2 eps_0.1 eps_0.2", {"lr1e-1 log": 1, "lr1e-2 log": 1, "eps_0.1 log": 1, "eps_0.2 log": 1}),
        ("a/out b/out", {"a/out log": 1, "b/out log": 1}),
    ],
)
def test_only_logs_whose_paths_differ_in_a_seed_are_averaged(folders, expected):
    for folder in folders.split():
        write_log(f"old/{folder}/monitor.csv", [1], "CartPole-v1")
    each = [f"old/{folder}" for folder in folders.split()]
    assert counts("old") == counts(*each, "old") == {("CartPole-v1", label): n for label, n in expected.items()}


def test_monitors_of_other_seeds_or_of_evaluations_in_one_folder_stay_apart():
    for name in ("seed0", "seed1", "eval"):
        write_log(f"ppo/{name}.monitor.csv", [1], "CartPole-v1")
    assert counts("ppo") == {("CartPole-v1", "eval log"): 1, ("CartPole-v1", "ppo log"): 2}


def test_a_log_finds_its_environment_by_its_header_its_path_or_the_user():
    write_run("a", [1], env="ALE/Pong-v5")
    write_run("b", [1], env="Hopper-v5")
    for folder, env in {"ppo": "PongNoFrameskip-v4", "hopper/ppo": None, "Ant-v2/ppo": None, "td3": None}.items():
        write_log(f"old/{folder}/monitor.csv", [1], env)
    assert set(counts("runs", "old")) == {
        ("ALE/Pong-v5", "ppo"), ("ALE/Pong-v5", "ppo log"), ("Hopper-v5", "ppo"), ("Hopper-v5", "ppo log"),
        ("Ant-v2", "ppo log"), ("unnamed environment", "td3 log"),
    }  # fmt: skip
    assert ("Hopper-v5", "td3 log") in counts("runs", "old", envs={"old/td3": "Hopper-v5"})
    assert ("Hopper-v5", "td3 log") in counts("runs/b", "old/td3")


def test_two_versions_of_an_environment_are_never_averaged():
    write_run("new", [1])
    for version in ("CartPole-v0", "CartPole-v1"):
        write_log(f"ppo/{version}/monitor.csv", [1], version)
    assert set(counts(".").values()) == {1}


def test_old_logs_are_drawn_beside_new_runs_with_names_and_single_seeds(caplog):
    write_seeds("ppo", "CartPole-v1", [11, 21, 61])
    shutil.copytree(LOGS / "baselines/ppo2", "old")
    Path("runs/other").mkdir()
    Path("runs/other/progress.csv").write_text("day,pages\n1,4\n")
    figure = graphrl.plot(["runs", "old"], labels={"ppo": "_Ours", Path("old"): "Baselines"}, each_seed=True)
    (axes,) = figure.axes
    texts = [text.get_text().strip("\N{ZERO WIDTH SPACE}") for text in figure.legends[0].texts]
    assert texts == ["_Ours (3 runs)", "Baselines (1 run on CartPole-v0)"] and axes.get_ylabel() == "training return"
    assert [line.get_ydata()[-1] for line in axes.lines[:4]] == [10, 20, 60, 30]
    assert "is from CartPole-v0" in caplog.text and "other/progress.csv is not" in caplog.text


def test_a_name_that_joins_different_settings_is_reported_and_a_wrong_one_refused(capsys):
    write_run("a", [1, 2], gamma=0.5)
    write_run("b", [1, 2], gamma=0.9)
    assert select(Selection(["runs"], labels={"runs": "all"}))[1] == [
        "all averages different things: ppo, gamma=0.5; ppo, gamma=0.9."
    ]
    for tail in ("--label sac SAC", "--only sac"):
        assert main(["plot", "runs", "--to", "a.png", *tail.split()]) == 2
        assert "ppo, gamma=0.5; ppo, gamma=0.9" in capsys.readouterr().err
