"""The state of user-written objects is saved, or the run reports that it is not."""

import dataclasses
import random
import threading
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import pytest

import graphrl
from graphrl.extend import Exploration, GaussianNoise, OrnsteinUhlenbeckNoise, Schedule
from graphrl.store import archive
from graphrl.user_code.auto_state import AutoState

import support
from sample_envs import Counter


def round_trip(make, use, rng=None):
    """Return a used part, a new one restored from its checkpoint, and the warnings of that restore."""
    used, new = make(), make()
    tracked, restored = AutoState(used, rng), AutoState(new, rng)
    use(used)
    archive.write(Path("part.npz"), {"part": tracked.get_state()})
    restored.set_state(archive.read(Path("part.npz"))["part"])
    return used, new, restored.warnings


class Busy(Exploration):
    count = 0

    def __init__(self):
        self.level, self.recent, self.visits = np.zeros(2), deque(maxlen=2), {}
        self.rngs = [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)]
        self.schedule, self.shape, self.next = Schedule(((0, 1.0),)), lambda x: x, self.draw

    def draw(self):
        self.count += 1
        self.level += [self.rngs[0].normal() + self.rngs[1].normal(), self.rngs[2].gauss()]
        self.recent.append(np.float32(self.level[0]))
        self.visits[self.count % 2, "x"] = self.level.copy()
        self.late = getattr(self, "late", None) or np.random.Generator(np.random.MT19937(1))
        return repr((self.count, self.level, self.recent, self.visits, self.late.random()))


def test_every_kind_of_plain_data_is_restored():
    used, new, warnings = round_trip(Busy, lambda part: [part.draw() for _ in range(3)])
    assert [new.draw() for _ in range(3)] == [used.draw() for _ in range(3)] and not warnings


def test_unchanged_attributes_are_not_stored_and_the_owners_generator_stays_shared():
    assert AutoState(Busy()).get_state()["attributes"] == {}
    rng = np.random.default_rng(0)
    assert round_trip(Exploration, lambda part: setattr(part, "kept", rng), rng)[1].kept is rng


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: GaussianNoise(None), lambda value: setattr(value, "seen", 1)),
        (lambda: defaultdict(int), lambda value: value[1]),
        (lambda: iter(range(5)), next),
        (lambda: (i for i in range(5)), next),
        (threading.Lock, lambda value: value.acquire()),
    ],
)
def test_any_other_attribute_that_may_have_changed_is_named(make, change):
    class Mine(Exploration):
        def __init__(self):
            self.inner = make()

    (warning,) = round_trip(Mine, lambda part: change(part.inner))[2]
    assert "cannot hold inner of Mine" in warning

    class WithOwnState(Mine):
        def get_state(self):
            return {"count": 7}

        def set_state(self, state):
            self.count = state["count"]

    _, new, warnings = round_trip(WithOwnState, lambda part: change(part.inner))
    assert (new.count, warnings) == (7, [])


def test_an_array_that_two_parts_share_stays_shared_and_one_that_was_replaced_does_not():
    def make():
        part = Exploration()
        part.counts = part.alias = np.zeros(2)
        part.level = part.rest = np.zeros(2)
        return part

    def use(part):
        part.counts += 1
        part.level = part.level + 2

    new = round_trip(make, use)[1]
    assert new.counts is new.alias and [new.counts[0], new.level[0], new.rest[0]] == [1, 2, 0]


def test_slots_are_saved_and_a_deleted_attribute_is_named():
    @dataclasses.dataclass(slots=True)
    class Slotted(Exploration):
        count: int = 0

    assert round_trip(Slotted, lambda part: setattr(part, "count", 3))[1].count == 3
    assert "shape of Busy" in round_trip(Busy, lambda part: delattr(part, "shape"))[2][0]


def test_a_custom_get_state_keeps_the_base_class_state_and_needs_set_state():
    class Half(OrnsteinUhlenbeckNoise):
        def get_state(self):
            return {}

    class Whole(Half):
        def set_state(self, state):
            pass

    def use(part):
        part.count = 1
        return part.choose({"sample": np.zeros((1, 1))}, 0, np.random.default_rng(0))

    used, new, _ = round_trip(lambda: Whole(0.1), use)
    assert use(new) == use(used) != use(Whole(0.1))
    assert round_trip(lambda: Half(0.1), use)[1].count == 1


def test_state_in_the_class_is_named():
    class Mine(Exploration):
        history = []

    assert "history of Mine" in round_trip(Mine, lambda part: part.history.append(1))[2][0]


WORKERS = {"workers": 2, "worker_backend": "in_process", "block_steps": 3}
HELD_NOISE = f"{support.ROOT}/examples/own_parts.py:MyTD3"


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        support.thorough(HELD_NOISE, {"learning_starts": 20}),
        (support.sample_algorithm("OnlyEndsFading"), WORKERS | {"learning_starts": 20}),
        (support.sample_algorithm("Reinforce"), {"rollout_steps": 8, "batch_size": None, "n_epochs": 1}),
    ],
    ids=["exploration", "adder and exploration on workers", "on-policy hook"],
)
def test_a_run_with_a_stateful_part_resumes_exactly(algo, settings):
    whole, paused = support.whole_and_paused(algo, Counter, 27, total_timesteps=60, hidden_sizes=[], **settings)
    resumed = graphrl.resume(paused, env=Counter)
    assert resumed.exact and resumed.weights_sha256 == whole.weights_sha256
    assert support.rows(resumed, "progress") == support.rows(whole, "progress")
    if algorithm := archive.read(resumed.path / "checkpoints/step-000000000060.npz").get("algorithm"):
        assert algorithm["attributes"]["epochs"][1] == resumed.updates == 7


def test_a_resume_that_loses_state_is_not_exact(caplog):
    settings = {"hidden_sizes": [], "optimizer": "sgd", "learning_starts": 0, "total_timesteps": 4}
    run = graphrl.resume(support.train(support.sample_algorithm("Counting"), stop_at=2, **settings))
    assert not run.exact and "cannot hold steps of Counts" in caplog.text
