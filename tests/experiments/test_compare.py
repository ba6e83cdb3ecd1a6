"""`compare`: which runs it scores, and the files that it writes."""

import csv
from pathlib import Path
from xml.etree import ElementTree

import pytest
from numpy.testing import assert_allclose

import graphrl
from graphrl import InputError
from graphrl.cli import main
from graphrl.experiments import markup
from graphrl.experiments.escaping import escape_latex, escape_markdown
from graphrl.experiments.groups import task_names

from experiments.fake_runs import write_log, write_run, write_seeds


@pytest.fixture
def two_by_two():
    write_seeds("ppo", "CartPole-v1", [300, 400, 500], gamma=0.98)
    write_seeds("ppo", "Acrobot-v1", [-100, -90, -80], gamma=0.99)
    write_seeds("a2c", "CartPole-v1", [100, 200, 300])
    write_seeds("a2c", "Acrobot-v1", [-120, -110, -70])


def test_the_statistics_of_two_algorithms_on_two_environments(two_by_two):
    found = graphrl.compare("runs", only=["ppo", "a2c"])
    assert found.bounds == {"CartPole-v1": (100, 500), "Acrobot-v1": (-120, -70)} and not found.notes
    # Normalized, ppo has 0.4, 0.5, 0.6, 0.75, 0.8 and 1. It wins 8.5 of 9 pairs on CartPole, and 6 of 9 on Acrobot.
    values = [found.iqm["ppo"], found.profiles["ppo"][0.5], found.improvement["ppo", "a2c"]]
    assert_allclose([value.value for value in values], [(0.5 + 0.6 + 0.75 + 0.8) / 4, 4 / 6, 14.5 / 18])
    assert "| CartPole-v1 | 400.0 (151.6 to 648.4) | 200.0 (-48.4 to 448.4) |" in found._repr_markdown_()


def test_reference_scores_match_any_version_and_must_cover_every_environment(two_by_two):
    Path("scores.csv").write_text("\ufeffEnv;Low;High\r\ncartpole;0;1.000,0\r\nAcrobot-v0;-200;0\r\n")
    assert graphrl.compare("runs", normalize="scores.csv").iqm["ppo"].value == pytest.approx(
        (0.4 + 0.5 + 0.5 + 0.55) / 4
    )
    with pytest.raises(InputError, match="no scores for Acrobot-v1"):
        graphrl.compare("runs", normalize={"CartPole-v1": (0, 500)})
    with pytest.raises(InputError, match="then a higher one"):
        graphrl.compare("runs", normalize={"CartPole-v1": (500, 0)})


def test_every_format_is_written_and_a_label_stays_text(two_by_two):
    name = "=$x_1$ | <b>50%</b> & \\a\x07"
    files = [word for suffix in ("md", "tex", "csv", "svg") for word in ("--to", f"out/table.{suffix}")]
    assert main(["compare", "runs", "--label", "ppo", name, *files]) == 0
    assert r"| \=\$x_1\$ \| \<b\>50%\</b\> \& \\a\\x07 |" in Path("out/table.md").read_text()
    assert r"=\$x\_1\$ \textbar{} \textless{}b\textgreater{}50\%" in Path("out/table.tex").read_text()
    assert r"$-$90.0 ($-$114.8 to $-$65.2)" in Path("out/table.tex").read_text()
    assert ElementTree.parse("out/table.svg") and "=$x_1$ | " in Path("out/table.svg").read_text()
    rows = list(csv.DictReader(Path("out/table.csv").read_text().splitlines()))
    assert {row["algorithm"][:4] for row in rows} == {"a2c", '"=$x', ""}
    (iqm,) = (row for row in rows if row["statistic"] == "iqm" and row["algorithm"] == "a2c")
    assert tuple(float(iqm[key]) for key in ("value", "low", "high")) == graphrl.compare("runs").iqm["a2c"]


@pytest.mark.parametrize(
    ("text", "markdown", "latex"),
    [
        ("learning_rate=1e-3", "learning_rate=1e-3", r"learning\_rate=1e-3"),
        ("[a](b) *c* _d_", r"\[a\](b) \*c\* \_d\_", r"{[}a{]}(b) {*}c{*} \_d\_"),
        ("TD(λ) --- ~#{}", r"TD(λ) --- \~#{}", r"TD(\ensuremath{\lambda}) -{}-{}- \textasciitilde{}\#\{\}"),
    ],
)
def test_escapes(text, markdown, latex):
    assert (escape_markdown(text), escape_latex(text)) == (markdown, latex)


