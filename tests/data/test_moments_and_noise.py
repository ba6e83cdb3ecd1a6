import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from graphrl.core.schedules import Schedule
from graphrl.core.specs import ActionSpec, Specs
from graphrl.data.exploration import GaussianNoise, OrnsteinUhlenbeckNoise
from graphrl.data.moments import Moments, Normalizer, PendingMoments


@given(st.lists(st.integers(1, 20), min_size=2, max_size=6))
def test_merged_moments_are_those_of_all_samples(sizes):
    samples, moments = np.random.default_rng(0).normal(1e6, 3, (sum(sizes), 2)), Moments((2,))
    for block in np.split(samples, np.cumsum(sizes)[:-1]):
        moments.add(block)
    assert_allclose([moments.mean, moments.std], [samples.mean(0), samples.std(0)], rtol=1e-6)


def test_the_discounted_return_restarts_with_each_episode():
    specs = Specs((), ActionSpec("Discrete", (), "int64", (0,), (1,)))
    pending = PendingMoments(specs, 1, obs=False, reward=True, gamma=0.5)
    normalizer = Normalizer(specs, obs=False, reward=True)
    for done in ([False, False], [True, False]):
        pending.add({}, np.full((2, 1), 4.0), np.array(done)[:, None])
        normalizer.merge(pending.flush())
    assert_allclose(normalizer.moments["return"].std, np.std([4, 6, 7, 4]))


def test_gaussian_noise_follows_its_schedule_and_stays_in_bounds():
    noise, rng = GaussianNoise(Schedule(((0, 0.2), (100, 0.0)))), np.random.default_rng(0)
    assert abs(noise.choose({"sample": np.zeros((5000, 1))}, 50, rng).std() - 0.1) < 0.005
    assert noise.choose({"sample": np.ones((5000, 1))}, 0, rng).max() == 1


def test_ou_noise_remembers_until_its_episode_ends():
    noise = OrnsteinUhlenbeckNoise(Schedule(((0, 0.1), (1, 0.0))), theta=0.25, dt=1)
    still, rng = {"sample": np.zeros((2, 3))}, np.random.default_rng(0)
    first = noise.choose(still, 0, rng)
    noise.reset(np.array([False, True]))
    assert first.all()
    assert_allclose(noise.choose(still, 1, rng), [0.75 * first[0], [0, 0, 0]], rtol=1e-6)
