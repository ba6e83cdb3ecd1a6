"""Which observation and action spaces are accepted, and how they reach the agent."""

import contextlib

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import graphrl
from graphrl import InputError
from graphrl.core.specs import ActionSpec
from graphrl.envs.source import EnvSource
from graphrl.envs.spaces import read_specs

import support
from sample_envs import Counter, Sampled

LINEAR = {"hidden_sizes": [], "optimizer": "sgd"}  # The quickest graph to build.


@given(st.floats(-1e4, 1e4, width=32), st.floats(0, 1e4, width=32), st.floats(-1, 1, width=32))
def test_actions_reach_both_bounds_and_never_leave_them(low, width, action):
    low, high = np.float32(low), np.float32(low + width)
    spec = ActionSpec("Box", (1,), "float32", (float(low),), (float(high),), unit=True)
    ends, inside = spec.to_env(np.float32([[-1], [1]])), spec.to_env(np.float32([[action]]))
    assert np.allclose(ends.ravel(), [low, high], rtol=0, atol=1e-37) and low <= inside <= high


def test_infinite_bounds_are_refused_by_name():
    with pytest.raises(InputError, match=r"sac needs finite action bounds.*low=\[-inf\]"):
        support.plan("sac", lambda: gym.wrappers.ClipAction(Counter()))
    plan = support.plan("ppo", lambda: gym.wrappers.ClipAction(Counter()), total_timesteps=40, **LINEAR)
    with contextlib.closing(plan.build_loop()) as loop:
        assert support.advance(loop, 40).learner.updates


def test_a_mismatch_names_both_spaces():
    with pytest.raises(
        InputError, match=r"td3 acts in Box spaces, but CartPole-v1 has Discrete actions\. These fit:.* ppo"
    ):
        support.plan("td3", "CartPole-v1")


OBSERVATION_SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 0]]),
    spaces.MultiBinary([2, 2]),
    spaces.Box(-1, 1, (), np.float64),
    spaces.Box(-1, 1, (2, 3, 2), np.float64),
    spaces.Tuple([spaces.Discrete(2), spaces.Dict({"left arm": spaces.Box(0, 9, (2,), int), "b": spaces.Discrete(4)})]),
]


@pytest.mark.parametrize("space", OBSERVATION_SPACES, ids=lambda space: type(space).__name__)
def test_observations_of_any_space_are_read_unchanged(space, open_envs):
    source = EnvSource("sampled", function=lambda: Sampled(space))
    envs, parts = open_envs(source), read_specs(source).obs
    space.seed(0)
    obs = space.sample()
    envs.env.step = lambda action: (obs, 0.0, False, False, {})
    step = envs.step(np.zeros((1, 1), np.float32))
    for part in parts:
        np.testing.assert_allclose(step.next_obs[part.name][0], part.pick(obs), rtol=1e-6)
        assert step.next_obs[part.name].shape == (1, *np.shape(part.pick(obs)))


@pytest.mark.parametrize(
    ("algo", "settings", "space"),
    [
        ("ddpg", {"n_step": 2, **LINEAR}, spaces.Tuple(OBSERVATION_SPACES)),
        ("ddpg", {"n_step": 2, **LINEAR}, OBSERVATION_SPACES[0]),
        *(support.thorough("ddpg", {"n_step": 2}, space) for space in OBSERVATION_SPACES[1:]),
        *(support.thorough("ppo", {"lstm_size": 4, "sequence_length": 4}, space) for space in OBSERVATION_SPACES),
        *(support.thorough("drqn", {}, space) for space in OBSERVATION_SPACES),
    ],
)
def test_any_observation_space_trains_and_predicts(space, algo, settings):
    actions = spaces.Discrete(3, start=-1) if algo == "drqn" else spaces.Box(0, 3, (2, 2), np.float64)
    real = isinstance(space, spaces.Box | spaces.Tuple)
    run = support.train(algo, lambda: Sampled(space, actions), total_timesteps=50, normalize_obs=real, **settings)
    policy = graphrl.load(run)
    assert actions.contains(policy.predict(space.sample())[0])
    assert policy.predict(gym.vector.utils.batch_space(space, 5).sample())[0].shape == (5, *actions.shape)


def test_categories_are_one_hot_from_their_start():
    model = support.model("sac", lambda: Sampled(spaces.MultiDiscrete([3, 2], start=[-1, 5])))
    assert model.algorithm.prepare_obs({"obs": np.array([[-1, 6], [1, 5]])})["obs"].numpy().tolist() == [
        [1, 0, 0, 0, 1],
        [0, 0, 1, 1, 0],
    ]
