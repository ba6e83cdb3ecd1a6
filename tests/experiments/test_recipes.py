"""Reading, finding and checking recipes."""

import contextlib
import dataclasses
import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import graphrl
from graphrl.cli import main
from graphrl.experiments import recipes
from graphrl.experiments.recipe_result import RecipeResult, SeedResult
from graphrl.training.plan import make_plan

import support

SHIPPED = {recipe.name: recipe for recipe in recipes.shipped()}


def test_every_shipped_recipe_is_complete_and_fits_its_environment():
    for recipe in SHIPPED.values():
        assert (
            recipe.metadata.source and recipe.metadata.minutes and recipe.metadata.differences and recipe.published.env
        )
        # Loading a game is slow. The others are planned where the thorough tests make their first updates.
        is_further_game = recipe.settings().atari_preprocessing and recipe.name != "dopamine-rainbow/pong"
        if support.can_make(recipe.settings().env) and not is_further_game:
            assert make_plan(recipe.settings()).settings.inter_op_threads == 1


@pytest.mark.parametrize("name", support.first(["xlnwel/td3", "zoo-dqn/acrobot"], SHIPPED))
def test_a_recipe_makes_its_first_updates(name):
    settings = SHIPPED[name].settings()
    if not support.can_make(settings.env):
        pytest.skip("needs the box2d extra")
    sooner = {"learning_starts": 8, "rollout_steps": getattr(settings, "sequence_length", 8), "block_steps": 4}
    sooner |= {"buffer_size": 2000}
    sooner |= {"learner_path": "plain", "worker_backend": "in_process", "workers": min(settings.workers, 2)}
    plan = make_plan(dataclasses.replace(settings, **support.known(settings.algo, sooner)))
    with contextlib.closing(plan.build_loop()) as loop:
        while not loop.learner.updates and loop.steps < 2000:
            loop.advance()
        assert loop.learner.updates


def test_rows_add_to_their_group_and_no_preset_takes_part():
    recipe = SHIPPED["zoo-dqn/cartpole"]
    assert (recipe.settings().double_q, recipe.settings().n_step, recipe.settings(3).seed) == (False, 1, 3)
    assert len(SHIPPED["zoo-dqn/lunar-lander"].metadata.differences) == len(recipe.metadata.differences) + 1


@pytest.mark.parametrize(
    ("names", "count"), [("zoo-dqn", 4), ("ZOO", 16), ("*/cartpole", 8), ("td3-paper/reacher zoo-sac/ zoo-sac", 2)]
)
def test_names_groups_and_patterns(names, count, monkeypatch):
    monkeypatch.setattr(recipes, "shipped", SHIPPED.values)
    assert len(recipes.find(names.split())) == count


GOOD = "settings: {algo: ppo}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + "publishd: {mean: 1}", "Did you mean 'published'"),
        (GOOD + "published: {mean: high}", "published: mean must be a finite number"),
        (GOOD + "published: 500", "published must be a mapping"),
        (GOOD + "published: {curve: [[1, 2]]}", "[step, mean, spread]"),
        (GOOD + "protocol: {returns: train}", "Did you mean 'training'"),
        (GOOD + "protocol: {point: best}", "needs an eval_freq"),
        (GOOD + "protocol: {returns: training, actions: sampled}", "for sampled actions"),
        (GOOD + "protocol: {window_steps: 1000}", "needs returns: training"),
        (GOOD + "protocol: {returns: training, window_steps: 7}", "whole multiples of window_steps"),
        (GOOD + "format: 2", "Upgrade graphrl"),
        (GOOD + "recipes: {../up: {}}", "named with letters"),
        ("settings: {algo: ppo, seed: 3}", "leave the seed open"),
        ("settings: {algo: ppo, gama: 1}", "Did you mean 'gamma'"),
        ("settings: {algo: sac, env: CartPole-v1}", "These fit"),
    ],
)
def test_a_wrong_recipe_is_refused_before_anything_is_written(text, message, capsys):
    Path("mine.yaml").write_text(text)
    assert main(["reproduce", "mine.yaml"]) == 2
    assert message in capsys.readouterr().err and not Path("runs").exists()


def test_two_files_of_one_name_are_refused(capsys):
    for folder in "ab":
        Path(folder).mkdir()
        Path(folder, "mine.yaml").write_text("settings: {algo: ppo, total_timesteps: 1}")
    assert main(["reproduce", "a/mine.yaml", "b/mine.yaml"]) == 2 and "Two recipes" in capsys.readouterr().err


