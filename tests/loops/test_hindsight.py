"""Hindsight replay: what it stores, wherever the environment runs, and that it learns what plain replay cannot."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import graphrl
from graphrl import InputError
from graphrl.data.hindsight import Hindsight

import support

REACH = "graphrl/Reach-v0"
WALK = """
import gymnasium as gym
import numpy as np


class Walk(gym.Env):  # Its reward has a cost that only the step's info tells.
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


@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=30), st.integers(1, 3), st.integers(0, 30))
def test_each_step_of_an_ended_episode_gets_goals_that_it_reached_then_or_later(dones, count, pause):
    def reward_fn(env, steps, achieved, desired):
        return 1000 * env + steps, achieved == desired

    hindsight, starts = Hindsight(2, count, np.random.default_rng(0)), [0, 0]
    for t, done in enumerate(dones):
        if t == pause:
            state, hindsight = hindsight.get_state(), Hindsight(2, count, np.random.default_rng(1))
            hindsight.set_state(state)
        mark = np.array([t, 100 + t])
        step = {"reward": -np.ones(2), "discount": np.full(2, 0.9), "next_obs.achieved_goal": mark}
        step |= {"obs.desired_goal": -mark, "next_obs.desired_goal": -mark}
        rows = list(zip(*hindsight.add(step, np.array(done), reward_fn).values(), strict=True))
        assert rows[:2] == list(zip(*step.values(), strict=True))
        expected = [(env, s) for env in (0, 1) if done[env] for s in range(starts[env], t + 1) for _ in range(count)]
        for (env, s), (reward, discount, achieved, goal, next_goal) in zip(expected, rows[2:], strict=True):
            assert achieved == 100 * env + s <= goal == next_goal <= mark[env]
            assert (reward, discount) == (1000 * env + s - starts[env], 0.9 * (goal != achieved))
        starts = [t + 1 if ended else start for ended, start in zip(done, starts, strict=True)]


@pytest.mark.parametrize(
    "where",
    [
        {"wrappers": ["gymnasium.wrappers:PassiveEnvChecker"]},
        {"env_processes": 2},
        {"env_python": sys.executable},
        {"workers": 2, "worker_backend": "in_process", "block_steps": 5},
    ],
    ids=lambda where: next(iter(where)),
)
def test_the_replay_holds_the_rewards_of_the_goals_in_hindsight(where, walk):
    loop = support.plan(
        "ddpg", walk, hindsight=3, num_envs=3, reward_scale=2, learning_starts=500, **where
    ).build_loop()
    items = support.advance(loop, 90).replay.get_state()["columns"]
    loop.close()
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
        "ddpg", f"walk.py:{name}", 100, hindsight=2, num_envs=2, total_timesteps=400, **more
    )
    resumed = graphrl.resume(paused, quiet=True)
    assert resumed.exact and resumed.weights_sha256 == whole.weights_sha256


def test_a_wrapper_that_changes_only_the_real_rewards_is_refused():
    with pytest.raises(graphrl.RunError, match="compute_reward gives -1"):
        support.train("ddpg", lambda: gym.wrappers.TransformReward(gym.make(REACH), abs), hindsight=1)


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
        support.train(algo, env, "run", hindsight=1, **settings)
    assert not Path("run").exists()


@pytest.mark.parametrize("hindsight", support.first([4], [4, 0]))
def test_it_solves_what_the_same_agent_without_it_does_not(hindsight):
    run = graphrl.train(
        "ddpg", REACH, hindsight=hindsight, total_timesteps=5000, eval_freq=0, tensorboard=False, quiet=True
    )
    assert run.eval_success_rate > 0.9 if hindsight else run.eval_success_rate < 0.2
