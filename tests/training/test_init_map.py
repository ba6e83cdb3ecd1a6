"""Runs that start from a checkpoint of TensorFlow 1.15, or from parts of other weights."""

import functools
import shlex
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphrl
from graphrl.cli import main
from graphrl.config.layers import Layer
from graphrl.core.backend import tf
from graphrl.store import archive
from graphrl.store.folder import RunFolder

import support
from foreign import tasks

OLD = support.ROOT / "examples/old/cartpole_pg"
EXPECTED = dict(np.load(support.ROOT / "tests/foreign/saver/expected.npz"))
SIZES = {"hidden_sizes": [16, 16], "activation": "relu"}


def policy_in(scope):
    layers = {"pi/fc1": "hidden_0", "pi/fc2": "hidden_1", "pi/out": "output"}
    return {"obs_filter": "main/normalizer/obs"} | {there: f"main/{scope}/{here}" for there, here in layers.items()}


def from_old(algo="ppo", scope="policy", **settings):
    usual = {"init_from": OLD, "init_map": policy_in(scope), "num_envs": 1, "max_episode_steps": 50}
    return support.train(algo, "CartPole-v1", **usual | SIZES | settings)


def assert_acts_as_the_original(run):
    assert_array_equal(graphrl.load(run).predict(EXPECTED["obs"])[0], EXPECTED["logits"].argmax(1))


def test_the_errors_lead_from_import_to_a_run_that_computes_what_the_original_graph_did(capsys):
    for path in (OLD, OLD / "model.ckpt-40", OLD / "model.ckpt-40.meta", OLD / "checkpoint"):
        assert main(["import", str(path), "--env", "CartPole-v1"]) == 2
        assert f"--init-from {shlex.quote(str(path))} --stop-at 0" in capsys.readouterr().err
    command = ["--algo", "ppo", "--env", "CartPole-v1", "--init-from", str(OLD), "--out", "run"]
    assert main([*command, "-n", "0"]) == 2 and "--stop-at 0" in capsys.readouterr().err
    assert main(command) == 2 and not Path("run").exists()
    error = capsys.readouterr().err
    assert "pi/fc1/kernel (4, 16)    main/policy/hidden_0/kernel (4, 16)" in error and "Adam" not in error
    assert main([*command, *shlex.split(error.splitlines()[-1]), "--set", "activation=relu", "--stop-at", "0"]) == 0
    assert "Loaded 14 variables from model.ckpt-40" in capsys.readouterr().out
    assert 50 < EXPECTED["logits"].argmax(1).sum() < 150
    assert_acts_as_the_original("run")
    assert_allclose(graphrl.load("run").value(EXPECTED["obs"]), EXPECTED["value"], atol=1e-5)
    assert graphrl.evaluate("run", episodes=1).mean == 500
    export = tf.saved_model.load_v2(str(graphrl.export("run", "export"))).signatures["serving_default"]
    assert_array_equal(export(obs=tf.constant(EXPECTED["obs"]))["action"], EXPECTED["logits"].argmax(1))


def test_what_the_map_does_not_name_starts_afresh_and_is_listed(capsys):
    settings = support.small("ppo", **SIZES) | {"stop_at": 0}
    run = graphrl.train("ppo", "CartPole-v1", init_from=OLD, init_map=policy_in("policy"), **settings)
    out = capsys.readouterr().out
    assert (
        "main/policy/output    from pi/out/kernel, pi/out/bias\nStarting afresh: main/value.\nLeft behind: vf." in out
    )
    fresh = support.weights(graphrl.train("ppo", "CartPole-v1", normalize_obs=True, **settings))
    changed = {name for name, value in support.weights(run).items() if not np.array_equal(value, fresh[name])}
    assert changed == RunFolder(run).manifest()["initial_weights"]["loaded"].keys() and len(changed) == 8


def test_a_run_needs_no_source_once_it_has_begun_and_pausing_at_0_changes_nothing():
    shutil.copytree(OLD, "old")
    options = {"init_from": "old/model.ckpt-40.index", "resume": True}
    whole, paused = from_old(**options, out="whole"), from_old(**options, out="paused", stop_at=0)
    shutil.rmtree("old")
    assert from_old(**options, out="paused", stop_at=0).steps == paused.updates == 0
    with pytest.raises(graphrl.InputError, match="other settings: init_from"):
        from_old(init_from="other", resume=True, out="paused")
    assert whole.updates and from_old(**options, out="paused").weights_sha256 == whole.weights_sha256
    assert graphrl.verify(paused).identical
    assert graphrl.train(config=whole, quiet=True).weights_sha256 == whole.weights_sha256
    assert graphrl.train(config=whole, init_from=whole, stop_at=0, quiet=True).weights_sha256 == whole.weights_sha256
    with pytest.raises(graphrl.InputError, match="only the weights that its run loaded, and not vf/"):
        graphrl.train(config=whole, init_map={"vf/fc1": "main/value/hidden_0"})