def test_the_list_has_running_times_and_a_misspelt_name_gets_the_nearest(capsys):
    assert main(["reproduce"]) == 0 and main(["reproduce", "td3-paper/halfcheeta"]) == 2
    printed = capsys.readouterr()
    assert all(name in printed.out for name in SHIPPED) and " min" in printed.out
    assert "Did you mean 'td3-paper/halfcheetah'" in printed.err


def test_the_list_has_the_last_verdict_and_prefers_your_own(capsys):
    def last_verdict(name):
        assert main(["reproduce"]) == 0
        (line,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith(name + " ")]
        return line.rpartition("  ")[2]

    recipe = SHIPPED["zoo-ppo/cartpole"]
    assert (last_verdict(recipe.name), last_verdict("xlnwel/apex-td3")) == ("matches", "not run")
    (path := Path("runs/reproduce", recipe.name, "result.json")).parent.mkdir(parents=True)
    seeds = [SeedResult(i, 9, 20.0, False, "", True, 1, "", {}, []) for i in range(3)]
    for version, verdict in ((recipe.sha256, "worse (your runs)"), ("of an older recipe", "matches")):
        RecipeResult(recipe, version, seeds).write(path)
        assert last_verdict(recipe.name) == verdict


@pytest.mark.parametrize("text", ["", '{"format": 1}', '{"format": 1, "recipe_sha256": "", "seeds": [{"a": 1}]}'])
def test_a_damaged_result_is_named(text, capsys):
    (path := Path("runs/reproduce/zoo-ppo/cartpole/result.json")).parent.mkdir(parents=True)
    path.write_text(text)
    assert main(["reproduce"]) == 2 and f"Cannot read {path}" in capsys.readouterr().err


def test_a_recipe_may_be_scored_by_the_episodes_of_its_last_steps(jobs_in_this_process, monkeypatch):
    monkeypatch.setattr("graphrl.experiments.charts.save", lambda figure, path: None)
    settings = support.small("ppo", env="CartPole-v1", total_timesteps=192) | {"algo": "ppo"}
    recipe = {"settings": settings, "protocol": {"returns": "training", "window_steps": 96}}
    Path("mine.yaml").write_text(json.dumps(recipe))
    assert main(["reproduce", "mine.yaml", "--seeds", "1"]) == 0
    (seed,) = json.loads(Path("runs/reproduce/mine/result.json").read_text())["seeds"]
    episodes = np.genfromtxt("runs/reproduce/mine/seed-0/episodes.csv", delimiter=",", names=True)
    assert [step for step, _ in seed["curve"]] == [96, 192]
    assert seed["score"] == pytest.approx(episodes["return_"][episodes["step"] > 96].mean())


def test_a_recipe_may_be_scored_by_sampling(jobs_in_this_process, monkeypatch):
    monkeypatch.setattr("graphrl.experiments.charts.save", lambda figure, path: None)
    settings = support.small("ppo", env="CartPole-v1", total_timesteps=32) | {"algo": "ppo"}
    Path("mine.yaml").write_text(json.dumps({"settings": settings, "protocol": {"actions": "sampled", "window": 5}}))
    assert main(["reproduce", "mine.yaml", "--seeds", "1"]) == 0
    (seed,) = json.loads(Path("runs/reproduce/mine/result.json").read_text())["seeds"]
    sampled, greedy = (graphrl.evaluate("runs/reproduce/mine/seed-0", episodes=5, stochastic=s) for s in (True, False))
    assert seed["score"] == sampled.mean != greedy.mean and seed["original_env"] is None


def test_a_recipe_may_run_on_its_original_environment(monkeypatch, capsys):
    """Each plan starts several interpreters, so the job is only created, and then counts as failed."""
    monkeypatch.setattr("graphrl.experiments.charts.save", lambda figure, path: None)
    monkeypatch.setattr("graphrl.experiments.reproduce.make_plan", lambda settings: None)
    monkeypatch.setattr("graphrl.experiments.scheduler._LocalRuns.start", lambda self, folder: lambda: -signal.SIGKILL)
    recipe = {"settings": {"algo": "ppo", "env": "CartPole-v1"}, "published": {"env": "CartPole-v0"}}
    Path("mine.yaml").write_text(json.dumps(recipe))
    assert main(["reproduce", "mine.yaml", "--seeds", "1", "--env-python", sys.executable]) == 1
    (seed,) = json.loads(Path("runs/reproduce/mine/result.json").read_text())["seeds"]
    assert seed["original_env"].startswith("CartPole-v0 of gymnasium")
    assert main(["reproduce", "mine.yaml", "--seeds", "1"]) == 2 and "env was CartPole-v0" in capsys.readouterr().err
