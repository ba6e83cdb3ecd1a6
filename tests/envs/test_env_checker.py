"""Observations that would be misread are rejected, and those that look unintended get one warning."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

import graphrl
from graphrl import InputError, RunError

import support
from sample_envs import Counter

PIXELS = spaces.Box(0, 255, (8, 8, 1), np.uint8)
PAIR = spaces.Box(-9, 9, (2,))
LINEAR = {"encoder": "flat", "hidden_sizes": [], "optimizer": "sgd"}  # The quickest graph to build.


class Shows(gym.Env):
    """One-step episodes that observe `usual`, and from step `at` on, `odd`."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, odd, usual=None, at=0, reward=1.0, info=None):
        self.observation_space, self.odd, self.usual, self.at = space, odd, usual, at
        self.reward, self.info, self.steps = reward, info or {}, 0

    def reset(self, *, seed=None, options=None):
        return self.odd if self.steps >= self.at else self.usual, self.info

    def step(self, action):
        self.steps += 1
        return self.reset()[0], self.reward, True, False, self.info


class Masked(Shows):
    def valid_action_mask(self):
        return [True, False]


@pytest.mark.parametrize("frame_stack", [1, 2])
@pytest.mark.parametrize(
    ("space", "odd", "text"),
    [
        (PIXELS, np.full((8, 8, 1), 0.9, "f"), "float32 values from 0.9 to 0.9 in obs, whose space has uint8"),
        (PIXELS, np.full((8, 8, 1), 300), "int64 values from .*300"),
        (spaces.Discrete(3), 3, "gave 3 in obs.*0 to 2"),
        (spaces.Discrete(3, start=1), 0, "gave 0 in obs.*1 to 3"),
        (spaces.Discrete(3), 1.5, "float64 values.*int64 categories"),
        (spaces.Dict(floor=spaces.Discrete(3)), {"floor": -1}, "gave -1 in obs.floor"),
        (PAIR, np.zeros(3), r"shape \(.*3,?\), and its space \(.*2,?\)"),
    ],
)
def test_an_observation_that_its_dtype_cannot_hold_is_rejected_at_the_start(space, odd, text, frame_stack):
    with pytest.raises(InputError, match=text):
        support.train("dqn", lambda: Shows(space, odd), "run", frame_stack=frame_stack)
    assert not Path("run").exists()


def test_a_bad_observation_is_rejected_in_a_late_step_and_by_predict_too():
    space, fine = spaces.Dict(eye=PIXELS, n=spaces.MultiDiscrete([2, 3])), {"eye": np.ones((8, 8, 1)), "n": [1, 2]}
    settings = {"total_timesteps": 400, "learning_starts": 390, **LINEAR}
    policy = graphrl.load(support.train("dqn", lambda: Shows(space, fine), total_timesteps=1, **LINEAR))
    for odd, text in [({"n": [2, 2]}, "gave 2 in obs.n"), ({"eye": fine["eye"] / 2}, "would be black")]:
        with pytest.raises(RunError, match=f"step 300.*{text}"):
            support.train("dqn", lambda odd=odd: Shows(space, fine | odd, fine, at=300), **settings)
        with pytest.raises(InputError, match=text):
            policy.predict(fine | odd)


@pytest.mark.parametrize(
    ("env", "text", "level"),
    [
        # The environment, a part of the warning, and the level at which `check` reports it.
        (lambda: Shows(spaces.Box(0, 1, (2, 3)), np.zeros(6)), "shape (6,), and its space has (2, 3)", "problem"),
        (lambda: Shows(PAIR, [0, 12]), "holds 12 where the bounds are -9 and 9", "problem"),
        (lambda: Shows(PAIR, [0, 12], [0, 0], at=99), "holds 12", "problem"),
        (lambda: Shows(spaces.Box(0, 9, (1,), int), [0.5]), "holds fractions, and its space has int64", "problem"),
        (lambda: Shows(PIXELS, np.full((8, 8, 1), 99.5)), "fractions are cut off", "problem"),
        (lambda: Masked(PAIR, [0, 0]), "action masks", "note"),
        (lambda: Shows(spaces.Dict(x=spaces.Dict(action_mask=PAIR)), {"x": {"action_mask": [1, 0]}}), "masks", "note"),
        (lambda: Shows(spaces.Box(0, 255, (7, 7, 3), np.uint8), np.ones((7, 7, 3), np.uint8)), "obs is 7x7", "note"),
    ],
)
def test_what_may_be_intended_gets_one_warning_which_check_gives_too(env, text, level, caplog, open_envs, short_check):
    plan = support.plan("dqn", env)
    for source in (plan.source, plan.evaluation.source):
        envs = open_envs(source, 2)
        for _ in range(100):
            envs.step(np.zeros(2, np.int32))
    (warning,) = caplog.messages
    findings = graphrl.check(env, quiet=True)
    assert text in warning and [finding.level for finding in findings if text in finding.text] == [level]
    assert ("problem" in [finding.level for finding in findings]) == (level == "problem")
    assert not any("looks like an image" in finding.text for finding in findings)


def test_a_run_with_evaluations_warns_once_and_finishes(caplog):
    run = support.train(
        "ddpg", lambda: gym.wrappers.TransformObservation(Counter(), np.negative, None), total_timesteps=12, eval_freq=5
    )
    (warning,) = caplog.messages
    assert run.status == "finished" and "outside its space" in warning


