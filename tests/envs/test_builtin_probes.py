import gymnasium as gym
import numpy as np
import pytest

import graphrl.envs  # noqa: F401


def test_two_valued_pays_two_or_minus_two_on_its_second_step():
    env, rewards = gym.make("graphrl/TwoValued-v0"), []
    for seed in range(500):
        env.reset(seed=seed)
        first, second = (env.step(env.action_space.sample()) for _ in range(2))
        assert first[1:3] == (0, False) and second[2]
        rewards.append(second[1])
    assert set(rewards) == {2, -2} and np.mean(np.equal(rewards, 2)) == pytest.approx(0.7, abs=0.06)
