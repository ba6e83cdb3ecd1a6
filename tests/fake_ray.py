"""Threads in place of Ray's actors, and workers that only count."""

import contextlib
import functools
import re
import sys
import threading
from concurrent import futures
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from ray import exceptions

from graphrl.distributed import channel, cluster, ray_pool
from graphrl.distributed.worker import Worker

CURRENT = threading.local()  # `actor` is the FakeActor whose thread this is.


def ray_error(name):
    """One of Ray's errors, whose constructors differ between versions."""
    members = {"__str__": lambda _: "Why.\nTraceback", "actor_init_failed": False}
    return Exception.__new__(type("Raised", (getattr(exceptions, name),), members))


class FakeActor:
    """Runs an object's methods in one thread. Once it has died, every unfinished or later call fails."""

    def __init__(self, instance):
        self.instance, self.thread, self.calls = instance, futures.ThreadPoolExecutor(1), []
        self.ended, self.error = threading.Event(), None

    def __getattr__(self, name):
        return SimpleNamespace(remote=lambda *args: self.submit(getattr(self.instance, name, bool), args))

    def submit(self, method, args):
        def run():
            CURRENT.actor = self
            with contextlib.suppress(futures.InvalidStateError):
                future.set_result(method(*args))

        self.calls.append(future := futures.Future())
        if self.error:
            future.set_exception(self.error)
        else:
            self.thread.submit(run)
        return future

    def fail_calls(self, error_name="RayActorError"):
        self.error = ray_error(error_name)
        for future in self.calls:
            with contextlib.suppress(futures.InvalidStateError):
                future.set_exception(self.error)


class FakeRay:
    exceptions = exceptions

    def __init__(self):
        self.actors, self.options, self.dead = [], {}, ""

    def index_of_this_actor(self):
        return self.actors.index(CURRENT.actor)

    def available_resources(self):
        return {"CPU": 64, "GPU": 8}

    def remote(self, **options):
        def start(cls, *args):
            self.actors.append(FakeActor(cls(*args)))
            return self.actors[-1]

        self.options = options
        return lambda cls: SimpleNamespace(remote=lambda *args: start(cls, *args))

    def get(self, future, timeout):
        if not futures.wait([future], timeout).done:
            raise exceptions.GetTimeoutError
        return future.result()

    def wait(self, references, timeout, fetch_local):
        return list(futures.wait(references, timeout, futures.FIRST_COMPLETED).done), None

    def kill(self, actor):
        assert not self.dead, "a call to a dead Ray blocks"
        actor.fail_calls()
        actor.ended.set()

    def dead_component(self, refresh=False):
        return self.dead


def no_fault():
    pass


def die():
    CURRENT.actor.fail_calls()
    raise SystemExit


def hang():
    CURRENT.actor.ended.wait(60)
    raise SystemExit


def vanish():
    """As when a machine is lost: the connection stays open, and only Ray knows."""
    CURRENT.actor.fail_calls("NodeDiedError")
    hang()


class SummingWorker(Worker):
    """Its state is the numbers that it was asked to collect. `faults[index, method]` are run, one before each call."""

    build = collect_items = None

    def __init__(self, faults, index):
        self.faults, self.index, self.numbers, self.factor, self.closed = faults, index, [], None, False

    def run_fault(self, method):
        if waiting := self.faults.get((self.index, method)):
            waiting.pop(0)()

    def get_state(self):
        return {"collector": {"envs": {"envs": [{"seed": self.index, "actions": np.array(self.numbers, int)}]}}}

    def restore(self, state):
        self.run_fault("restore")
        self.numbers = state["collector"]["envs"]["envs"][0]["actions"].tolist() if state else []
        return [], self.get_state()

    def collect(self, number):
        self.numbers.append(self.weights if number is None else number)
        self.run_fault("collect")
        return sum(self.numbers)

    def hardware(self):
        return {"worker_cpu": "fake"}

    def set_weights(self, weights):
        self.run_fault("set_weights")
        self.weights = int(weights)
        return {}

    def share(self, factor):
        self.run_fault("share")
        return {"x": np.float32(factor * sum(self.numbers)) / np.float32(self.index + 3)}

    def set_minibatches(self, factor):
        self.factor = factor

    def gradients(self):
        self.run_fault("gradients")
        return self.factor * sum(self.numbers)

    def close(self):
        self.closed = True


@pytest.fixture
def ray(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", fake := FakeRay())
    monkeypatch.setattr(cluster, "connected", lambda *_: contextlib.nullcontext())
    monkeypatch.setattr(cluster, "HealthCheck", lambda: fake)
    monkeypatch.setattr(cluster, "node_address", lambda: "127.0.0.1")
    monkeypatch.setattr(ray_pool.Shipment, "pack", lambda value: SimpleNamespace(unpack=lambda: value))
    monkeypatch.setattr("graphrl.distributed.worker_actor.backend", mock.Mock())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(channel, "POLL_SECONDS", 0.005)
    monkeypatch.setattr(channel, "SPIN_SECONDS", 1e-5)  # Threads would spin against each other for the GIL.
    for name in ("SETTLE_SECONDS", "CLOSE_SECONDS"):
        monkeypatch.setattr(ray_pool, name, 0)
    yield fake
    for actor in fake.actors:
        actor.ended.set()
        actor.thread.shutdown()


@contextlib.contextmanager
def started(faults=None, **settings):
    settings = {"workers": 2, "worker_timeout": 30, "worker_restarts": 2, "worker_resources": {}} | settings
    make_worker = functools.partial(SummingWorker, faults or {})
    with contextlib.closing(ray_pool.RayWorkerPool(make_worker, SimpleNamespace(**settings), None)) as pool:
        pool.start()
        yield pool


def replaced(caplog):
    return re.findall(r"Worker (\d+ .*)\. Starting another", caplog.text)


def block_the_channel(monkeypatch):
    def connect(address, secret, original=channel.connect):
        original(address, secret).close()  # Otherwise the actor would go on listening for a while.
        raise TimeoutError("timed out")

    monkeypatch.setattr(channel, "connect", connect)
