"""The speed benchmark's workloads. Every side reads its settings from here, under graphrl's names."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Workload:
    algo: str
    env: str
    settings: dict[str, Any]
    warm_up: int  # Steps before the clock starts: they take in start-up and compiling.
    steps: int
    peers: tuple[str, ...] = ("sb2", "sb3", "sbx")
    backend: dict[str, Any] = field(default_factory=dict)  # How graphrl steps the environments, if not by default.
    one_process: bool = False  # graphrl is also timed with `env_processes: 0`.


def _ratio(train_freq: int, gradient_steps: int) -> dict[str, int]:
    return {"train_freq": train_freq, "gradient_steps": gradient_steps}


_ACTOR_CRITIC = {"hidden_sizes": [256, 256], "batch_size": 256, "learning_starts": 256, "buffer_size": 1_000_000}
# The peers' DQN has plain, 1-step targets.
_PLAIN_Q = {"double_q": False, "n_step": 1, "learning_starts": 256, "epsilon": 0.05, "learning_rate": 1e-4}
_DQN = _PLAIN_Q | {"hidden_sizes": [256, 256], "batch_size": 64, "buffer_size": 100_000, "target_period": 128}
_ATARI = _PLAIN_Q | {"hidden_sizes": [], "batch_size": 32, "buffer_size": 10_000, "target_period": 1000}
_PPO = {"hidden_sizes": [64, 64], "batch_size": 64, "learning_rate": 3e-4, "value_clip": None}
_PPO |= {"normalize_obs": False, "normalize_reward": False}


def _ppo(num_envs: int, rollout_steps: int, n_epochs: int) -> dict[str, Any]:
    return _PPO | {"num_envs": num_envs, "rollout_steps": rollout_steps, "n_epochs": n_epochs}


_ALL, _SB3 = ("sb2", "sb3", "sbx", "rltools"), ("sb3", "sbx")
_WIDE = _ppo(16, 256, 4) | {"batch_size": 512}
_PONG = _ppo(8, 128, 4) | {"hidden_sizes": [], "batch_size": 256}
WORKLOADS = {
    "sac-step": Workload("sac", "HalfCheetah-v5", _ACTOR_CRITIC | _ratio(1, 1), 512, 512, _ALL),
    "sac-burst": Workload("sac", "HalfCheetah-v5", _ACTOR_CRITIC | _ratio(64, 64), 512, 512),
    "td3-step": Workload("td3", "HalfCheetah-v5", _ACTOR_CRITIC | _ratio(1, 1), 512, 512, _ALL),
    "dqn-step": Workload("dqn", "LunarLander-v3", _DQN | _ratio(4, 1), 1024, 4096),
    "dqn-burst": Workload("dqn", "CartPole-v1", _DQN | _ratio(256, 128), 1024, 4096, _SB3),
    "dqn-atari": Workload("dqn", "ALE/Pong-v5", _ATARI | _ratio(4, 1), 512, 512, ("sb3",)),
    "ppo-1env": Workload("ppo", "HalfCheetah-v5", _ppo(1, 2048, 10), 2048, 6144, _ALL),
    "ppo-16env": Workload("ppo", "LunarLander-v3", _ppo(16, 1024, 4), 16_384, 16_384, one_process=True),
    "ppo-256env": Workload(
        "ppo", "CartPole-v1", _ppo(256, 32, 2) | {"batch_size": 2048}, 16_384, 131_072, _SB3, {"env_backend": "native"}
    ),
    "ppo-envpool": Workload("ppo", "BipedalWalker-v3", _WIDE, 8192, 16_384, _SB3, {"env_backend": "envpool"}),
    "ppo-processes": Workload(
        "ppo", "HalfCheetah-v5", _WIDE | {"env_processes": 2}, 8192, 16_384, _SB3, one_process=True
    ),
    "ppo-atari": Workload("ppo", "ALE/Pong-v5", _PONG, 1024, 4096, ("sb3",)),
    "ppo-2-workers": Workload(
        "ppo", "HalfCheetah-v5", _ppo(1, 2048, 10) | {"batch_size": 512, "workers": 2}, 4096, 8192, ("rllib",)
    ),
}
