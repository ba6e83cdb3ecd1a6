import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from graphrl.core.specs import Step
from graphrl.data.advantages import AdvantageAdder
from graphrl.data.rollout import compute_values, make_items


@given(st.integers(1, 12), st.integers(1, 3), st.sampled_from([0, 0.7, 1]), st.integers(0, 1000))
def test_advantages_agree_with_a_plain_sum_of_errors(length, envs, gae_lambda, seed):
    rng, shape, gamma = np.random.default_rng(seed), (length, envs), 0.9
    obs, next_obs, reward = rng.normal(size=(3, *shape))
    done = rng.random(shape) < 0.3
    terminated = done & (rng.random(shape) < 0.5)
    next_obs[:-1] = np.where(done[:-1], next_obs[:-1], obs[1:])
    rollout = Step({"obs": obs}, obs, reward, terminated, done, {"obs": next_obs}, {})
    value, next_value = compute_values(rollout, lambda inputs: 2 * inputs["obs"])
    computed = AdvantageAdder(gamma, gae_lambda).compute(rollout, value, next_value)
    items = make_items(rollout, computed, sequence_length=None)

    errors = reward + gamma * 2 * next_obs * ~terminated - 2 * obs
    expected = []
    for env, t in np.ndindex(envs, length):
        last = next((k for k in range(t, length) if done[k, env]), length - 1)
        expected.append(sum((gamma * gae_lambda) ** (k - t) * errors[k, env] for k in range(t, last + 1)))
    assert_allclose(items["advantage"], expected, atol=1e-5)
    assert_allclose(items["value_target"], expected + 2 * obs.T.ravel(), atol=1e-5)
    assert_allclose(items["obs"], obs.T.ravel())
