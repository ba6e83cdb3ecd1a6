"""Runs, plots, sweeps and reproductions from Python."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphrl
from graphrl.config.yaml_files import dump
from graphrl.experiments import charts, recipes, report, scheduler
from graphrl.experiments.recipe_result import RecipeResult, SeedResult
from graphrl.experiments.statistics import estimate
from graphrl.store.folder import RunFolder

import support
from sample_envs import Sampled

COUNTER = f"{support.SAMPLE_ENVS}:Counter"  # Each episode has 4 steps, and a return of 15.


def test_a_runs_logs_are_the_columns_that_pandas_reads():
    run = support.train("dqn", "CartPole-v1", log_freq=20, train_freq=20, gradient_steps=1)
    assert run.updates and graphrl.open_run(run.path) == run
    for columns, name in ((run.progress, "progress"), (run.episodes, "episodes"), (run.evaluations, "eval")):
        pd.testing.assert_frame_equal(pd.DataFrame(columns), pd.read_csv(run.path / f"{name}.csv"), check_dtype=False)
    assert run.progress["step"].dtype == np.int64 and np.isnan(run.progress["q_loss"][0])
    assert json.loads(json.dumps(run.settings))["hidden_sizes"] == [16]
    assert graphrl.train(**run.settings, quiet=True).weights_sha256 == run.weights_sha256
    assert support.train("dqn", "CartPole-v1", init_from=run, total_timesteps=1).steps == 1


def test_logs_with_text_or_without_rows_have_their_columns():
    folder = Path(shutil.copytree(support.ROOT / "tests/stored/format-2/td3", "run"))
    (folder / "summary.json").unlink()
    (folder / "eval.csv").write_text("step,return,length\n")
    (folder / "episodes.csv").write_text('\ufeffstep, return, cause\r\n4, 1.5, "a, b"\r\n8,,\r\n')
    run = graphrl.open_run("run")
    assert run.status == "running" and pd.DataFrame(run.evaluations).shape == (0, 3)
    assert_array_equal(run.episodes["return"], [1.5, np.nan])
    assert run.episodes["cause"].tolist() == ["a, b", ""]


def write_fake_run(name, scores, **config):
    Path("runs", name).mkdir(parents=True)
    Path("runs", name, "config.yaml").write_text(dump({"algo": "ppo", "env": "CartPole-v1"} | config))
    Path("runs", name, "manifest.json").write_text('{"format": 1}')
    Path("runs", name, "eval.csv").write_text("step,return\n" + "".join(f"{i},{x}\n" for i, x in enumerate(scores, 1)))


def test_each_environment_has_a_panel_and_the_legend_names_what_differs():
    for seed, score in enumerate([1, 2, 6]):
        write_fake_run(f"a{seed}", [0, score], seed=seed, gamma=0.912345, n_epochs=3)
    write_fake_run("b", [5, 5], gamma=0.5, n_epochs=4)
    write_fake_run("c", [-9, -7], env="Pendulum-v1")
    figure = graphrl.plot("runs")
    cartpole, pendulum = figure.axes
    assert cartpole.get_title().startswith("CartPole-v1\nmean over runs") and pendulum.get_title() == "Pendulum-v1"
    labels = ["ppo, gamma=0.912, n_epochs=3 (3 runs)", "ppo, gamma=0.5, n_epochs=4 (1 run)", "ppo (1 run)"]
    assert [text.get_text() for text in figure.legends[0].texts] == labels

    three, one = ([path.vertices for path in band.get_paths()] for band in cartpole.collections)
    ends = three[0][three[0][:, 0] == 2, 1]
    assert_allclose([ends.min(), ends.max()], estimate([1, 2, 6])[1:])
    assert not one and figure._repr_png_().startswith(b"\x89PNG")
    assert figure.legends[0].get_window_extent().y1 < cartpole.get_tightbbox().y0


def test_labels_keep_close_numbers_and_other_algorithms_apart(fake_loop):
    write_fake_run("a", [0, 1], gamma=0.9991)
    write_fake_run("b", [0, 1], gamma=0.9992)
    assert [text.get_text()[:17] for text in graphrl.plot("runs").legends[0].texts] == [
        "ppo, gamma=0.9991",
        "ppo, gamma=0.9992",
    ]
    runs = [support.train(algo, "CartPole-v1", total_timesteps=1) for algo in ("a2c", "ppo")]
    texts = [text.get_text() for text in graphrl.plot(runs).legends[0].texts]
    assert texts[0].startswith("a2c") and texts[1].startswith("ppo") and "optimizer" not in "".join(texts)


def test_other_code_under_one_name_is_never_averaged(fake_loop):
    for seed, scale in enumerate((1, 1, 100)):
        write_fake_run(f"w{seed}", [0, 1], wrappers=["code/mine.py:Scale"], seed=seed)
        Path(f"runs/w{seed}/code").mkdir()
        Path(f"runs/w{seed}/code/mine.py").write_text(f"SCALE = {scale}")
    assert [text.get_text()[-8:] for text in graphrl.plot("runs").legends[0].texts] == ["(2 runs)", " (1 run)"]
    makers = [
        lambda: gym.make("CartPole-v1"),
        lambda: gym.make("CartPole-v1"),
        lambda: gym.make("CartPole-v1", max_episode_steps=9),
    ]
    runs = [support.train("dqn", make, total_timesteps=1, seed=seed) for seed, make in enumerate(makers)]
    assert len(graphrl.plot(runs).axes) == 2


def test_a_reports_evaluation_scores_have_an_axis_of_their_own():
    (recipe,) = recipes.find(["zoo-ppo/cartpole"])
    seeds = [SeedResult(i, 9, 500.0, False, "", True, 1, "", {}, [[1, 10], [9, 20 + i]]) for i in range(3)]
    _, (axes,) = charts.panels(1)
    report.draw(axes, RecipeResult(recipe, "", seeds))
    (scores,) = axes.child_axes
    assert (axes.get_ylabel(), scores.get_ylabel()) == ("training return", "score: evaluation return")
    assert max(np.max(line.get_ydata()) for line in axes.lines) == 22


def test_a_sweep_ranks_within_each_environment_and_is_plotted(jobs_in_this_process, fake_loop, monkeypatch, capsys):
    def summary(folder):
        found = read_summary(folder)
        return (
            found | {"eval_return_mean": 10 * found["eval_return_mean"]} if "gamma=0.9" in str(folder.path) else found
        )

    def run_all(*arguments):
        yield from scheduler.run_all(*arguments)
        monkeypatch.setattr(RunFolder, "summary", summary)  # The sample environment scores every agent the same.

    read_summary = RunFolder.summary
    monkeypatch.setattr("graphrl.experiments.sweep.run_all", run_all)
    grid = {"env_kwargs": [{"rewards": [1]}, {"rewards": [1, 2]}], "gamma": np.array([0.5, 0.9])}
    ranking = graphrl.sweep("ppo", COUNTER, grid=grid, seeds=2, **support.small("ppo", total_timesteps=8))
    best = ranking.ranks[0]
    assert best.settings == {"env_kwargs": {"rewards": [1]}, "gamma": 0.9} and best.env.endswith("rewards=[1]")
    assert [rank.scores for rank in ranking.ranks] == [[10, 10], [1, 1], [30, 30], [3, 3]]
    assert pd.read_csv(ranking.path / "ranking.csv")["rank"].tolist() == [1, 2, 1, 2]
    assert list(graphrl.compare(ranking).improvement) == [("ppo, gamma=0.5", "ppo, gamma=0.9")]
    assert graphrl.open_run(best.runs[1]).settings["seed"] == 1 and str(ranking) in capsys.readouterr().out
    assert len(graphrl.plot(ranking, "curves.png").legends[0].texts) == 4 and Path("curves.png").exists()


def test_reproduce_returns_the_verdict(jobs_in_this_process, fake_loop, monkeypatch, capsys):
    monkeypatch.setattr(charts, "save", lambda figure, path: None)
    settings = support.small("ppo", env=COUNTER, total_timesteps=8) | {"algo": "ppo"}
    protocol = {"returns": "training", "window": 1}
    Path("mine.yaml").write_text(dump({"published": {"mean": 15}, "protocol": protocol, "settings": settings}))
    (found,) = graphrl.reproduce(Path("mine.yaml"), seeds=3, quiet=True, trust_code=True)
    assert (found.verdict, found.scores, found.published) == ("matches", [15] * 3, 15)
    assert (found.path / "report.md").exists() and not capsys.readouterr().out


def test_predict_samples_on_request_and_names_a_wrong_shape():
    policy, obs = graphrl.load(support.train("sac", total_timesteps=5)), np.zeros(3)
    assert policy.predict(obs) == (policy.predict(obs[None])[0][0], None)
    assert policy.predict(obs, deterministic=False)[0] != policy.predict(obs, deterministic=False)[0]
    with pytest.raises(graphrl.InputError, match=r"shape \(4,\). Pass \(3,\)"):
        policy.predict(np.zeros(4))


def test_check_takes_a_function(capsys):
    findings = graphrl.check(lambda: gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: 1e4))
    assert [finding.text[:20] for finding in findings if finding.level != "ok"] == ["Rewards reach 10,000"]
    assert "note     Rewards reach" in capsys.readouterr().out


@pytest.mark.parametrize("space", ["observation_space", "action_space"])
def test_check_and_training_refuse_more_than_a_million_categories(space):
    def make(categories=1_000_001):
        env = Sampled(gym.spaces.Discrete(2), gym.spaces.Discrete(2))
        setattr(env, space, gym.spaces.Discrete(categories))
        return env

    (finding,) = graphrl.check(make, quiet=True)
    assert finding.level == "problem" and "1,000,001 categories" in finding.text
    with pytest.raises(graphrl.InputError, match="1,000,001 categories"):
        support.plan("dqn", make)
    support.plan("dqn", lambda: make(1_000_000))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: graphrl.plot([]), "nothing to plot"),
        (lambda: graphrl.plot("runs", x="steps"), "one of step, time"),
        (lambda: graphrl.sweep("ppo", grid={"gamma": 0.9}), "list of values"),
        (lambda: graphrl.sweep("ppo", seeds=0), "seeds is 0"),
        (lambda: graphrl.sweep("ppo", grid={"gamma": [0.8, 0.9]}, seeds=5001), "more than 10,000 runs"),
        (lambda: graphrl.sweep("ppo", eval_episodes=0), "ranks by evaluation"),
        (lambda: graphrl.sweep("ppo", encoder="__main__:net"), "Put it into a file"),
        (lambda: graphrl.check(), "nothing to check"),
        (lambda: graphrl.open_run("."), "not a run's folder"),
        (lambda: graphrl.train("dqn", encoder=lambda x: x), "defined with def"),
        (lambda: graphrl.export("run", "x", format="torch"), "no format 'torch'"),
    ],
)
def test_bad_arguments_raise_an_input_error(call, message):
    with pytest.raises(graphrl.InputError, match=message):
        call()
