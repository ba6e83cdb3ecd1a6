"""What is asked of a cluster, given faked answers about it."""

import importlib
import os
from unittest import mock

import pytest

from graphrl import InputError, RunError
from graphrl.distributed import cluster, placement, ray_pool
from graphrl.distributed.worker_pool import WorkerLostError

import support

HEAD, NODE = {"memory": 1e9}, {"CPU": 2.0, "GPU": 1.0}


@pytest.mark.parametrize(
    ("free", "grows", "wished", "asked", "told"),
    [
        ({"CPU": 2}, False, {}, {"CPU": 1}, ""),
        ({"CPU": 2, "GPU": 1}, False, {"GPU": 0.5}, {"CPU": 1, "GPU": 0.5}, ""),
        ({"CPU": 1}, False, {}, {"CPU": 0.001}, "will share"),
        ({}, True, {}, {"CPU": 1}, "waits"),
        ({}, True, {"CPU": 8, "licence": 1}, {"CPU": 8, "licence": 1}, "waits"),
        ({"CPU": 2}, False, {"GPU": 0.5}, {"CPU": 1, "GPU": 0.5}, "waits"),
        ({"CPU": 2, "GPU": 1}, False, {"GPU": 0.6}, None, "no room for 2 workers with {CPU: 1, GPU: 0.6} each"),
    ],
)
def test_two_workers_fit_share_wait_or_are_refused(free, grows, wished, asked, told, monkeypatch, caplog):
    monkeypatch.setattr("ray.available_resources", lambda: free)
    monkeypatch.setattr(placement, "_machines", lambda: [HEAD, NODE])
    monkeypatch.setattr(placement, "can_grow", lambda: grows)
    if asked:
        assert placement.for_workers(2, wished) == asked and told in caplog.text and bool(told) == bool(caplog.text)
    else:
        with pytest.raises(InputError, match=told):
            placement.for_workers(2, wished)


def test_a_task_gives_an_autoscaler_demand(monkeypatch):
    monkeypatch.setattr(placement, "_machines", lambda: [HEAD])
    monkeypatch.setattr(placement, "can_grow", lambda: True)
    assert placement.for_task({"CPU": 3, "GPU": 1}) == {"CPU": 3, "GPU": 0}


@pytest.mark.parametrize(
    ("wished", "message"),
    [
        ({"num_gpus": 1}, "Write GPU"),
        ({"cpu": 1}, "Write CPU"),
        ({"CPU": 1.5}, "whole number"),
        ({"CPU": "two"}, "whole number"),
        ({"licence": 1}, "Add --address"),
        ({"GPU": 0.5}, "ask for 1 GPUs, and this machine has 0"),
    ],
)
def test_resources_that_cannot_be_had_are_refused(wished, message, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(InputError, match=message):
        support.train("ppo", workers=2, worker_resources=wished)


def test_inside_a_ray_job_its_cluster_is_joined(monkeypatch):
    monkeypatch.setenv(cluster.JOB, "{}")
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:6379")
    monkeypatch.setattr(cluster, "_join", join := mock.Mock())
    monkeypatch.setattr(cluster, "_start", None)
    with cluster.connected(None, 2):
        join.assert_called_once_with("127.0.0.1:6379")


def test_a_private_cluster_has_a_token_and_a_private_home_on_every_system(monkeypatch):
    seen = {}
    monkeypatch.delenv("RAY_worker_niceness")
    monkeypatch.setattr("ray.init", lambda **options: seen.update(os.environ, **options))
    with cluster.connected(None, 3, {"CPU": 2}):
        assert seen["HOME"] == seen["USERPROFILE"] == seen["_temp_dir"]
        assert (seen["RAY_AUTH_MODE"], seen["num_cpus"], seen["RAY_worker_niceness"]) == ("token", 6, "0")


@pytest.mark.parametrize("name", [*ray_pool._LOSSES, *ray_pool._FAILURES, "RaySystemError"])
def test_each_of_rays_errors_becomes_a_sentence(name):
    kind = getattr(importlib.import_module("ray.exceptions"), name)
    error = Exception.__new__(
        type("Raised", (kind,), {"__str__": lambda _: "Why.\nTraceback", "actor_init_failed": False})
    )
    found = ray_pool.explained(error)
    assert isinstance(found, WorkerLostError if name in ray_pool._LOSSES else RunError) and "\n" not in str(found)
