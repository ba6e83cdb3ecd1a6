import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from graphrl.core.specs import ActionSpec, ObsPart, Specs, Step
from graphrl.data.n_step import NStepAdder

SPECS = Specs((ObsPart((), "real", ()),), ActionSpec("Discrete", (), "int64", (0,), (999,)))


@given(st.integers(1, 5), st.integers(1, 3), st.integers(0, 1000))
def test_transitions_agree_with_a_plain_look_ahead(n, envs, seed):
    rng, length, gamma = np.random.default_rng(seed), 30, 0.9
    reward, done = rng.normal(size=(length, envs)), rng.random((length, envs)) < 0.25
    done[-1] = True
    terminated, label = done & (rng.random(done.shape) < 0.5), np.arange(length * envs).reshape(length, envs)

    found, adder = [], NStepAdder(SPECS, envs, n=n, gamma=gamma)
    for t in range(length):
        step = Step({"obs": label[t]}, label[t], reward[t], terminated[t], done[t], {"obs": label[t] + 0.5}, {})
        block = adder.add(step)
        found += zip(*(block[name] for name in ("obs", "action", "reward", "discount", "next_obs")), strict=True)
        state, adder = adder.get_state(), NStepAdder(SPECS, envs, n=n, gamma=gamma)
        adder.set_state(state)

    expected = []
    for t, env in np.ndindex(length, envs):
        last = next(k for k in range(t, length) if done[k, env] or k == t + n - 1)
        total = sum(gamma ** (k - t) * reward[k, env] for k in range(t, last + 1))
        discount = 0 if terminated[last, env] else gamma ** (last + 1 - t)
        expected.append((label[t, env], label[t, env], total, discount, label[last, env] + 0.5))
    assert_allclose(sorted(found), expected, atol=1e-12)
