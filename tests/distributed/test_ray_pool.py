"""The Ray pool, its actors and the channel, with threads in place of Ray and workers that only count."""

import os
import socket
import struct
import time
from types import SimpleNamespace
from unittest import mock

import pytest

from graphrl import InputError, RunError
from graphrl.distributed import channel, ray_errors, ray_pool
from graphrl.distributed.worker_pool import WorkerLostError
from graphrl.loops.base import StoppedError

import support
from fake_ray import block_the_channel, die, hang, no_fault, ray_error, replaced, started, vanish


def iterate(pool):
    """Make three iterations, and check each result against what undisturbed workers give."""
    for number, total in [(1, 1), (2, 3), (3, 6)]:
        for index in (0, 1):
            pool.start_collecting(index, number * 10**index)
        assert pool.finish_collecting([0, 1]) == [total, 10 * total]
        pool.set_minibatches([(number,), (-number,)])
        assert pool.call_all("gradients") == [number * total, -number * 10 * total]
    saved = [state["collector"]["envs"]["envs"][0]["actions"].tolist() for state in pool.get_state()["workers"]]
    assert saved == [[1, 2, 3], [10, 20, 30]]


@pytest.fixture(params=["channel", "firewall"])
def _over_both_routes(request, monkeypatch):
    if request.param == "firewall":
        block_the_channel(monkeypatch)


@pytest.mark.usefixtures("_over_both_routes")
@pytest.mark.parametrize("method", ["collect", "gradients"])
@pytest.mark.parametrize(("fault", "reason"), [(die, "died"), (vanish, "was lost with its machine")])
def test_a_lost_worker_is_replaced_and_changes_nothing(method, fault, reason, ray, caplog):
    with started({(1, method): [no_fault, fault]}) as pool:
        iterate(pool)
    assert replaced(caplog) == [f"1 {reason}"] and len(ray.actors) == 3
    assert all(actor.ended.is_set() for actor in ray.actors)


@pytest.mark.usefixtures("_over_both_routes")
def test_a_hung_worker_is_replaced_and_the_reply_of_the_other_is_still_read(ray, monkeypatch, caplog):
    def hang_for_a_minute():
        time.sleep(0.05)
        clock.monotonic = lambda: time.monotonic() + 60
        hang()

    monkeypatch.setattr(ray_pool, "time", clock := SimpleNamespace(monotonic=time.monotonic, sleep=time.sleep))
    with started({(0, "collect"): [no_fault, hang_for_a_minute]}) as pool:
        iterate(pool)
    assert replaced(caplog) == ["0 gave no answer for 30 seconds"]


def test_replacements_are_bounded_for_each_collection(ray, caplog):
    with started({(0, "collect"): [die, no_fault] * 3, (1, "restore"): [die]}, worker_restarts=1) as pool:
        iterate(pool)
    assert len(replaced(caplog)) == 4
    faults = {(0, "collect"): [die] * 3}
    error = pytest.raises(RunError, match="Worker 0 died, and has been replaced 1 times")
    with error, started(faults, worker_restarts=1) as pool:
        iterate(pool)
    assert faults[0, "collect"] == [die]


def test_behind_a_firewall_the_pool_warns_once_and_calls_through_ray(ray, monkeypatch, caplog):
    block_the_channel(monkeypatch)
    with started() as pool:
        iterate(pool)
    assert caplog.text.count("calls go through Ray") == 1 and not replaced(caplog)


def test_a_worker_that_cannot_listen_is_called_through_ray(ray, monkeypatch, caplog):
    monkeypatch.setattr(channel, "Listener", mock.Mock(side_effect=OSError("no ports")))
    with started() as pool:
        iterate(pool)
    assert caplog.text.count("(no ports), so calls go through Ray") == 1


@pytest.mark.parametrize("message", [b"\xff" * 16, struct.pack("<QQ", 9, 9) + b"["], ids=["oversized", "truncated"])
def test_a_worker_that_gets_a_bad_message_is_replaced(message, ray, caplog):
    with started() as pool:
        pool._actors[0].connection.socket.sendall(message)
        pool._actors[0].connection.socket.shutdown(socket.SHUT_WR)
        iterate(pool)
    assert replaced(caplog) == ["0 died"] and "through Ray" not in caplog.text


