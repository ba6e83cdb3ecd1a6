"""Trains the Stable-Baselines3 agents in this folder, and records the library's outputs for 200 observations.

Run it in this folder, with Stable-Baselines3 and sb3-contrib.
"""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import sb3_contrib as contrib
import stable_baselines3 as sb
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from tasks import make_env, observations
from torch import nn

REPLAY = {"learning_starts": 20, "batch_size": 8, "buffer_size": 100}
SHORT = {"n_steps": 16, "batch_size": 16}
AGENTS = {
    "ppo-sizes": ("vector-uneven", sb.PPO, SHORT, {"net_arch": {"pi": [7, 4], "vf": [3]},
        "activation_fn": nn.LeakyReLU}),
    "ppo-dict": ("dict-choices", sb.PPO, SHORT, {"net_arch": [5], "features_extractor_kwargs": {"cnn_output_dim": 6}}),
    "ppo-normalized": ("parts-bits", sb.PPO, SHORT, {"net_arch": [5], "activation_fn": nn.GELU}),
    "ppo-sde": ("vector-uneven", sb.PPO, SHORT | {"use_sde": True}, {"net_arch": [5], "squash_output": True}),
    "a2c-tiny": ("tiny-choice", sb.A2C, {}, {"net_arch": [4]}),
    "a2c-cnn": ("image-even", sb.A2C, {}, {"features_extractor_kwargs": {"features_dim": 6}}),
    "dqn": ("index-choice", sb.DQN, REPLAY, {"net_arch": [7, 4], "activation_fn": nn.SiLU}),
    "qrdqn": ("vector-choice", contrib.QRDQN, REPLAY, {"net_arch": [7], "n_quantiles": 4}),
    "sac": ("parts-uneven", sb.SAC, REPLAY, {"net_arch": {"pi": [7], "qf": [5, 4]}}),
    "sac-sde": ("vector-even", sb.SAC, REPLAY | {"use_sde": True}, {"net_arch": [7], "clip_mean": 0.5}),
    "tqc": ("vector-uneven", contrib.TQC, REPLAY, {"net_arch": [7], "n_quantiles": 4}),
    "td3": ("vector-uneven", sb.TD3, REPLAY, {"net_arch": [7, 4], "activation_fn": nn.Tanh}),
    "ddpg": ("vector-even", sb.DDPG, REPLAY, {"net_arch": []}),
    "ars": ("vector-uneven", contrib.ARS, {"n_delta": 2, "zero_policy": False}, {"net_arch": [4]}),
}  # fmt: skip


def outputs(model, obs):
    """Return the model's actions, and its critics' values of them."""
    action, policy = model.predict(obs, deterministic=True)[0], model.policy
    if model.use_sde or isinstance(model, contrib.TQC | contrib.ARS):
        return {"action": action}
    tensor = policy.obs_to_tensor(obs)[0]
    with torch.no_grad():
        if isinstance(model, sb.DQN | contrib.QRDQN):
            value = (policy.q_net(tensor) if isinstance(model, sb.DQN) else policy.quantile_net(tensor).mean(1)).amax(1)
        elif isinstance(model, sb.SAC | sb.TD3):
            q = torch.cat(policy.critic(tensor, torch.tensor(policy.scale_action(action))), 1)
            value = q.amin(1) if isinstance(model, sb.SAC) else q[:, 0]
        else:
            value = policy.predict_values(tensor)
    return {"action": action, "value": value.numpy().ravel()}


def train(name, task, cls, options, network):
    env = DummyVecEnv([lambda: make_env(task, gym)])
    obs = observations(env.observation_space)
    env = VecNormalize(env, norm_obs_keys=["z", "a"]) if "normalized" in name else env
    policy = "MultiInputPolicy" if isinstance(obs, dict) else "CnnPolicy" if "cnn" in name else "MlpPolicy"
    model = cls(policy, env, policy_kwargs=network, seed=0, **options).learn(64)
    if "eye" in str(env.observation_space) or "cnn" in name:
        model.policy.optimizer.state.clear()  # The optimizer's state would triple the file.
    model.save(folder := Path("sb3", name, "agent.zip"), exclude=["_last_obs"])
    if isinstance(env, VecNormalize):
        env.save(folder.with_name("vecnormalize.pkl"))
        obs = env.normalize_obs(obs)
    np.savez_compressed(f"expected/sb3-{name}.npz", task=task, **outputs(model, obs))


if __name__ == "__main__":
    shutil.rmtree("sb3", ignore_errors=True)
    for name, recipe in AGENTS.items():
        train(name, *recipe)
