"""GPU handling, with fake GPUs. Soft placement runs a graph that is meant for a missing GPU on the CPU."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import gymnasium as gym
import pytest

import graphrl
from graphrl import InputError, RunError
from graphrl.cli import main
from graphrl.core import backend, gpus
from graphrl.core.backend import tf
from graphrl.core.tf_internals import config
from graphrl.distributed import placement
from graphrl.experiments import scheduler
from graphrl.runtime import devices
from graphrl.runtime.learner import Learner
from graphrl.store.folder import RunFolder
from graphrl.training import check_device, launch

import support

LARGE = {"hidden_sizes": [512, 512], "batch_size": 512}


def offline(**settings):
    """The settings of a run whose graph is small, and has nothing to compile."""
    dataset = support.logged_steps(gym.make("CartPole-v1"))
    return {"env": "none", "dataset": dataset, "hidden_sizes": [], "optimizer": "sgd", **settings}


@pytest.fixture
def models(monkeypatch, own_graphs):
    """The model names of the machine's GPUs."""
    names = ["A100", "A100", "T4"]
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: list(names))
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"device_name": gpu})
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    Path("nvidia-smi").write_text("#!/bin/sh\ncase $1 in *uuid) echo GPU-a; echo GPU-b;; *) echo 550.54;; esac\n")
    Path("nvidia-smi").chmod(0o700)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    return names


def test_device_names(models):
    assert [devices.pick(name) for name in ("cpu", "auto", "gpu:1")] == ["/cpu:0", "/gpu:0", "/gpu:1"]
    with pytest.raises(InputError, match="gpu:0 to gpu:2"):
        devices.pick("gpu:3")
    models.clear()
    assert devices.pick("auto") == "/cpu:0"


def test_without_a_gpu_tensorflows_reason_is_shown(models, monkeypatch):
    models.clear()
    stderr = (
        "I0000 port.cc:153] oneDNN is on.\nE0000 cuda_platform.cc:52] failed call to cuInit: CUDA_ERROR_NO_DEVICE\n"
    )
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: True)
    monkeypatch.setattr(subprocess, "run", lambda *args, **options: mock.Mock(stderr=stderr))
    with pytest.raises(InputError, match=r"Use --device cpu.*TensorFlow says: failed call to cuInit: \w+NO_DEVICE\)$"):
        devices.pick("gpu")


def test_auto_keeps_small_networks_on_the_cpu(models):
    cases = [("dqn", "CartPole-v1", {}), ("dqn", "CartPole-v1", LARGE), ("dqn", "graphrl/Catch-v0", {})]
    found = [support.plan(algo, env, device="auto", **more).build_model().device for algo, env, more in cases]
    assert found == ["/cpu:0", "/gpu:0", "/gpu:0"]


def test_the_process_wide_switches_hold_during_training_and_are_then_restored(models):
    def switches():
        return config.is_op_determinism_enabled(), config.tensor_float_32_execution_enabled()

    before = switches()
    with contextlib.closing(support.plan("cql", **offline(device="gpu", tf32=False)).build_loop()):
        assert switches() == (True, False)
    with devices.gpu_numerics(support.plan("ddpg", device="gpu", tf32=True).settings, "/gpu:0"):
        assert switches() == (True, True)
    assert switches() == before == (False, True)


def test_another_model_ends_exactness_and_another_index_does_not(models):
    run = support.train("cql", stop_at=50, **offline(device="gpu:0"))
    gpu = RunFolder(run).manifest()["gpu"]
    assert gpu == {"model": "A100", "driver": "550.54", **gpus.library_versions()}
    assert graphrl.resume(run, device="gpu:1", stop_at=60, quiet=True).exact
    assert not graphrl.resume(run, device="gpu:2", stop_at=70, quiet=True).exact
    assert "model: A100 then, T4 now" in RunFolder(run).manifest()["inexact_because"][0]["reason"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_versions_are_those_of_the_loaded_libraries():
    sources = {
        "libcudart.so.12": "int cudaRuntimeGetVersion(int *v) { *v = 12050; return 0; }",
        "libcudnn.so.9.19.2": "int cudnnGetProperty(int i, int *v) { *v = (int[]){9, 19, 2}[i]; return 0; }",
        "libcudnn_ops.so.9": "int unrelated;",
    }
    for name, source in sources.items():
        subprocess.run(["cc", "-shared", "-fPIC", "-o", name, "-x", "c", "-"], input=source, text=True, check=True)
    program = f"import ctypes; [ctypes.CDLL('./' + name) for name in {list(sources)}]\n"
    program += "from graphrl.core import gpus; print(*gpus.library_versions().items())"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "('cuda', '12.5') ('cublas', None) ('cudnn', '9.19.2')\n"


@pytest.mark.parametrize("updates_before", [0, 25])
def test_a_gpu_that_runs_out_of_memory_gives_one_error_and_the_run_resumes(updates_before, models, monkeypatch):
    def update(learner, *args, update=Learner.update):
        if learner.updates == updates_before:
            raise tf.errors.ResourceExhaustedError(None, None, "Out of memory while trying to allocate 9 bytes.\n[[a]]")
        return update(learner, *args)

    settings = offline(total_timesteps=40, checkpoint_freq=10, device="gpu", learner_path="plain")
    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"The GPU ran out of memory\. Free") as error:
        patch.setattr(Learner, "update", update)
        support.train("cql", out="run", **settings)
    assert "\n" not in str(error.value)
    resumed = support.train("cql", out="run", resume=True, **settings)
    assert resumed.exact and resumed.weights_sha256 == support.train("cql", **settings).weights_sha256


