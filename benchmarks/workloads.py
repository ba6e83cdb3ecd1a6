"""The workloads of speed.py. Every library reads its hyperparameters from here, under graphrl's names."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Workload:
    title: str  # As the README shows it.
    algo: str
    env: str
    settings: dict[str, Any]
    warm_up: int  # Steps before the clock starts, which cover start-up and compilation.
    steps: int  # Steps in one measurement.
    peers: tuple[str, ...] = ("sb2", "sb3", "sbx")
    backend: dict[str, Any] = field(default_factory=dict)  # Further settings for how graphrl steps the environments.
    uses_subprocesses: bool = False  # If so, graphrl is also timed with `env_processes: 0`.


def _updates(train_freq: int, gradient_steps: int) -> dict[str, int]:
    return {"train_freq": train_freq, "gradient_steps": gradient_steps}


def _ppo(num_envs: int, rollout_steps: int, n_epochs: int, batch_size: int) -> dict[str, Any]:
    sizes = {"num_envs": num_envs, "rollout_steps": rollout_steps, "n_epochs": n_epochs, "batch_size": batch_size}
    return _PPO | sizes


_ACTOR_CRITIC = {"hidden_sizes": [256, 256], "batch_size": 256, "learning_starts": 256, "buffer_size": 1_000_000}
# Stable-Baselines3's DQN has neither double Q-learning nor, by default, n-step targets.
_PLAIN_Q = {"double_q": False, "n_step": 1, "learning_starts": 256, "epsilon": 0.05, "learning_rate": 1e-4}
_DQN = _PLAIN_Q | {"hidden_sizes": [256, 256], "batch_size": 64, "buffer_size": 100_000, "target_period": 128}
_ATARI_DQN = _PLAIN_Q | {"hidden_sizes": [], "batch_size": 32, "buffer_size": 10_000, "target_period": 1000}
_PPO: dict[str, Any] = {"hidden_sizes": [64, 64], "learning_rate": 3e-4, "value_clip": None}
_PPO |= {"normalize_obs": False, "normalize_reward": False}
_IMPALA: dict[str, Any] = {"workers": 2, "num_envs": 8, "rollout_steps": 32, "sequence_length": 32, "batch_size": 512}
_IMPALA |= {"hidden_sizes": [64, 64], "learning_rate": 5e-4, "env_backend": "python"}
_WITH_RLTOOLS, _SB3_AND_SBX = ("sb2", "sb3", "sbx", "rltools"), ("sb3", "sbx")

WORKLOADS = {
    "sac-step": Workload("SAC", "sac", "HalfCheetah-v5", _ACTOR_CRITIC | _updates(1, 1), 512, 512, _WITH_RLTOOLS),
    "sac-burst": Workload(
        "SAC, 64 updates at a time", "sac", "HalfCheetah-v5", _ACTOR_CRITIC | _updates(64, 64), 512, 512
    ),
    "td3-step": Workload("TD3", "td3", "HalfCheetah-v5", _ACTOR_CRITIC | _updates(1, 1), 512, 512, _WITH_RLTOOLS),
    "dqn-step": Workload("DQN", "dqn", "LunarLander-v3", _DQN | _updates(4, 1), 1024, 4096),
    "dqn-burst": Workload(
        "DQN, 128 updates at a time", "dqn", "CartPole-v1", _DQN | _updates(256, 128), 1024, 4096, _SB3_AND_SBX
    ),
    "dqn-atari": Workload("DQN on Atari", "dqn", "ALE/Pong-v5", _ATARI_DQN | _updates(4, 1), 512, 512, ("sb3",)),
    "ppo-1env": Workload(
        "PPO, 1 environment", "ppo", "HalfCheetah-v5", _ppo(1, 2048, 10, 64), 2048, 6144, _WITH_RLTOOLS
    ),
    "ppo-16env": Workload(
        "PPO, 16 Box2D environments", "ppo", "LunarLander-v3", _ppo(16, 1024, 4, 64), 16_384, 16_384,
        uses_subprocesses=True,
    ),
    "ppo-256env": Workload(
        "PPO, 256 vectorized environments", "ppo", "CartPole-v1", _ppo(256, 32, 2, 2048), 16_384, 131_072,
        _SB3_AND_SBX, {"env_backend": "native"},
    ),
    "ppo-envpool": Workload(
        "PPO, 16 EnvPool environments", "ppo", "BipedalWalker-v3", _ppo(16, 256, 4, 512), 8192, 16_384,
        _SB3_AND_SBX, {"env_backend": "envpool"},
    ),
    "ppo-processes": Workload(
        "PPO, 16 MuJoCo environments", "ppo", "HalfCheetah-v5", _ppo(16, 256, 4, 512) | {"env_processes": 2},
        8192, 16_384, _SB3_AND_SBX, uses_subprocesses=True,
    ),
    "ppo-atari": Workload(
        "PPO on Atari", "ppo", "ALE/Pong-v5", _ppo(8, 128, 4, 256) | {"hidden_sizes": []}, 1024, 4096, ("sb3",)
    ),
    "ppo-2-workers": Workload(
        "PPO, 2 Ray workers", "ppo", "HalfCheetah-v5", _ppo(1, 2048, 10, 512) | {"workers": 2}, 4096, 8192, ("rllib",)
    ),
    "impala-2-workers": Workload(
        "IMPALA, 2 Ray workers", "impala", "CartPole-v1", _IMPALA, 25_600, 102_400, ("rllib",)
    ),
}  # fmt: skip
