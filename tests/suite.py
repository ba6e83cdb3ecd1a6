"""The settings of each algorithm in the shared tests. A line in `SUITE` adds an algorithm to all of them."""

from dataclasses import dataclass, field

import gymnasium as gym

import support

_REPLAY = {"prioritized": True, "n_step": 3, "buffer_size": 150, "train_freq": 20, "gradient_steps": 5}
_SUPPORT = {"v_min": 0, "v_max": 20, "num_atoms": 21, "n_step": 2}


@dataclass(frozen=True)
class Entry:
    env: str
    actions: str  # The probes' action space.
    exercise: dict  # Settings that enable every stateful component.
    probe: dict = field(default_factory=dict)  # Settings under which its values are the plain discounted returns.


SUITE = {
    "sac": Entry(
        "Pendulum-v1",
        "Box",
        _REPLAY | {"noisy_layers": 1, "value_network": True},
        {"temperature_mode": "fixed", "temperature": 0},
    ),
    "td3": Entry("Pendulum-v1", "Box", _REPLAY | {"norm": "batch", "action_repeat": 2}),
    "ddpg": Entry("Pendulum-v1", "Box", _REPLAY | {"noise": "ou"}),
    "d4pg": Entry("Pendulum-v1", "Box", _REPLAY, _SUPPORT),
    "dqn": Entry("CartPole-v1", "Discrete", _REPLAY | {"noisy_layers": 1, "dueling": True, "target_period": 7}),
    "drqn": Entry("CartPole-v1", "Discrete", _REPLAY | {"burn_in": 2, "sequence_length": 4, "sequence_period": 3}),
    "c51": Entry("CartPole-v1", "Discrete", _REPLAY | {"noisy_layers": 1, "dueling": True, "double_q": True}, _SUPPORT),
    "iqn": Entry(
        "CartPole-v1",
        "Discrete",
        _REPLAY | {"noisy_layers": 1, "dueling": True, "num_quantiles": 4},
        {"total_timesteps": 2400},
    ),
    "ppo": Entry("CartPole-v1", "Discrete", {"lstm_size": 8, "sequence_length": 4, "rollout_steps": 20}),
    "a2c": Entry("CartPole-v1", "Discrete", {"rollout_steps": 5, "batch_size": None, "n_epochs": 1}),
    "vpg": Entry("CartPole-v1", "Discrete", {"rollout_steps": 10, "batch_size": None, "n_epochs": 1}),
    "trpo": Entry("Pendulum-v1", "Discrete", {"rollout_steps": 20, "fisher_stride": 2, "cg_steps": 4}),
    "impala": Entry("CartPole-v1", "Discrete", {"lstm_size": 8, "sequence_length": 4, "rollout_steps": 20}),
    "bc": Entry("CartPole-v1", "Discrete", {"norm": "batch"}),
    "cql": Entry("CartPole-v1", "Discrete", {"target_period": 7}, {"cql_alpha": 0}),
    "td3_bc": Entry("Pendulum-v1", "Box", {"norm": "layer", "policy_delay": 3}),
}
OFFLINE = [algo for algo in SUITE if support.known(algo, {"dataset": None})]
WITH_CRITIC = [algo for algo in SUITE if algo != "bc"]
ON_WORKERS = [algo for algo in SUITE if support.known(algo, {"workers": 2})]


def exercised(algo, **overrides):
    """Return the algorithm's `exercise` settings, with several environments, normalization and a decaying rate."""
    shared = {"env": SUITE[algo].env, "num_envs": 3, "normalize_obs": True, "normalize_reward": True}
    schedule = {"total_timesteps": 420, "max_episode_steps": 23, "learning_rate": [[0, 1e-3], ["100%", 1e-4]]}
    shared |= {"dataset": support.logged_steps(gym.make(SUITE[algo].env))}
    return support.known(algo, shared | schedule | SUITE[algo].exercise | overrides)
