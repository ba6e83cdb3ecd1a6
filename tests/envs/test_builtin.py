"""The environments that ship with graphrl."""

import gymnasium as gym
import numpy as np
import pytest


def test_catch_can_always_be_won_and_not_by_standing_still():
    env, still = gym.make("graphrl/Catch-v0"), []
    for seed in range(200):
        env.reset(seed=seed)
        *_, (frame, reward, terminated, _, info) = (env.step(1) for _ in range(12))
        row, column = map(int, info["ball"])
        assert terminated and (frame[..., 0] == 255).sum() == 9
        assert frame[row - 1 : row + 2, column - 1 : column + 2, 0].all()
        still.append(reward)
        info = env.reset(seed=seed)[1]
        for _ in range(12):
            _, reward, _, _, info = env.step(1 + int(np.sign(column - info["paddle"][1])))
        assert reward == 1
    assert np.mean(still) < -0.3


def test_flicker_blanks_half_the_frames():
    env = gym.make("graphrl/Catch-v0", flicker=True)
    assert 0.43 < np.mean([env.reset(seed=seed)[0].any() for seed in range(500)]) < 0.57


def test_two_valued_pays_two_or_minus_two_on_its_second_step():
    env, rewards = gym.make("graphrl/TwoValued-v0"), []
    for seed in range(500):
        env.reset(seed=seed)
        first, second = (env.step(env.action_space.sample()) for _ in range(2))
        assert first[1:3] == (0, False) and second[2]
        rewards.append(second[1])
    assert set(rewards) == {2, -2} and np.mean(np.equal(rewards, 2)) == pytest.approx(0.7, abs=0.06)
