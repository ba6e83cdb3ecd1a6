"""Every option either trains or is refused."""

import gymnasium as gym
import numpy as np
import pytest

import graphrl
from graphrl import InputError
from graphrl.config.layers import Layer
from graphrl.training.plan import make_plan
from graphrl.training.resolve import resolve

import support
from sample_envs import Sampled
from suite import OFFLINE, SUITE

OPTIONS = {
    "workers": {"workers": 1, "worker_backend": "in_process"},
    "lstm": {"lstm_size": 8, "sequence_length": 2},
    "priorities": {"prioritized": True},
    "precision": {"precision": "bfloat16"},
}
OWN_RATES = {"learning_rate": 0.1, "actor_learning_rate": 0.2, "critic_learning_rate": 0.3}
REFUSED = {
    "workers": {*OFFLINE},
    "lstm": {"sac", "td3", "ddpg", "d4pg", "dqn", "c51", "iqn", *OFFLINE},
    "priorities": {"ppo", "a2c", "vpg", "trpo", "impala", *OFFLINE},
    "precision": set(),
}


@pytest.mark.parametrize("algo", SUITE)
def test_an_option_that_an_algorithm_lacks_is_refused(algo):
    for option, values in OPTIONS.items():
        layers = [Layer("test", {"algo": algo, **support.known(algo, {"rollout_steps": 320}), **values})]
        if algo in REFUSED[option]:
            with pytest.raises(InputError, match=rf"{algo} has no setting '{next(iter(values))}'.* have it"):
                resolve(layers)
        else:
            assert resolve(layers).plain().items() >= values.items()


@pytest.mark.parametrize("algo", support.first(["drqn", "ppo"], SUITE))
def test_all_options_of_an_algorithm_train_together_on_pixels_in_a_dict(algo):
    def env():
        parts = {"camera": gym.spaces.Box(0, 255, (12, 12, 3), np.uint8), "signal": gym.spaces.Box(-1, 1, (9, 2))}
        return Sampled(
            gym.spaces.Dict(parts | {"gear": gym.spaces.Discrete(3)}), gym.make(SUITE[algo].env).action_space
        )

    settings = {"encoders": {"signal": "conv1d"}, "total_timesteps": 100, "normalize_obs": True, "optimizer": "sgd"}
    settings |= support.known(algo, {"dataset": support.logged_steps(env()), "num_envs": 2, "learning_starts": 96})
    for option, values in OPTIONS.items():
        if algo not in REFUSED[option]:
            settings |= values
    run = support.train(algo, env, **settings)
    assert graphrl.export(run, "out").is_dir()
    assert all(
        any(part in name for name in support.weights(run)) for part in ("obs.camera/conv_1", "obs.signal/conv_1")
    )
    first, *_, last = support.rows(run, "hashes")
    assert run.updates and first["weights_sha256"] != last["weights_sha256"]


def test_a_run_on_pixels_in_a_dict_resumes_exactly():
    def env():
        return Sampled(gym.spaces.Dict({"camera": gym.spaces.Box(0, 255, (12, 12, 3), np.uint8)}))

    whole, paused = support.whole_and_paused("ddpg", env, 50, total_timesteps=60, **support.TINY)
    assert graphrl.resume(paused, env=env).weights_sha256 == whole.weights_sha256


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "dqn", "env": "graphrl/Catch-v0", "normalize_obs": True}, "normalize_obs has no effect"),
        ({"algo": "sac", "hidden_sizes": [], "activation": "tanh"}, "activation has no effect"),
        ({"algo": "sac", "workers": 2, "train_after_episode": True}, "train_after_episode has no effect"),
        (OWN_RATES | {"algo": "td3"}, "learning_rate has no effect while actor_learning_rate and critic_"),
        (OWN_RATES | {"algo": "sac", "temperature_mode": "fixed"}, "learning_rate has no effect"),
        ({"algo": "ppo", "learning_rate": 1, "policy_learning_rate": 0, "value_learning_rate": 1}, "has no effect"),
        ({"algo": "ppo", "workers": 3, "learner_path": "xla"}, "xla would compile for each size"),
        ({"algo": "ppo", "target_kl": 0.1, "n_epochs": 1}, "target_kl has no effect"),
        ({"algo": "ppo", "log_std_init": -1}, "log_std_init has no effect"),
        ({"algo": "ppo", "worker_timeout": 5}, "worker_timeout has no effect while workers is 0"),
        ({"algo": "ppo", "worker_timeout": 5} | OPTIONS["workers"], "no effect while worker_backend is in_process"),
        ({"algo": "td3", "critic_hidden_sizes": [], "critic_initializer": "xavier"}, "critic_initializer has no"),
        ({"algo": "td3", "num_envs": 2, "exploration_ladder": True, "noise_std": 0}, "exploration_ladder has no"),
        *(
            ({"algo": "bc", key: 1}, f"bc has no setting '{key}'")
            for key in ("gamma", "tau", "target_period", "reward_scale", "reward_clip", "behaviour")
        ),
        *(({"algo": "td3_bc", key: 1}, f"has no setting '{key}'") for key in ("noise_std", "behaviour", "n_step")),
        ({"algo": "cql", "eval_freq": 5}, "eval_freq has no effect"),
        ({"algo": "cql", "env_kwargs": {"g": 1}}, "env_kwargs has no effect"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        make_plan(resolve([Layer("test", settings)]))


def test_a_linear_actor_leaves_the_critic_its_activation():
    settings = {"algo": "td3", "hidden_sizes": [], "critic_hidden_sizes": [8], "activation": "tanh"}
    assert resolve([Layer("test", settings)]).plain()["activation"] == "tanh"


def test_the_common_rate_stands_while_one_loss_needs_it_and_gives_way_in_a_preset():
    assert resolve([Layer("test", OWN_RATES | {"algo": "sac"})]).for_loss("temperature", "learning_rate")(0) == 0.1
    own = {"algo": "ppo", "policy_learning_rate": 0.2, "value_learning_rate": 0.3}
    assert "learning_rate" not in resolve([Layer("test", own)], "ppo/cartpole").plain()


@pytest.mark.parametrize(
    ("settings", "chosen"),
    [
        ({"algo": "ppo"}, ("xla", 1, 1)),
        ({"algo": "dqn"}, ("xla", 1, 1)),
        ({"algo": "dqn", "gradient_steps": 4}, ("plain", 1, 1)),
        ({"algo": "sac", "gradient_steps": 64}, ("plain", 1, 2)),
        ({"algo": "dqn", "env": "graphrl/Catch-v0"}, ("plain", 1, 2)),
    ],
)
def test_the_path_and_threads_follow_from_the_settings(settings, chosen):
    s = make_plan(resolve([Layer("test", settings)])).tuned().settings
    assert (s.learner_path, s.intra_op_threads, s.inter_op_threads) == chosen
