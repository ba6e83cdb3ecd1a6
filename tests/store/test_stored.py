"""What users stored with an earlier version opens in this one. The files under tests/stored are never rewritten."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import graphrl
from graphrl.backend import tf
from graphrl.cli import main
from graphrl.studies import recipes
from graphrl.studies.outcome import Outcome

import support

STORED = support.ROOT / "tests" / "stored" / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("algo", EXPECTED)
def test_a_stored_run_acts_as_it_did_and_resumes(algo):
    folder, expected = shutil.copytree(STORED / algo, "run"), EXPECTED[algo]
    policy, before = graphrl.load(folder), support.rows(folder, "progress")
    np.testing.assert_allclose(policy.predict(expected["obs"])[0], expected["action"], atol=1e-5)
    np.testing.assert_allclose(policy.value(expected["obs"]), expected["value"], atol=1e-5)
    run = graphrl.resume(folder)
    after = support.rows(run, "progress")
    assert run.status == "finished" and after[: len(before)] == before and all(None not in row for row in after)


def test_a_stored_export_acts_as_it_did():
    policy = tf.compat.v2.saved_model.load(str(STORED / "sac-export")).signatures["serving_default"]
    action = policy(obs=tf.constant([EXPECTED["sac"]["obs"]]))["action"]
    np.testing.assert_allclose(action[0], EXPECTED["sac"]["action"], atol=1e-5)


def test_a_stored_keypoint_model_finds_the_ball_and_serves_an_agent():
    frame, info = gym.make("graphrl/Catch-v0").reset(seed=0)
    points, _ = graphrl.load(STORED / "keypoints").predict(frame)
    assert np.linalg.norm(points - info["ball"], axis=1).min() < 4
    assert support.train("drqn", "graphrl/Catch-v0", keypoints=STORED / "keypoints", total_timesteps=55).updates


def test_a_stored_dataset_trains():
    assert support.train("cql", "CartPole-v1", dataset=STORED / "steps.npz", total_timesteps=5).updates == 5


def test_a_stored_reproduction_is_read_and_taken_up(jobs_in_this_process):
    shutil.copytree(STORED / "study", "study")
    (recipe,), result = recipes.find(["study/mine.yaml"]), Path("study/mine/result.json")
    before = Outcome.read(recipe, result)
    assert (before.recipe_sha256, before.seeds[0].steps, before.scores) == (recipe.sha256, 40, [])
    assert main(["reproduce", "study/mine.yaml", "--out", "study"]) == 0
    assert [(seed.steps, seed.score > 0) for seed in Outcome.read(recipe, result).seeds] == [(64, True)]
