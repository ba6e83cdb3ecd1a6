"""A training loop without a graph, for tests of everything around the loop. A run with it takes milliseconds.

It steps the real environment with random actions. Its weights depend on the rewards and the learning rate, so a run
that resumes from the wrong state, or with the wrong schedule, ends with other weights.
"""

import contextlib
import hashlib
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from graphrl.core import seeding
from graphrl.core.specs import MASK
from graphrl.core.state import Stateful
from graphrl.data.exploration import uniform_actions
from graphrl.data.moments import Normalizer
from graphrl.envs.vector import make_vector_env
from graphrl.loops.base import Loop
from graphrl.loops.collector import Episode
from graphrl.runtime.stopwatch import Stopwatch
from graphrl.store.results import Evaluation
from graphrl.training import driver, plan


class FakeModel(Stateful):
    state_keys = {"main/weights": "weights"}
    device, on_gpu, graph, interceptor, inexact_reasons = "/cpu:0", False, None, None, ()
    algorithm = SimpleNamespace(warning=lambda row: None, building_warnings=list, frozen_weights=dict)

    def __init__(self, settings):
        self.settings, self.clock = settings, Stopwatch()
        self.weights = seeding.stream(settings.seed, "weights").random(3)

    def start(self):
        pass

    def close(self):
        pass

    def get_weights(self):
        return self.weights

    def weights_sha256(self):
        return hashlib.sha256(self.weights.tobytes()).hexdigest()


class FakeLearner(Stateful):
    state_keys = {"updates": "updates", "reward_sum": "reward_sum"}

    def __init__(self):
        self.updates, self.reward_sum = 0, 0.0

    def collect_stats(self):
        pass

    def report(self, step):
        reward_sum, self.reward_sum = self.reward_sum, 0.0
        return {"reward_sum": reward_sum}


class FakeLoop(Loop):
    """Takes one step of one environment at a time, and makes one update for each step after `learning_starts`."""

    state_keys = {"rng": "rng", "envs": "envs"}

    def __init__(self, plan):
        settings, self.specs, self.envs = plan.settings, plan.specs, None
        super().__init__(FakeModel(settings), FakeLearner(), Normalizer(plan.specs, obs=False, reward=False))
        self.actor = SimpleNamespace(specs=plan.specs, explore=SimpleNamespace(uses_numpy=lambda rows: True))
        self.rng = seeding.stream(settings.seed, "actions")
        if hasattr(plan, "source"):  # An offline run has no environment to step.
            self.envs = make_vector_env(plan.source, plan.specs, [seeding.stream(settings.seed, "env", 0)])
            self.resources.callback(self.envs.close)

    def advance(self):
        settings, reward, finished = self.model.settings, 1.0, []
        if self.envs:
            step = self.envs.step(uniform_actions(self.specs.action, 1, self.rng, self.envs.obs.get(MASK)))
            reward, finished = step.reward.item(), step.finished
        self.steps += 1
        self.learner.reward_sum += reward
        if self.steps > getattr(settings, "learning_starts", 0):
            self.model.weights = self.model.weights + settings.learning_rate(self.steps) * np.sin(reward)
            self.learner.updates += 1
        return [Episode(self.steps, *outcome) for outcome in finished]


class FakeEvaluator:
    """Plays the evaluation's environment with random actions."""

    def __init__(self, actor, source, seeds):
        self.specs, self.source, self.seeds, self.outcomes = actor.specs, source, seeds, []

    def play(self, episodes, watch):
        with contextlib.closing(make_vector_env(self.source, self.specs, [self.seeds])) as envs:
            while len(self.outcomes) < episodes:
                watch(envs, len(self.outcomes))
                action = uniform_actions(self.specs.action, 1, self.seeds, envs.obs.get(MASK))
                self.outcomes += envs.step(action).finished

    def evaluation(self, step):
        return Evaluation(step, *zip(*self.outcomes, strict=True))


@contextlib.contextmanager
def installed():
    """Make every agent in this process train with the fake loop. It writes no TensorBoard events."""
    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.object(driver, "Evaluator", FakeEvaluator))
        patches.enter_context(mock.patch("graphrl.training.recorder.TensorBoardWriter", lambda *_: None))
        for cls in (plan.ReplayPlan, plan.RolloutPlan, plan.DatasetPlan):
            patches.enter_context(mock.patch.object(cls, "build_loop", lambda self: FakeLoop(self)))
            patches.enter_context(mock.patch.object(cls, "tuned", lambda self: self))
        yield


@pytest.fixture
def fake_loop():
    with installed():
        yield
