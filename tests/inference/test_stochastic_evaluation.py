"""`evaluate(stochastic=True)`."""

import graphrl

import support


def test_a_stochastic_evaluation_samples_and_repeats(caplog):
    settings = {"env_kwargs": {"actions": "Discrete"}, "total_timesteps": 640, "learning_rate": 0.003}
    run = support.train("ppo", "graphrl/MatchSign-v0", **settings)
    greedy, sampled, again = (graphrl.evaluate(run, episodes=50, stochastic=flag) for flag in (False, True, True))
    assert greedy.mean == 1 and 0 < sampled.mean < 1 and sampled == again and not caplog.text
    graphrl.evaluate(support.train("dqn", "CartPole-v1", total_timesteps=1), episodes=1, stochastic=True)
    assert "no distribution to sample" in caplog.text
