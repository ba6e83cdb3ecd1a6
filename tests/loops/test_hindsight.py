"""Hindsight replay: what it stores, wherever the environment runs, and that it learns what plain replay cannot."""

import contextlib
import dataclasses
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphrl
from graphrl import InputError

import support

REACH = "graphrl/Reach-v0"
LINEAR = {"hidden_sizes": [], "optimizer": "sgd"}  # The fewest variables, which build fastest.
WALKER = {"hindsight": 3, "reward_scale": 2, **LINEAR}
WALK = """
import gymnasium as gym
import numpy as np


class Walk(gym.Env):  # Its reward has a cost that is only in the step's info.
    action_space = gym.spaces.Box(-1, 1, (1,))
    observation_space = gym.spaces.Dict({k: gym.spaces.Box(-99, 99, (1,)) for k in ("achieved_goal", "desired_goal")})

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.left = 0.0, self.np_random.integers(2, 9)
        return self.observe(), {}

    def observe(self):
        return {"achieved_goal": np.array([self.x], "f"), "desired_goal": np.array([50], "f")}

    def step(self, action):
        self.x, self.left, info = self.x + 1, self.left - 1, {"cost": abs(float(action[0]))}
        return self.observe(), self.compute_reward(*self.observe().values(), info), False, self.left == 0, info

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -float(abs(achieved_goal - desired_goal)[0]) - info["cost"]


class WithState(Walk):
    def get_state(self):
        return {"x": self.x, "left": int(self.left)}

    def set_state(self, state):
        self.x, self.left = state["x"], state["left"]
"""


@pytest.fixture
def walk():
    Path("walk.py").write_text(WALK)
    return "walk.py:Walk"


@pytest.mark.parametrize(
    ("settings", "source"),
    [
        ({"wrappers": ["gymnasium.wrappers:PassiveEnvChecker"]}, {}),
        ({}, {"processes": 2}),
        ({"num_envs": 1}, {"python": sys.executable}),
        ({"workers": 2, "worker_backend": "in_process", "block_steps": 5}, {}),
    ],
    ids=["wrappers", "env_processes", "env_python", "workers"],
)
def test_the_replay_holds_the_rewards_of_the_goals_in_hindsight(settings, source, walk):
    plan = support.plan("ddpg", walk, **WALKER | {"num_envs": 3, "learning_starts": 500} | settings)
    plan = dataclasses.replace(plan, source=dataclasses.replace(plan.source, **source))  # Planning starts no process.
    with contextlib.closing(plan.build_loop()) as loop:
        items = support.advance(loop, 90).replay.get_state()["columns"]
    distance = (items["obs.desired_goal"] - items["next_obs.achieved_goal"])[:, 0]
    assert_allclose(items["reward"], -2 * (distance + abs(items["action"][:, 0])), rtol=1e-5)
    assert_array_equal(items["discount"], np.float32(0.99))
    real = items["obs.desired_goal"][:, 0] == 50
    assert real.sum() == 90 and 150 < (~real).sum() <= 270 and set(distance[~real]) >= {0, 1, 2, 3}
    assert loop.replay.capacity == 4 * loop.settings.buffer_size


@pytest.mark.parametrize(
    ("name", "more"), [("Walk", {}), ("WithState", {"workers": 2, "worker_backend": "in_process"})]
)
def test_a_run_resumes_exactly_in_the_middle_of_an_episode(name, more, walk):
    whole, paused = support.whole_and_paused(
        "ddpg", f"walk.py:{name}", 100, num_envs=2, total_timesteps=260, **WALKER | more
    )
    resumed = graphrl.resume(paused, quiet=True)
    assert resumed.exact and resumed.weights_sha256 == whole.weights_sha256


def test_a_wrapper_that_changes_only_the_real_rewards_is_refused():
    with pytest.raises(graphrl.RunError, match="compute_reward gives -1"):
        support.train("ddpg", lambda: gym.wrappers.TransformReward(gym.make(REACH), abs), hindsight=1, **LINEAR)


@pytest.mark.parametrize(
    ("algo", "env", "settings", "message"),
    [
        ("sac", "Pendulum-v1", {}, "achieved_goal and a desired_goal"),
        ("sac", "lame.py:Walk", {}, "needs compute_reward"),
        ("sac", REACH, {"n_step": 3}, "Set n_step and frame_stack to 1"),
        ("drqn", REACH, {"n_step": 1, "env_kwargs": {"actions": "Discrete"}}, "stores other items"),
    ],
)
def test_what_cannot_be_relabelled_is_refused(algo, env, settings, message):
    Path("lame.py").write_text(WALK.replace("compute_reward", "pay"))
    with pytest.raises(InputError, match=message):
        support.train(algo, env, "run", hindsight=1, **LINEAR | settings)
    assert not Path("run").exists()


def test_a_goal_that_is_reached_in_hindsight_terminates_the_episode():
    with contextlib.closing(support.plan("ddpg", REACH, hindsight=1, **LINEAR).build_loop()) as loop:
        items = support.advance(loop, 100).replay.get_state()["columns"]
    reached = np.abs(items["next_obs.achieved_goal"] - items["obs.desired_goal"]).max(axis=1) < 0.125
    assert 0 < reached.sum() < len(reached) and len(reached) > 100
    assert_array_equal(items["reward"], reached - 1.0)
    assert_array_equal(items["discount"] == 0, reached)


@pytest.mark.thorough
@pytest.mark.parametrize("hindsight", [4, 0])
def test_it_solves_what_the_same_agent_without_it_does_not(hindsight):
    run = graphrl.train(
        "ddpg", REACH, hindsight=hindsight, total_timesteps=5000, eval_freq=0, tensorboard=False, quiet=True
    )
    assert run.eval_success_rate > 0.9 if hindsight else run.eval_success_rate < 0.2