@pytest.mark.parametrize(
    "env",
    [
        lambda: Shows(spaces.Box(-9, 9, (2,), np.float64), np.array([0.5, True], object), reward=np.ones(1)),
        lambda: Shows(spaces.Box(0, 0.1, (1,), np.float64), 0.1, reward=[1]),
        lambda: Shows(spaces.Discrete(2), np.ones(1), reward=True),
    ],
)
def test_harmless_types_pass_training_and_check_in_silence(env, caplog, open_envs, short_check):
    step = open_envs(support.plan("dqn", env).source).step(np.zeros(1, np.int32))
    assert step.reward.tolist() == [1] and step.finished[0].score == 1 and not caplog.messages
    assert "problem" not in [finding.level for finding in graphrl.check(env, quiet=True)]


@pytest.mark.parametrize("reward", [None, np.zeros(2), (1, 2), {"speed": 1}])
def test_a_reward_that_is_not_a_number_is_rejected(reward):
    with pytest.raises(InputError, match=r"returned the reward .* must return one number as its reward\.$"):
        support.train("dqn", lambda: Shows(PAIR, [0, 0], reward=reward))


def showing(space, observe):
    """Return an environment class whose observation at step t is `observe(t)`."""

    class Showing(gym.Env):
        observation_space, action_space = space, spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.t = 0
            return observe(0), {}

        def step(self, action):
            self.t += 1
            return observe(self.t), 0.0, self.t == 20, False, {}

    return Showing


def wide(low, high, size=1):
    return spaces.Box(low, high, (size,), np.float64)


def nested(key):
    space = spaces.Dict({key: wide(0, 1), "arm": spaces.Dict(pos=wide(0, 1))})
    return showing(space, lambda t: {key: [0.5], "arm": {"pos": [0.5]}})


class Renamed(NormalizeReward):
    pass


MISREAD = {
    "bounds": (showing(wide(1.7e9, 1.7e9 + 60), lambda t: [1.7e9]), "float32"),
    "values": (showing(wide(-np.inf, np.inf, 2), lambda t: np.array([t, 1.7e9 + t])), "Entry 1 of obs.*float32"),
    "whole numbers": (showing(spaces.Box(0, 2**62, (1,), np.int64), lambda t: np.array([2**34 + t])), "float32"),
    "axes": (showing(spaces.Box(0, 1, (3, 4)), lambda t: np.zeros((4, 3))), "Transpose"),
    "a dot": (nested("arm.pos"), r"\['arm'\]\['pos'\] and obs\['arm.pos'\]"),
    "an underscore": (nested("arm_pos"), "both be named obs_arm_pos"),
    "observations' statistics": (lambda: NormalizeObservation(gym.make("CartPole-v1")), "normalize_obs=true"),
    "rewards' statistics": (lambda: Renamed(gym.make("CartPole-v1")), "normalize_reward=true"),
    "in a batch": (lambda num_envs: gym.make_vec("CartPole-v1", num_envs, "sync", wrappers=[Renamed]), "normalize_rew"),
}


@pytest.mark.parametrize("case", MISREAD)
def test_training_and_check_reject_what_would_be_misread(case, short_check):
    env, text = MISREAD[case]
    with pytest.raises(InputError, match=text):
        support.plan("ppo", env)
    assert "problem" in [finding.level for finding in graphrl.check(env, quiet=True)]


def frozen():
    (env := NormalizeObservation(gym.make("CartPole-v1"))).update_running_mean = False
    return env


@pytest.mark.parametrize(
    "env",
    [
        frozen,
        showing(wide(0, 20_000), lambda t: np.array([10_000 - 1e-5 * t * t])),
        showing(wide(-np.inf, np.inf, 2), lambda t: np.array([t, 100 + 1e-6 * t])),
        showing(wide(0, 2e9), lambda t: np.array([1e8 * t / 2])),
        showing(wide(-np.inf, np.inf), lambda t: np.array([1.7e9])),
    ],
)
def test_values_that_float32_resolves_and_frozen_statistics_pass(env):
    assert support.plan("ppo", env).determinism.inexact_reason is None


def test_a_run_from_before_misreads_were_rejected_still_resumes(monkeypatch):
    env = MISREAD["axes"][0]
    with monkeypatch.context() as old_release:
        old_release.setattr("graphrl.envs.env_checker.CheckingObsReader._warn_or_raise", lambda *_: None)
        run = support.train("a2c", env, stop_at=10, total_timesteps=20, **LINEAR)
    manifest = json.loads(Path(run, "manifest.json").read_text())
    del manifest["input_rules"]
    manifest["format"], manifest["versions"]["graphrl"] = 1, "0.1.0"
    Path(run, "manifest.json").write_text(json.dumps(manifest))
    assert graphrl.resume(run, env=env, quiet=True).status == "finished" and graphrl.evaluate(run, env=env, episodes=1)


@pytest.mark.parametrize(("step", "frames"), [(1, 1), (5, 4)])
def test_the_channels_of_an_image_count_unless_they_are_a_stack(step, frames):
    env = showing(
        spaces.Box(0, 255, (40, 40, 4), np.uint8), lambda t: np.tile(np.uint8(step * t + np.arange(4)), (40, 40, 1))
    )
    loop = support.plan("dqn", env, total_timesteps=1000, **LINEAR).build_loop()
    assert 1 < loop.replay_bytes() / (1000 * 40 * 40 * frames) < 1.2


@pytest.mark.parametrize("encoder", ["auto", "small_cnn"])
def test_only_a_flattened_image_is_called_so(encoder, caplog):
    support.plan(
        "ppo", showing(spaces.Box(0, 255, (7, 7, 3), np.uint8), lambda t: np.zeros((7, 7, 3))), encoder=encoder
    )
    assert ("flattened" in caplog.text) == (encoder == "auto")