def test_other_failures_of_tensorflow_are_told_apart():
    pooling = "Error.\nNode: GPU MaxPool gradient ops do not yet have a deterministic XLA implementation."
    message = devices.failure(tf.errors.UnimplementedError(None, None, pooling + "\n\t[[node]]"), on_gpu=True)
    assert message.endswith("says: GPU MaxPool gradient ops do not yet have a deterministic XLA implementation.)")
    full = tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")
    assert devices.failure(full, on_gpu=False).startswith("The machine ran out of memory. Free some of it, or")
    assert devices.failure(tf.errors.InvalidArgumentError(None, None, "No ROOM"), on_gpu=True) is None


def test_a_graph_for_a_gpu_is_built_from_deterministic_ops(models):
    with (model := support.model("sac", device="/gpu:0")).building():
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels=[0], logits=[[0.0, 1.0]])
    assert "SparseSoftmaxCrossEntropyWithLogits" not in {op.type for op in model.graph.get_operations()}


def test_a_command_opens_only_its_own_gpu_and_lets_its_memory_grow(monkeypatch):
    settings = support.plan("sac").settings
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
    assert devices.placement("/gpu:1") == "/gpu:1"
    assert not devices.session_config(settings, "/gpu:1").gpu_options.visible_device_list
    assert devices.session_config(settings, "/cpu:0").device_count["GPU"] == 0

    monkeypatch.setattr(backend, "_gpus_hidden", True)
    monkeypatch.setattr(tf.config, "set_visible_devices", hide := mock.Mock())
    monkeypatch.setattr("graphrl.tf1_compat.layers.install", lambda module: None)
    backend.load.__wrapped__()
    hide.assert_called_once_with([], "GPU")
    assert devices.placement("/gpu:1") == "/gpu:0"
    assert devices.session_config(settings, "/gpu:1").gpu_options.visible_device_list == "1"


@pytest.mark.parametrize(("listed", "names"), [(None, "GPU-a GPU-b"), ("3, 1", "3 1"), ("", ""), ("2,-1,0", "2")])
def test_the_gpus_that_a_process_may_use(listed, names, models, monkeypatch):
    if listed is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert gpus.visible() == names.split()


def test_an_experiments_runs_are_spread_over_the_gpus_and_ask_a_cluster_for_what_they_use(models, monkeypatch):
    large = LARGE | {"device": "auto"}
    requests = [large, {"device": "auto"}, large | {"workers": 8}, {"device": "gpu:0"}, large, {"device": "gpu"}]
    folders = [Path(str(i)) for i in range(len(requests))]
    for folder, request in zip(folders, requests, strict=True):
        launch.create_unstarted_run(settings := support.plan("dqn", "CartPole-v1", **request).settings, folder)
        scheduler.Job.of(settings).write(folder)
    runs = scheduler._LocalRuns(None)
    monkeypatch.setattr(
        subprocess, "Popen", start := mock.Mock(side_effect=lambda *_, **__: mock.Mock(poll=lambda: None))
    )
    for folder in folders:
        runs.start(folder)
    given = [call.kwargs["env"].get("CUDA_VISIBLE_DEVICES") for call in start.call_args_list]
    assert given == ["GPU-a", None, "GPU-b", None, "GPU-a", "GPU-b"]

    remote, nodes = mock.Mock(), [{"CPU": 16.0}, {"CPU": 4.0, "GPU": 2.0}]
    monkeypatch.setattr(placement, "_machines", lambda: nodes)
    monkeypatch.setattr(placement.autoscaler, "makes_room", lambda bundles: False)
    monkeypatch.setattr(scheduler, "RemoteRuns", lambda error_file: remote)
    for folder in folders[:3]:
        scheduler._ClusterRuns(None).start(folder)
    nodes.pop()
    scheduler._ClusterRuns(None).start(folders[2])
    asked = [(*call.args[1].values(), call.args[2].keywords["has_gpu"]) for call in remote.start.call_args_list]
    assert asked == [(1, 1, True), (1, 0, False), (4, 1, True), (9, 0, False)]


@pytest.mark.parametrize("kind", support.first(["a dataset"], check_device.KINDS))
def test_the_device_check_passes_a_device_that_works(kind, models, monkeypatch, capsys):
    monkeypatch.setattr(check_device, "KINDS", {kind: check_device.KINDS[kind]})
    assert main(["check", "--device", "gpu:2"]) == 0
    assert "/gpu:2, model T4, driver 550.54" in (printed := capsys.readouterr().out) and "repeats bit for" in printed


@pytest.mark.parametrize(("moves", "text"), [([1, 1, 1.0001], "does not repeat"), ([1, 1.1, 1.1], "by 1.0e-01")])
def test_the_device_check_finds_a_device_that_does_not(moves, text, models, monkeypatch, capsys):
    monkeypatch.setattr(check_device, "KINDS", {"plain ops": {"algo": "sac"}})
    monkeypatch.setattr(check_device, "_weight_change", lambda settings, left=iter(moves): next(left))  # noqa: B008
    assert main(["check", "--device", "gpu"]) == 1 and text in capsys.readouterr().out
    assert main(["check"]) == 2
