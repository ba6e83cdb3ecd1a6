"""R2D2's inputs: the previous action and reward, which are carried in the recurrent state."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphrl
from graphrl.core.backend import tf

import support

ON = {"previous_action_and_reward": True}
WHOLE_EPISODES = {"sequence_length": 4, "n_step": 1, "target_period": 20, "reward_scale": 0.5}  # They share a graph.


class Bandit(gym.Env):
    """One of two arms pays for the four steps of an episode. Only the last action and its reward tell which."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.arm, self.left = self.np_random.integers(2), 4
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.left -= 1
        return np.zeros(1, np.float32), 3.0 * (action == self.arm), self.left == 0, False, {}


def test_sequences_have_the_action_that_was_taken_and_the_raw_reward():
    settings = {"epsilon": 1, "learning_starts": 0, **WHOLE_EPISODES}
    loop = support.advance(support.plan("drqn", Bandit, **ON, **settings).build_loop(), 40)
    items = loop.replay.gather(np.arange(10))
    expected = np.concatenate([np.eye(2)[items["action"]], 2 * items["reward"][..., None]], axis=2)
    assert_array_equal(items["previous"], np.pad(expected, [(0, 0), (1, 0), (0, 0)]))
    assert len(np.unique(expected.reshape(-1, 3), axis=0)) == 4


@pytest.mark.parametrize("on", [True, support.thorough(False)])
def test_it_finds_the_paying_arm_only_with_the_previous_step(on, caplog):
    settings = {"total_timesteps": 1200, "learning_rate": 0.01, "gamma": 0.3, "epsilon": 0.3, **WHOLE_EPISODES}
    run = support.train("drqn", Bandit, previous_action_and_reward=on, **settings)
    returns = set(graphrl.evaluate(run, env=Bandit, episodes=30).returns)
    assert (returns == {9, 12}) == on
    if on:
        policy, obs = graphrl.load(run), np.zeros((2, 1), np.float32)
        first, state = policy.predict(obs)
        assert policy.predict(obs, state, reward=[3, 0])[0].tolist() == [first[0], 1 - first[0]] and not caplog.text
        assert_array_equal(policy.predict(obs, state, [True, True], reward=[3, 0])[1], state)
        assert policy.q_values(obs, state=state, reward=[3, 0]).argmax(1).tolist() == [first[0], 1 - first[0]]
        exported = tf.compat.v2.saved_model.load(str(graphrl.export(run, "export"))).signatures["serving_default"]
        state[:, -1] = 3, 0
        assert exported(obs=obs, state=state)["action"].numpy().tolist() == [first[0], 1 - first[0]]
        with pytest.raises(graphrl.InputError, match="reward="):
            policy.predict(obs, state)


@pytest.mark.parametrize(
    "more",
    [
        {"burn_in": 1, "sequence_length": 2, "n_step": 1, "hidden_sizes": [], "optimizer": "sgd"},
        support.thorough({"workers": 2, "worker_backend": "in_process", "block_steps": 7}),
    ],
)
def test_a_run_with_the_previous_step_resumes_exactly(more):
    whole, paused = support.whole_and_paused("drqn", "CartPole-v1", 75, total_timesteps=140, **ON, **more)
    assert whole.updates and graphrl.resume(paused).weights_sha256 == whole.weights_sha256


def test_it_starts_from_an_agent_that_was_trained_without_the_previous_step():
    old = support.train("drqn", Bandit, total_timesteps=60, **WHOLE_EPISODES | {"sequence_length": 1})
    new = support.train("drqn", Bandit, init_from=old, total_timesteps=1, **ON, **WHOLE_EPISODES)
    obs, state = [0.7], np.ones((1, 19), np.float32)
    assert_allclose(
        graphrl.load(new).q_values(obs, state=state, reward=1),
        graphrl.load(old).q_values(obs, state=state[:, :16]),
        atol=1e-6,
    )
