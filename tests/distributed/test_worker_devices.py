"""Where gradients are taken. A second logical CPU stands in for a GPU."""

import contextlib
from unittest import mock

import pytest
from numpy.testing import assert_allclose

import graphrl
from graphrl.config.yaml_files import read_file
from graphrl.distributed.worker import Worker
from graphrl.loops import collector
from graphrl.runtime import devices
from graphrl.store import manifest
from graphrl.store.folder import RunFolder
from graphrl.store.migrations import RUN_FOLDER

import support

CARD = "/cpu:1"
WORKERS = {"workers": 2, "worker_backend": "in_process", "num_envs": 1, "rollout_steps": 8, "batch_size": 8}
WORKERS |= support.TINY
CNN = {"env": "graphrl/Catch-v0", "encoder": "small_cnn"}
GPU = {"worker_resources": {"GPU": 1}}


@pytest.fixture
def with_a_card(monkeypatch):
    monkeypatch.setattr(devices, "pick", lambda device: devices.CPU if device == "cpu" else CARD)


@pytest.mark.parametrize(
    ("settings", "mode"),
    [
        (CNN | {"device": "auto"}, "rollouts"),
        (CNN | {"device": "auto"} | GPU, "gradients"),
        (CNN | {"device": "cpu"}, "gradients"),
        ({"device": "gpu"}, "gradients"),
    ],
)
def test_rollouts_are_sent_if_only_the_learner_has_a_gpu_for_a_cnn(settings, mode, with_a_card, caplog):
    assert support.plan("ppo", **WORKERS | settings).tuned().settings.worker_mode == mode
    assert caplog.text.count("workers send rollouts") == (mode == "rollouts")


@pytest.mark.parametrize(("resources", "cores"), [({}, 1), ({"CPU": 0.5}, 1), ({"CPU": 3}, 3)])
def test_a_workers_environments_use_the_cpus_that_it_asked_for(resources, cores):
    with mock.patch.object(collector, "make_vector_env", wraps=collector.make_vector_env) as make:
        support.train("ppo", worker_resources=resources, total_timesteps=16, **WORKERS)
    assert [call.kwargs["cores"] for call in make.call_args_list] == [cores, cores]


@pytest.mark.thorough
def test_a_run_keeps_the_mode_that_it_began_with(with_a_card, own_graphs):
    run = support.train("ppo", device="auto", total_timesteps=32, stop_at=16, **WORKERS | CNN)
    assert read_file(run.path / "config.yaml")["worker_mode"] == "rollouts"
    graphrl.resume(run, device="cpu", quiet=True)
    assert read_file(run.path / "config.yaml")["worker_mode"] == "rollouts"


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("ppo", {"acting_path": "session"}),
        support.thorough("ppo", CNN | {"frame_stack": 2}),
        support.thorough("ppo", {"learner_path": "xla", "acting_path": "session"}),
        support.thorough("ppo", {"lstm_size": 4, "sequence_length": 4, "acting_path": "session"}),
        support.thorough("trpo", {"cg_steps": 2, "acting_path": "session"}),
        support.thorough("impala", CNN | {"frame_stack": 2}),
        support.thorough("dqn", CNN | {"block_steps": 8, "learning_starts": 16}),
    ],
)
def test_a_worker_acts_and_takes_gradients_on_its_card(algo, settings, with_a_card, own_graphs):
    weights = {}
    for device, resources in ((devices.CPU, {}), (CARD, GPU)):
        plan = support.plan(algo, **support.known(algo, WORKERS) | settings | resources)
        with contextlib.closing(plan.build_loop()) as loop:
            weights[device] = support.advance(loop, 48).model.get_weights()
            worker = loop.pool.workers[1]
            products = [op for op in worker.model.graph.get_operations() if op.type in ("MatMul", "Conv2D")]
            assert {op.device for op in products} == {f"/device:CPU:{device[-1]}"} and loop.model.device == devices.CPU
            if algo in ("ppo", "trpo"):
                assert bool(worker._source.mirror) == (device == CARD)  # The rollout stays on the card.
    assert_allclose(weights[CARD], weights[devices.CPU], atol=1e-7, rtol=0)


def test_a_worker_whose_tensorflow_sees_no_gpu_says_so(monkeypatch, caplog):
    monkeypatch.setattr(devices, "pick", lambda device: devices.CPU)
    support.plan("ppo", **WORKERS | GPU).build_loop()
    assert "finds no GPU on the workers" in caplog.text


def test_a_run_on_mixed_or_changed_workers_is_not_exact(monkeypatch):
    paused = support.train("ppo", stop_at=64, **WORKERS)
    assert paused.exact and RunFolder(paused).manifest()["worker_cpu"] == manifest.cpu_name()
    monkeypatch.setattr(Worker, "hardware", lambda worker: {"worker_cpu": "another", "worker_gpu": None})
    assert not graphrl.resume(paused, quiet=True).exact
    monkeypatch.setattr(Worker, "hardware", lambda worker: {"worker_cpu": str(worker.index), "worker_gpu": None})
    assert not support.train("ppo", **WORKERS).exact


def test_the_workers_of_a_released_run_were_on_the_cpu():
    then = RUN_FOLDER.upgrade({}, 1, "manifest.json")
    assert manifest.differences(then, {"worker_gpu": {"model": "H100"}})
    assert not manifest.differences(then, {"worker_gpu": None, "worker_cpu": "any"})