def test_unfinished_runs_count_only_at_a_step_that_they_reached():
    write_run("a", [1, 2, 3, 4])
    write_run("b", [5, 7], seed=1, status="failed")
    found = graphrl.compare("runs")
    assert found.scores == {"ppo": {"CartPole-v1": [4]}} and "1 of 2 runs are left out" in str(found)
    assert graphrl.compare("runs", at=150).scores["ppo"]["CartPole-v1"] == [1.5, 6]
    assert graphrl.compare("runs", at=300, smooth=2).scores["ppo"]["CartPole-v1"] == [2.5]
    with pytest.raises(InputError, match="at step 500"):
        graphrl.compare("runs", at=500)


def test_beside_a_log_without_evaluations_all_are_scored_by_training_returns():
    write_run("new", [1, 9])
    write_log("old/0/monitor.csv", [2, 4, 6, 8], "CartPole-v0")
    write_log("old/1/monitor.csv", [0], "CartPole-v0")
    found = graphrl.compare(["runs", "old"])
    assert found.scores == {"ppo": {"CartPole-v1": [8]}, "old log": {"CartPole-v1": [5]}} and not found.iqm
    assert found.score == "final training return" and len(found.figure().axes) == 2
    assert all(part in str(found) for part in ("is from CartPole-v0", "from 200 to 400 steps", "1 of 2 runs"))


def test_an_environment_that_an_algorithm_lacks_is_only_in_the_table(two_by_two):
    before = graphrl.compare("runs")
    write_seeds("ppo", "MountainCar-v0", [-150, -130])
    after = graphrl.compare("runs")
    assert (after.iqm, after.improvement) == (before.iqm, before.improvement)
    assert "-140.0 (-267.1 to -12.9), n=2" in str(after) and "MountainCar-v0" in after.notes[0]


def test_a_repeat_of_a_seed_is_not_another_seed():
    write_run("first", [1, 2], exact=True)
    write_run("again", [1], exact=True, status="paused", log_freq=7)
    write_run("other", [3, 4], exact=True, seed=1)
    assert graphrl.compare("runs", at=100).scores == {"ppo": {"CartPole-v1": [1, 3]}}
    assert graphrl.plot("runs").legends[0].texts[0].get_text() == "ppo (2 runs)"
    assert graphrl.compare("runs", at=100, labels={"runs/again": "after"}).scores["after"] == {"CartPole-v1": [1]}


def test_a_large_latex_table_is_split_and_loses_no_cell():
    rows = [[f"env{row}", *(f"<{row} {column}>" for column in range(6))] for row in range(40)]
    text = markup.as_latex([markup.Table("Scores.", list("abcdefg"), rows)], [])
    assert text.count("Continued.") == 3 and text.count("{lrrr}") == 4
    assert all(text.count(escape_latex(cell)) == 1 for row in rows for cell in row[1:])


def test_other_arguments_make_another_environment_unless_the_evaluation_is_the_same():
    slow, fast = ({"env": "E", "env_kwargs": {"speed": speed, "size": 1}} for speed in (1, 2))
    assert task_names([slow, fast, slow | {"max_episode_steps": 9}]) == [
        "E, speed=1", "E, speed=2", "E, max_episode_steps=9, speed=1",
    ]  # fmt: skip
    assert task_names([slow, fast | {"eval_env_kwargs": {"speed": 1}}, {"env": "F", "eval_env": "G"}]) == [
        "E",
        "E",
        "G",
    ]
    write_run("a", [1], env_kwargs={"speed": 1})
    write_run("b", [2], env_kwargs={"speed": 2})
    assert graphrl.compare("runs").scores == {"ppo": {"CartPole-v1, speed=1": [1], "CartPole-v1, speed=2": [2]}}
    assert len(graphrl.compare("runs", by="env_kwargs").improvement) == 1


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("--to table.xlsx", ".tex"),
        ("--to runs/a/eval.csv", "would be lost"),
        ("--y episode_return_man", "'episode_return_mean'"),
        ("--normalize runs/a/eval.csv", "env,low,high"),
        ("--normalize nowhere.csv", "Cannot read"),
        ("--env nowhere Pong", "not the path of any"),
    ],
)
def test_bad_input_is_refused(tail, message, capsys):
    write_run("a", [1])
    assert main(["compare", "runs", *tail.split()]) == 2 and message in capsys.readouterr().err
