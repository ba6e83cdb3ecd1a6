"""What users stored with an earlier version opens in this one. The files under tests/stored are never rewritten."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import graphrl
from graphrl.cli import main
from graphrl.config.yaml_files import read_file
from graphrl.core.backend import tf
from graphrl.experiments import groups, recipes
from graphrl.experiments.recipe_result import RecipeResult
from graphrl.store.folder import RunFolder

import support

STORED = support.ROOT / "tests" / "stored" / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("algo", EXPECTED)
def test_a_stored_run_acts_as_it_did(algo):
    policy, expected = graphrl.load(STORED / algo), EXPECTED[algo]
    np.testing.assert_allclose(policy.predict(expected["obs"])[0], expected["action"], atol=1e-5)
    np.testing.assert_allclose(policy.value(expected["obs"]), expected["value"], atol=1e-5)


@pytest.mark.parametrize("algo", support.first(["sac", "ppo"], EXPECTED))
def test_a_stored_run_resumes_and_keeps_its_log(algo):
    before = support.rows(STORED / algo, "progress")
    run = graphrl.resume(shutil.copytree(STORED / algo, "run"))
    after = support.rows(run, "progress")
    assert run.status == "finished" and after[: len(before)] == before and all(None not in row for row in after)


RESUMED = {
    f"{path.parent.name}/{name}": expected
    for path in sorted(STORED.parent.glob("*/resumed.json"))
    for name, expected in json.loads(path.read_text()).items()
}
# Another run trains the same algorithm by default, and test_migrations.py compares the two checkpoints' keys.
REPEATS = {"format-2/ddpg-workers", "format-2/ppo-workers", "format-2/cql", "format-2/drqn-cells"}


@pytest.mark.parametrize("name", support.first(RESUMED.keys() - REPEATS, RESUMED))
def test_a_paused_run_ends_as_it_did_under_the_version_that_stored_it(name):
    """Within another CPU's rounding. Noise, optimizer slots, open transitions and schedules all show in the result."""
    expected, folder = RESUMED[name], shutil.copytree(STORED.parent / name, "run")
    run = graphrl.resume(folder, trust_code="cells" in name)
    policy = graphrl.load(run)
    np.testing.assert_allclose(policy.predict(expected["obs"])[0], expected["action"], atol=1e-4)
    np.testing.assert_allclose(policy.value(expected["obs"]), expected["value"], atol=1e-4)
    reasons = [entry["reason"] for entry in RunFolder(run).manifest()["inexact_because"]]
    assert all(reason.startswith(("The conditions", "A new episode")) for reason in reasons)


def test_a_stored_run_of_notebook_cells_loads_its_code_once_it_is_trusted():
    with pytest.raises(graphrl.InputError, match=r"cells\.py.*--trust-code"):
        graphrl.load(STORED.parent / "format-2/drqn-cells")
    assert graphrl.load(STORED.parent / "format-2/drqn-cells", trust_code=True).step == 50


def test_a_runs_config_can_be_given_to_train_as_keywords():
    stored = read_file(STORED.parent / "format-2/a2c/config.yaml")
    assert graphrl.train(**stored | {"total_timesteps": 1}).steps == 1 and stored["format"] == 2


def test_a_setting_that_was_added_later_counts_as_its_default(jobs_in_this_process, capsys):
    """Both when a plot groups runs, and when `reproduce` checks that a folder holds the right run."""
    new = graphrl.train(config=STORED / "ppo", stop_at=1).path
    assert [len(labelled) for labelled in groups.group([STORED / "ppo", new]).values()] == [1]
    shutil.copytree(STORED / "study", "study")
    recipe = read_file(Path("study/mine.yaml"))
    Path("mine.yaml").write_text(json.dumps(recipe | {"settings": recipe["settings"] | {"optimizer": "sgd"}}))
    assert main(["reproduce", "mine.yaml", "--out", "study"]) == 2 and "optimizer was adam" in capsys.readouterr().err


def test_a_stored_export_acts_as_it_did():
    policy = tf.compat.v2.saved_model.load(str(STORED / "sac-export")).signatures["serving_default"]
    action = policy(obs=tf.constant([EXPECTED["sac"]["obs"]]))["action"]
    np.testing.assert_allclose(action[0], EXPECTED["sac"]["action"], atol=1e-5)


def test_a_stored_keypoint_model_finds_the_ball_and_is_accepted_as_an_encoder():
    frame, info = gym.make("graphrl/Catch-v0").reset(seed=0)
    points, _ = graphrl.load(STORED / "keypoints").predict(frame)
    assert np.linalg.norm(points - info["ball"], axis=1).min() < 4
    assert support.model("dqn", "graphrl/Catch-v0", keypoints=STORED / "keypoints", frame_stack=1).settings.keypoints


@pytest.mark.thorough  # format-2/drqn-keypoints also trains with a stored keypoint model.
def test_an_agent_trains_with_a_stored_keypoint_model():
    assert support.train(
        "dqn", "graphrl/Catch-v0", keypoints=STORED / "keypoints", frame_stack=1, total_timesteps=55
    ).updates


def test_a_stored_keypoint_model_resumes_and_exports():
    run = graphrl.resume(shutil.copytree(STORED / "keypoints", "run"), total_timesteps=3001)
    assert run.updates == 3001 and "algo: transporter" in Path("run/config.yaml").read_text()
    assert graphrl.export(run, "out").is_dir()


def test_a_stored_dataset_is_accepted_for_a_new_run():
    """format-1/cql trains on the same file."""
    assert (STORED / "steps.npz").read_bytes() == (STORED / "cql/steps.npz").read_bytes()
    assert support.plan("cql", "CartPole-v1", dataset=STORED / "steps.npz").specs.action.choices == (2,)


def test_a_stored_reproduction_is_read_and_resumed(jobs_in_this_process):
    shutil.copytree(STORED / "study", "study")
    (recipe,), result = recipes.find(["study/mine.yaml"]), Path("study/mine/result.json")
    before = RecipeResult.read(recipe, result)
    assert (before.recipe_sha256, before.seeds[0].steps, before.scores) == (recipe.sha256, 40, [])
    assert main(["reproduce", "study/mine.yaml", "--out", "study"]) == 0
    assert [(seed.steps, seed.score > 0) for seed in RecipeResult.read(recipe, result).seeds] == [(64, True)]
