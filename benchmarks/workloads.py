"""The workloads of speed.py. Every library reads its hyperparameters from here, under graphrl's names."""

from dataclasses import dataclass, field, replace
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
    variants: tuple[str, ...] = ()  # Further ways to time graphrl: keys of VARIANTS, or `floor` for its parts alone.


VARIANTS: dict[str, dict[str, Any]] = {
    "one-process": {"env_processes": 0},
    "cpu": {"device": "cpu"},
    "plain": {"learner_path": "plain"},
}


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
        variants=("one-process",),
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
        8192, 16_384, _SB3_AND_SBX, variants=("one-process",),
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


def _impala_on_pong(num_envs: int, rollout_steps: int) -> dict[str, Any]:
    return {"num_envs": num_envs, "rollout_steps": rollout_steps, "batch_size": 640, "hidden_sizes": []}


def _scaling(workers: int) -> dict[str, Workload]:
    """Each worker has the same work, however many there are."""
    ppo = _ppo(1, 4096, 10, 1024 * workers) | {"workers": workers, "worker_mode": "gradients"}
    impala = _impala_on_pong(16, 80) | {"workers": workers}
    return {
        f"ppo-workers-{workers}": Workload("", "ppo", "HalfCheetah-v5", ppo, 4096 * workers, 12_288 * workers, ()),
        f"impala-workers-{workers}": Workload("", "impala", "ALE/Pong-v5", impala, 1280 * workers, 2560 * workers, ()),
    }


def _on_either_device(algo: str, env: str, settings: dict[str, Any], warm_up: int, steps: int) -> Workload:
    return Workload("", algo, env, settings, warm_up, steps, (), variants=("plain", "cpu"))


def _sized(width: int, batch_size: int) -> dict[str, Any]:
    return {"hidden_sizes": [width, width], "batch_size": batch_size}


_PPO_64: dict[str, Any] = _ppo(64, 128, 4, 1024) | {"hidden_sizes": []}
_BESIDE_PEERS = {
    **{
        name: replace(WORKLOADS[name], peers=_SB3_AND_SBX)
        for name in ("sac-step", "td3-step", "sac-burst", "dqn-atari", "ppo-atari")
    },
    "ppo-atari-64": Workload("PPO on Atari, 64 environments", "ppo", "ALE/Pong-v5", _PPO_64, 8192, 8192, _SB3_AND_SBX),
    "impala-atari-128": Workload(
        "IMPALA on Atari, 128 environments", "impala", "ALE/Pong-v5", _impala_on_pong(128, 20), 5120, 20_480, ()
    ),
}  # fmt: skip
_SAC, _CHEETAH = _ACTOR_CRITIC | _updates(1, 1), "HalfCheetah-v5"
_PRESET = {"learning_starts": 256, "buffer_size": 10_000} | _updates(4, 1)
THRESHOLDS = {  # Around the size at which `device: auto` changes its choice.
    "sac-64": _on_either_device("sac", "Pendulum-v1", _SAC | _sized(64, 64), 384, 256),
    "sac-128": _on_either_device("sac", "Pendulum-v1", _SAC | _sized(128, 128), 384, 256),
    "sac-256": _on_either_device("sac", "Pendulum-v1", _SAC, 384, 128),
    "dqn-256": _on_either_device("dqn", "CartPole-v1", _DQN | _updates(4, 1), 512, 1024),
    "dqn-256-wide": _on_either_device("dqn", "CartPole-v1", _DQN | _updates(4, 1) | _sized(256, 256), 512, 1024),
    "dqn-catch": _on_either_device("dqn", "graphrl/Catch-v0", _PRESET, 512, 256),
    "drqn": _on_either_device("drqn", "CartPole-v1", _PRESET, 512, 256),
    "ppo-64": _on_either_device("ppo", _CHEETAH, _ppo(1, 1024, 10, 64), 1024, 2048),
    "ppo-64-wide": _on_either_device("ppo", _CHEETAH, _ppo(4, 512, 10, 512), 2048, 2048),
    "ppo-256": _on_either_device("ppo", _CHEETAH, _ppo(1, 1024, 10, 64) | _sized(256, 64), 1024, 1024),
}
GPU_WORKLOADS = {name: replace(work, variants=("floor",)) for name, work in _BESIDE_PEERS.items()}
GPU_WORKLOADS |= THRESHOLDS | _scaling(1) | _scaling(4) | _scaling(14)
BY_DEVICE = {"cpu": WORKLOADS, "gpu": GPU_WORKLOADS}
