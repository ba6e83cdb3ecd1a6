"""The arithmetic of GPUs and busy machines, and invalid requests. test_real_clusters.py has the autoscalers."""

import pytest

from graphrl import InputError
from graphrl.distributed import autoscaler, placement

import support

HEAD, NODE = {"memory": 1e9}, {"CPU": 2.0, "GPU": 1.0}


@pytest.fixture
def fixed_cluster(monkeypatch):
    monkeypatch.setattr("ray.available_resources", lambda: {"CPU": 2, "GPU": 0.5})
    monkeypatch.setattr(placement, "_machines", lambda: [HEAD, NODE])
    monkeypatch.setattr(autoscaler, "makes_room", lambda bundles: False)


@pytest.mark.parametrize(("share", "waits"), [(0.25, False), (0.5, True)])
def test_workers_wait_for_a_busy_gpu(share, waits, fixed_cluster, caplog):
    assert placement.for_workers(2, {"GPU": share}) == {"CPU": 1, "GPU": share}
    assert ("waits" in caplog.text) == waits


def test_workers_that_the_idle_cluster_cannot_hold_are_refused(fixed_cluster):
    with pytest.raises(InputError, match=r"no room for 2 workers with \{CPU: 1, GPU: 0.6\} each"):
        placement.for_workers(2, {"GPU": 0.6})


@pytest.mark.parametrize(
    ("requested", "message"),
    [
        ({"num_gpus": 1}, "Write GPU"),
        ({"cpu": 1}, "Write CPU"),
        ({"CPU": 1.5}, "whole number"),
        ({"CPU": "two"}, "whole number"),
        ({"licence": 1}, "Add --address"),
        ({"GPU": 0.5}, "ask for 1 GPUs, and this machine has 0"),
    ],
)
def test_resources_that_cannot_be_had_are_refused(requested, message, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(InputError, match=message):
        support.train("ppo", workers=2, worker_resources=requested)
