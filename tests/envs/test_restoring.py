"""Saving and restoring running episodes, and when a resumed run may call itself exact."""

import random

import numpy as np
import pytest
from gymnasium import spaces

import graphrl
from graphrl.envs.source import EnvSource
from graphrl.extend import Callback

import support
from sample_envs import Counter, KeepsOwnState, Unseeded, UsesGlobalRngs


def walk(envs, steps):
    size = envs.env.action_space.shape
    return [envs.step(np.full((1, *size), np.sin(t), np.float32)) for t in range(steps)]


@pytest.mark.parametrize(
    "source",
    [
        EnvSource("Pendulum-v1", limit=37),
        EnvSource("Hopper-v5"),
        support.with_box2d(EnvSource("LunarLanderContinuous-v3")),
        support.with_box2d(EnvSource("BipedalWalker-v3", limit=60)),
        EnvSource("own", function=KeepsOwnState),
    ],
    ids=lambda source: source.name,
)
def test_a_restored_environment_continues_identically(source, open_envs):
    original = open_envs(source)
    for _ in range(4):
        walk(original, 71)
        restored = open_envs(source, seed=1)
        restored.set_state(original.get_state())
        assert restored.restart_reasons == [None]
        np.testing.assert_equal(walk(restored, 70), walk(original, 70))


def test_what_cannot_be_restored_starts_a_new_episode(monkeypatch, open_envs):
    monkeypatch.setattr("graphrl.envs.vector.python.MAX_RECORDED_ACTIONS", 5)
    for source, steps, reason in [
        (EnvSource("unseeded", function=Unseeded), 2, "not deterministic"),
        (EnvSource("Pendulum-v1", restorable=False), 2, "restore_env is off"),
        (EnvSource("Pendulum-v1"), 9, "longer than the 5 actions"),
    ]:
        original, restored = open_envs(source), open_envs(source)
        walk(original, steps)
        restored.set_state(original.get_state())
        assert reason in restored.restart_reasons[0] and restored.lengths[0] == 0


def test_the_global_generators_repeat_and_resume_and_the_callers_are_untouched():
    class Draws(Callback):
        def on_episode(self, step, score, length):
            drawn.append((random.random(), np.random.randn()))

    drawn, python, numpy = [], random.Random(5), np.random.RandomState(5)
    random.seed(5)
    np.random.seed(5)
    settings = {"num_envs": 2, "total_timesteps": 70}
    whole = support.train("ddpg", UsesGlobalRngs, callbacks=[Draws()], **settings)
    paused = support.train("ddpg", UsesGlobalRngs, stop_at=50, eval_freq=30, **settings)
    resumed = graphrl.resume(paused, env=UsesGlobalRngs, quiet=True)
    graphrl.evaluate(whole, episodes=1, env=UsesGlobalRngs)
    drawn.append((random.random(), np.random.randn()))
    assert drawn == [(python.random(), numpy.randn()) for _ in range(11)]
    assert resumed.exact and resumed.weights_sha256 == whole.weights_sha256


class Seeded:
    """Its reset ignores its keyword arguments, and its set_state has another purpose, like MuJoCo's."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), Counter.action_space

    def seed(self, seed):
        self.generator = np.random.default_rng(seed)

    def reset(self, **options):
        return self.generator.random(2)

    def step(self, action):
        info = {"tensor": type("Tensor", (), {"__array__": lambda self: 1 / 0})()}
        info["itself"] = info
        return self.reset(), 0, self.generator.random() < 0.2, info

    def get_state(self): ...
    def set_state(self, position, velocity): ...


class Forwards:
    def __init__(self):
        self.env = Seeded()
        self.env.reset = lambda: Seeded.reset(self.env)

    def __getattr__(self, name):
        return getattr(self.env, name)

    def reset(self, **options):
        return self.env.reset(**options)


@pytest.mark.parametrize("env", [Seeded, Forwards])
def test_a_class_without_a_base_is_seeded_by_its_method_and_may_put_anything_into_info(env, open_envs):
    original, restored = (open_envs(EnvSource("duck", function=env), seed=seed) for seed in (0, 1))
    walk(original, 23)
    restored.set_state(original.get_state())
    steps = walk(original, 30)
    np.testing.assert_equal([step[:5] for step in walk(restored, 30)], [step[:5] for step in steps])
    info = next(episode.info for step in steps for episode in step.finished)
    assert restored.restart_reasons == [None] and isinstance(info["tensor"], str) and "itself" in info
    assert support.plan("ddpg", env).determinism.inexact_reason is None
