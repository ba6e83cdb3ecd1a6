"""Which resources are requested from a cluster, given faked answers about it."""

import pytest

from graphrl import InputError
from graphrl.distributed import placement

import support

HEAD, NODE = {"memory": 1e9}, {"CPU": 2.0, "GPU": 1.0}


@pytest.mark.parametrize(
    ("free", "grows", "requested", "asked", "message"),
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
def test_two_workers_fit_share_wait_or_are_refused(free, grows, requested, asked, message, monkeypatch, caplog):
    monkeypatch.setattr("ray.available_resources", lambda: free)
    monkeypatch.setattr(placement, "_machines", lambda: [HEAD, NODE])
    monkeypatch.setattr(placement, "has_autoscaler", lambda: grows)
    if asked:
        assert (
            placement.for_workers(2, requested) == asked
            and message in caplog.text
            and bool(message) == bool(caplog.text)
        )
    else:
        with pytest.raises(InputError, match=message):
            placement.for_workers(2, requested)


def test_a_task_gives_an_autoscaler_demand(monkeypatch):
    monkeypatch.setattr(placement, "_machines", lambda: [HEAD])
    monkeypatch.setattr(placement, "has_autoscaler", lambda: True)
    assert placement.for_task({"CPU": 3, "GPU": 1}) == {"CPU": 3, "GPU": 0}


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
