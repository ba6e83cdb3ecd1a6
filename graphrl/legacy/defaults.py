"""Each library's defaults under its own names, and the conventions that it has no name for under graphrl's.

They are those of Stable-Baselines 2.10.2 and Stable-Baselines3 2.9.
"""

from typing import Any

Values = dict[str, Any]

_ZOO: Values = {"n_envs": 1, "gamma": 0.99}
_SB3_REPLAY = _ZOO | {"buffer_size": 1_000_000, "learning_starts": 100, "gradient_steps": 1, "train_freq": 1}
_SB3_ACTOR = _SB3_REPLAY | {"batch_size": 256, "tau": 0.005, "learning_rate": 1e-3}
_SB2_ACTOR = _ZOO | {"learning_rate": 3e-4, "buffer_size": 50_000, "learning_starts": 100, "tau": 0.005}
_SMOOTHING = {"policy_delay": 2, "target_policy_noise": 0.2, "target_noise_clip": 0.5}
_EPSILON = {"exploration_fraction": 0.1, "exploration_initial_eps": 1}

DEFAULTS: dict[tuple[str, str], Values] = {
    ("sb2", "ppo"): _ZOO | {
        "n_steps": 128, "ent_coef": 0.01, "learning_rate": 2.5e-4, "vf_coef": 0.5, "max_grad_norm": 0.5, "lam": 0.95,
        "nminibatches": 4, "noptepochs": 4, "cliprange": 0.2, "cliprange_vf": None,
    },
    ("sb2", "a2c"): _ZOO | {
        "n_steps": 5, "vf_coef": 0.25, "ent_coef": 0.01, "max_grad_norm": 0.5, "learning_rate": 7e-4, "alpha": 0.99,
        "epsilon": 1e-5, "lr_schedule": "constant",
    },
    ("sb2", "dqn"): _ZOO | _EPSILON | {
        "learning_rate": 5e-4, "buffer_size": 50_000, "exploration_final_eps": 0.02, "train_freq": 1, "batch_size": 32,
        "double_q": True, "learning_starts": 1000, "target_network_update_freq": 500, "prioritized_replay": False,
        "prioritized_replay_alpha": 0.6, "prioritized_replay_beta0": 0.4, "prioritized_replay_eps": 1e-6,
    },
    ("sb2", "sac"): _SB2_ACTOR | {
        "train_freq": 1, "gradient_steps": 1, "batch_size": 64, "ent_coef": "auto", "target_entropy": "auto",
        "target_update_interval": 1,
    },
    ("sb2", "td3"): _SB2_ACTOR | _SMOOTHING | {"train_freq": 100, "gradient_steps": 100, "batch_size": 128},
    ("sb2", "ddpg"): _ZOO | {
        "nb_train_steps": 50, "nb_rollout_steps": 100, "tau": 0.001, "batch_size": 128, "actor_lr": 1e-4,
        "critic_lr": 1e-3, "buffer_size": 50_000, "observation_range": [-5, 5],
    },
    ("sb3", "ppo"): _ZOO | {
        "learning_rate": 3e-4, "n_steps": 2048, "batch_size": 64, "n_epochs": 10, "gae_lambda": 0.95, "clip_range": 0.2,
        "clip_range_vf": None, "normalize_advantage": True, "ent_coef": 0, "vf_coef": 0.5, "max_grad_norm": 0.5,
    },
    ("sb3", "a2c"): _ZOO | {
        "learning_rate": 7e-4, "n_steps": 5, "gae_lambda": 1, "ent_coef": 0, "vf_coef": 0.5, "max_grad_norm": 0.5,
        "rms_prop_eps": 1e-5, "use_rms_prop": True, "normalize_advantage": False,
    },
    ("sb3", "dqn"): _SB3_REPLAY | _EPSILON | {
        "learning_rate": 1e-4, "batch_size": 32, "tau": 1, "train_freq": 4, "target_update_interval": 10_000,
        "exploration_final_eps": 0.05, "max_grad_norm": 10,
    },
    ("sb3", "sac"): _SB3_ACTOR | {
        "learning_rate": 3e-4, "ent_coef": "auto", "target_entropy": "auto", "target_update_interval": 1,
    },
    ("sb3", "td3"): _SB3_ACTOR | _SMOOTHING,
    ("sb3", "ddpg"): _SB3_ACTOR,
}  # fmt: skip

_SB2: Values = {"optimizer_convention": "tf1", "terminal_on_time_limit": True}
_SB2_REPLAY = _SB2 | {"initializer": "xavier", "hidden_sizes": [64, 64]}
_CRITIC_FIRST = {"update_order": "critic_first"}

CONVENTIONS: dict[tuple[str, str], Values] = {
    ("sb2", "ppo"): _SB2,
    ("sb2", "a2c"): _SB2,
    ("sb2", "dqn"): _SB2_REPLAY | {"dueling": True, "random_steps": 0},
    ("sb2", "sac"): _SB2_REPLAY | {"actor_climbs": "first"},
    ("sb2", "td3"): _SB2_REPLAY,
    ("sb2", "ddpg"): _SB2_REPLAY | {"random_steps": 0, "critic_action_layers": 2},
    ("sb3", "ppo"): {},
    ("sb3", "a2c"): {},
    ("sb3", "dqn"): {"double_q": False, "hidden_sizes": [64, 64]},
    ("sb3", "sac"): _CRITIC_FIRST | {"hidden_sizes": [256, 256]},
    ("sb3", "td3"): _CRITIC_FIRST | {"hidden_sizes": [400, 300]},
    ("sb3", "ddpg"): _CRITIC_FIRST | {"hidden_sizes": [400, 300]},
}

# What graphrl does otherwise, whatever the entry says.
DIFFERENCES: dict[tuple[str, str], tuple[str, ...]] = {
    ("sb2", "dqn"): ("The library clips each variable's gradient to a norm of 10, and graphrl all of them together.",),
    ("sb2", "sac"): (
        "The library's SAC also learns a state-value network. graphrl's has the later form, without one.",
    ),
    ("sb2", "ddpg"): (
        "The library's critic reads the action only in its second layer, and graphrl's in its first too.",
    ),
}
