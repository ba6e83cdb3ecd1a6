"""Masks hold in every algorithm's losses, in training, in evaluation, in `predict` and in exports."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose
from sample_masks import Strict

import graphrl
from graphrl import InputError, RunError
from graphrl.algorithms import registry
from graphrl.core.backend import tf
from graphrl.experiments import groups
from graphrl.runtime.export_formats import FORMATS

import support
from suite import ON_WORKERS, SUITE

STRICT = "sample_masks:Strict"
DISCRETE = [algo for algo in ON_WORKERS if "Discrete" in registry.find(algo).action_kinds]
BATCH = {"obs": [[0.0]], "next_obs": [[0.0]], "action": [0], "reward": [1.0], "discount": [0.5]}
MASKS = {"action_mask": [[1.0, 0, 1]], "next_action_mask": [[1.0, 1, 0]]}


@pytest.mark.parametrize(("double_q", "next_value"), [(False, 4), (True, 2)])
def test_the_targets_maximum_passes_over_masked_actions(double_q, next_value, bench):
    weights = {"main/q/output/bias": [1, 8, 9], "target/q/output/bias": [4, 2, 7]}
    dqn = bench("dqn", Strict, BATCH | MASKS, weights, double_q=double_q, huber_delta=None)
    assert_allclose(dqn.loss("q"), [(1 + 0.5 * next_value - 1) ** 2 / 2])
    assert_allclose(dqn.act(), [[2], [9]])


@pytest.mark.parametrize("double_q", [False, True])
def test_c51_bootstraps_from_an_allowed_actions_distribution(double_q, bench):
    logits = np.log([[0.9, 0.1], [0.6, 0.4], [0.1, 0.9]])
    weights = {"main/q/output/bias": logits, "target/q/output/bias": logits}
    batch = BATCH | MASKS | {"reward": [0.0], "discount": [1.0]}
    c51 = bench("c51", Strict, batch, weights, double_q=double_q, v_min=0, v_max=1, num_atoms=2)
    assert_allclose(c51.loss("q"), [-np.dot([0.6, 0.4], logits[0])], rtol=1e-5)


def test_the_entropy_and_the_probabilities_are_over_the_allowed_actions(bench):
    batch = {"obs": [[0.0]], "action": [0], "advantage": [2.0], "value_target": [0.0], "ent_coef": 0.5}
    a2c = bench("a2c", Strict, batch | {"action_mask": MASKS["action_mask"]}, {"main/policy/output/bias": [0, 50, 0]})
    assert_allclose(a2c.loss("policy"), [2 * math.log(2) - 0.5 * math.log(2)], rtol=1e-5)
    with a2c.model.building():
        (gradient,) = tf.gradients(a2c.objective.losses["policy"].value, a2c.model.variables["main/policy/output/bias"])
    assert_allclose(a2c(gradient), [-1, 0, 1], atol=1e-6)


@pytest.mark.parametrize("algo", support.first(["drqn", "ppo"], DISCRETE))
def test_an_environment_that_raises_on_illegal_actions_trains_exactly(algo, audited):
    settings = SUITE[algo].exercise | {"num_envs": 2, "normalize_obs": True, "total_timesteps": 240}
    settings |= support.known(algo, {"action_repeat": 2, "eval_epsilon": 0.5, "value_rescaling": True})
    settings |= {"env_kwargs": {"place": "obs", "terminates": False}, "eval_episodes": 5}
    whole, paused = support.whole_and_paused(algo, STRICT, 110, **settings)
    resumed = graphrl.resume(paused, quiet=True)
    assert whole.exact and resumed.exact and resumed.weights_sha256 == whole.weights_sha256
    assert not any("action_mask" in name for name in support.weights(whole))  # It has no normalizer.


@pytest.mark.parametrize(("algo", "sizes"), [("dqn", [3]), ("ppo", [2, 3])])
def test_masks_hold_on_workers(algo, sizes):
    settings = {"workers": 2, "worker_backend": "in_process", "env_kwargs": {"place": "method", "sizes": sizes}}
    assert support.train(algo, STRICT, **settings).updates > 0


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """DQN, after it has learned that the highest allowed action is best."""
    settings = {"total_timesteps": 700, "train_freq": 1, "learning_rate": 0.02, "gamma": 0, "hidden_sizes": []}
    return support.train("dqn", STRICT, tmp_path_factory.mktemp("masked") / "run", **settings)


def test_predict_takes_masks_as_sb3_contrib_does(trained):
    policy = graphrl.load(trained)
    assert policy.predict([1], action_masks=[1, 1, 0])[0] == 2
    assert policy.predict([[1]] * 3, action_masks=np.tri(3, dtype=bool))[0].tolist() == [1, 2, 3]
    from_a_vector_env = tuple(np.tri(3, dtype=bool))  # As `envs.call("action_masks")` gives them.
    assert policy.predict([[1]] * 3, action_masks=from_a_vector_env)[0].tolist() == [1, 2, 3]
    assert_allclose(policy.q_values([1], action_masks=[1, 1, 0]), [0, 1, -1e30], rtol=1e-6, atol=0.3)
    assert_allclose(policy.value([1], action_masks=[1, 1, 0]), 1, atol=0.3)
    for masks, text in [
        (None, "trained with action masks. Pass"),
        ([0, 0, 0], "allows nothing"),
        ([1, 1], "2 entries"),
    ]:
        with pytest.raises(InputError, match=text):
            policy.predict([1], action_masks=masks)


@pytest.mark.parametrize("format", support.first(["savedmodel"], FORMATS))
def test_an_export_takes_the_mask_as_an_input(format, trained):
    path = graphrl.export(trained, "out", format=format)  # It is compared with the live policy on random masks.
    if format == "savedmodel":
        with tf.Session(graph=tf.Graph()) as session:
            signature = tf.saved_model.load(session, ["serve"], str(path)).signature_def["serving_default"]
            inputs = {"obs": [[1.0]] * 3, "action_mask": np.tri(3, dtype=bool)}
            feed_dict = {signature.inputs[name].name: value for name, value in inputs.items()}
            assert session.run(signature.outputs["action"].name, feed_dict).tolist() == [1, 2, 3]
    assert path.exists()


def test_predict_reads_the_last_mask_of_a_stacked_observation():
    policy = graphrl.load(support.train("ppo", STRICT, frame_stack=2, env_kwargs={"place": "obs"}, total_timesteps=1))
    obs = {"x": np.zeros((2, 1)), "action_mask": [[1, 0, 0], [0, 1, 0]]}
    assert policy.predict(obs, deterministic=False)[0] == 2
    assert_allclose(policy.action_probabilities({key: [value] * 2 for key, value in obs.items()}), [[0, 1, 0]] * 2)


def test_a_dead_end_stops_the_run_and_names_the_step():
    with pytest.raises(RunError, match=r"stopped at step 51\. The action mask .* allows nothing at step 51 of an"):
        support.train("dqn", STRICT, env_kwargs={"length": 99, "dead_end_at": 50})


def test_an_algorithm_that_ignores_the_mask_is_stopped():
    code = (support.ROOT / "examples/own_on_policy.py").read_text()
    Path("mine.py").write_text(code.replace("masked(logits, obs)", "logits"))
    with pytest.raises((InputError, RunError), match=r"masked\(values, obs\)"):
        support.train("mine.py:PenalizedPPO", STRICT)


def test_a_stored_run_stays_unmasked():
    """The stored run is made here, and its config is turned into one of format 2, which had no such setting."""
    run = support.train("dqn", "Taxi-v4", "old", action_masks=False, stop_at=100, max_episode_steps=20)
    config = yaml.safe_load((run.path / "config.yaml").read_text())
    for key in ("action_masks", "info_keys", "env_backend"):
        del config[key]
    (run.path / "config.yaml").write_text(yaml.safe_dump(config | {"format": 2}))
    shutil.copytree("old", "copy")
    assert graphrl.resume("copy", quiet=True).settings["action_masks"] is False
    assert graphrl.load("copy").predict(0)[0] in range(6) and graphrl.evaluate("copy", episodes=1).lengths
    with pytest.raises(InputError, match="trained without action masks"):
        graphrl.load("copy").predict(0, action_masks=[1] * 6)


def test_a_plot_tells_runs_apart_by_the_setting_only_where_there_is_a_mask():
    for env, count in (("CartPole-v1", 1), ("Taxi-v4", 2)):
        runs = [
            support.train("dqn", env, action_masks=on, eval_episodes=0, total_timesteps=1).path for on in (True, False)
        ]
        assert len(groups.group(runs)[env]) == count