@pytest.mark.usefixtures("_over_both_routes")
def test_the_first_to_finish_is_found_while_another_hangs_and_that_one_at_its_deadline(ray):
    with pytest.raises(KeyboardInterrupt), started({(0, "collect"): [hang]}) as pool:
        for index in (0, 1):
            pool.start_collecting(index, 5)
        assert pool.first_finished([0, 1]) == 1 and pool.finish_collecting([1]) == [5]
        pool._records[0].pending.deadline = 0
        assert pool.first_finished([0]) == 0
        raise KeyboardInterrupt  # A failed run does not wait for the hung worker to close.


def test_a_call_may_overtake_the_result_of_a_collection(ray):
    with started() as pool:
        pool.set_minibatches([(2,), (2,)])
        pool.start_collecting(0, 7)
        assert pool.call_all("gradients") == [14, 0]
        assert pool.first_finished([0]) == 0 and pool.finish_collecting([0]) == [7]


@pytest.mark.parametrize(
    ("raised", "expected", "message"),
    [
        (ZeroDivisionError("it broke"), RunError, r"(?s)Worker 1 raised.*fake_ray\.py.*DivisionError: it broke"),
        (InputError("Fix it."), InputError, "^Worker 1: Fix it.$"),
        (RunError("Resume it."), RunError, "^Worker 1: Resume it.$"),
    ],
)
def test_an_exception_in_a_worker_reaches_the_driver_and_is_not_retried(raised, expected, message, ray):
    with pytest.raises(expected, match=message), started({(1, "collect"): [mock.Mock(side_effect=raised)]}) as pool:
        iterate(pool)
    assert len(ray.actors) == 2


def test_a_wait_ends_with_a_signal_and_with_the_death_of_ray(ray):
    def stop_and_hang():
        pool.check_run = mock.Mock(side_effect=StoppedError)
        hang()

    def take_ray_down():
        ray.dead = "head (GCS)"
        die()

    with pytest.raises(StoppedError), started({(0, "collect"): [stop_and_hang]}) as pool:
        iterate(pool)
    with pytest.raises(RunError, match=r"head \(GCS\) has ended"), started({(0, "collect"): [take_ray_down]}) as pool:
        iterate(pool)
    assert len(ray.actors) == 4


def test_closing_waits_for_a_collection_and_closes_every_worker(ray):
    is_closing = mock.Mock(side_effect=lambda: support.wait_for(lambda: len(pool._actors[0].unanswered) == 2))
    with started({(0, "collect"): [is_closing]}) as pool:
        pool.start_collecting(0, 1)
    assert [actor.instance._worker.closed and actor.ended.is_set() for actor in ray.actors] == [True, True]


@pytest.mark.parametrize(("resources", "visible"), [({}, ""), ({"GPU": 0.5}, "0")])
def test_a_worker_sees_a_gpu_only_if_it_asked_for_one(resources, visible, ray):
    with started(worker_resources=resources):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == visible
    assert (ray.options["num_cpus"], ray.options["num_gpus"]) == (1, resources.get("GPU", 0))


def test_a_worker_that_is_never_scheduled_ends_the_run(ray, monkeypatch):
    monkeypatch.setattr(ray_pool, "START_SECONDS", 0.01)
    monkeypatch.setattr(ray_pool.WorkerActor, "listen", lambda _: hang())
    with pytest.raises(RunError, match=r"no machine for a worker with \{CPU: 1\}"), started():
        pass


@pytest.mark.parametrize("name", [*ray_errors._WORKER_LOST, *ray_errors._RUN_FAILED, "RaySystemError"])
def test_each_of_rays_errors_becomes_a_sentence(name):
    error = ray_errors.translate_ray_error(ray_error(name))
    assert isinstance(error, WorkerLostError if name in ray_errors._WORKER_LOST else RunError)
    assert "\n" not in str(error)