@pytest.mark.parametrize(("algo", "scope"), [support.thorough("ppo", "policy"), ("dqn", "q")])
def test_workers_act_with_the_loaded_weights_and_training_keeps_the_normalizer(algo, scope):
    settings = {"workers": 1, "worker_backend": "in_process", "learning_rate": 0}
    if algo == "dqn":
        settings |= {"epsilon": 0, "exploration_ladder": False, "train_freq": 20, "gradient_steps": 1}
    start = from_old(algo, scope, **settings, total_timesteps=150, stop_at=0)
    before = support.weights(start)
    run = graphrl.resume(start, quiet=True)
    assert run.updates and set(run.episodes["return"]) == {50}
    for name in ("main/normalizer/obs/mean", "main/normalizer/obs/std"):
        assert_allclose(support.weights(run)[name], before[name], atol=0.01)


def test_part_of_a_run_comes_with_its_normalizers_count():
    first = support.train("ppo", "CartPole-v1", normalize_obs=True, **SIZES)
    init_map = {"main/policy": "main/policy"}
    with pytest.raises(graphrl.InputError, match="looks like the mean of an observation normalizer"):
        from_old(init_from=first, init_map=init_map)
    second = from_old(init_from=first, init_map=init_map | {"main/normalizer/obs": "main/normalizer/obs"}, stop_at=0)
    states = [archive.read(RunFolder(run).checkpoints.paths()[0])["normalizer"] for run in (first, second)]
    np.testing.assert_equal(*states)


def test_a_layer_without_a_bias_gets_zeros_and_a_config_finds_a_prefix_beside_it():
    shutil.copytree(OLD, "project")
    init_map = policy_in("policy") | {"pi/out/bias": None}
    Path("project/mine.yaml").write_text("init_from: model.ckpt-40")
    settings = support.small("ppo", **SIZES, init_map=init_map)
    run = graphrl.train("ppo", "CartPole-v1", config="project/mine.yaml", initializer="fan_in", stop_at=0, **settings)
    assert not support.weights(run)["main/policy/output/bias"].any()


def test_an_encoder_alone_reaches_the_main_and_the_target_network_with_its_batch_statistics():
    names = [f"batch_normalization/{name}" for name in ("gamma", "beta", "moving_mean", "moving_variance")]
    old = {"w": np.full((4, 64), 0.5)} | {name: np.full(64, i + 2.0) for i, name in enumerate(names)}
    np.savez("old.npz", **{f"online/body/{name}:0": value for name, value in old.items()})
    settings = {"init_from": "old.npz", "init_map": {"online": "main/q/encoder/obs"}, "stop_at": 0}
    run = support.train("dqn", "CartPole-v1", encoder=f"{support.ROOT}/examples/from_tf1.py:body", **settings)
    for net in ("main", "target"):
        np.testing.assert_equal({name: support.weights(run)[f"{net}/q/encoder/obs/body/{name}"] for name in old}, old)


@pytest.mark.thorough
def test_the_suggested_map_joins_the_two_heads_of_spinning_ups_sac():
    folder = support.ROOT / "tests/foreign/spinning-up/sac"
    saved_model = next(folder.rglob("saved_model.pb")).parent
    env = functools.partial(tasks.make_env, "vector-even", gymnasium)
    with pytest.raises(graphrl.InputError) as error:
        support.train("sac", env, init_from=saved_model)
    flags = Layer.from_assignments(shlex.split(str(error.value).splitlines()[-1])[1::2]).values
    flags["activation"] = "elu"
    run = support.train("sac", env, init_from=saved_model, stop_at=0, **flags)
    assert list(run.settings["init_map"].items()) == list(flags["init_map"].items())
    imported, obs = graphrl.import_agent(folder, env), np.random.default_rng(0).normal(size=(20, 5))
    assert_allclose(*(graphrl.load(one).predict(obs)[0] for one in (run, imported)), atol=1e-6)


@pytest.mark.thorough
def test_an_import_of_a_policy_alone_can_begin_a_run():
    env = functools.partial(tasks.make_env, "vector-uneven", gymnasium)
    imported = graphrl.import_agent(support.ROOT / "tests/foreign/sb3/tqc", env)
    init_map = {"main/policy": "main/actor", "main/policy/middle": None, "main/policy/reach": None}
    run = graphrl.train("sac", env, init_from=imported, init_map=init_map, stop_at=0, quiet=True)
    obs = np.random.default_rng(0).normal(size=(20, 5))
    assert_allclose(*(graphrl.load(one).predict(obs)[0] for one in (run, imported)), atol=1e-6)
