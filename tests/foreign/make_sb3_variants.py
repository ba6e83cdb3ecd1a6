"""Trains the agents with gSDE or action masks, and records the library's outputs, with their distributions.

Run it in this folder after make_sb3.py, with Stable-Baselines3 and sb3-contrib.
"""

from pathlib import Path

import gymnasium as gym
import numpy as np
import sb3_contrib as contrib
import stable_baselines3 as sb
import torch
from make_sb3 import REPLAY, SHORT
from masked_tasks import Masked, masks_of, observe
from tasks import make_env, observations

WITH_SDE = {
    "ppo-sde-expln": ("vector-uneven", sb.PPO, SHORT, {"net_arch": [5], "use_expln": True, "full_std": False}),
    "a2c-sde-linear": ("tiny-even", sb.A2C, {}, {"net_arch": []}),
    "sac-sde-parts": ("parts-uneven", sb.SAC, REPLAY, {"net_arch": [7], "clip_mean": 0.5}),
}
WITH_MASKS = {"maskable-ppo": ("vector-choice", False), "maskable-ppo-dict": ("vector-choices", True)}


def policy_for(env):
    return "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"


def save(name, model, **expected):
    model.save(Path("sb3", name, "agent.zip"), exclude=["_last_obs"])
    np.savez_compressed(f"expected/sb3-{name}.npz", **expected)


def train_with_sde(name, task, cls, options, network):
    env = make_env(task, gym)
    model = cls(policy_for(env), env, use_sde=True, sde_sample_freq=4, policy_kwargs=network, seed=0, **options)
    policy, obs = model.learn(64).policy, observations(env.observation_space)
    actor, tensor = getattr(policy, "actor", policy), policy.obs_to_tensor(obs)[0]
    actor.log_std.data.uniform_(-1, 1)  # So that a wrong order of its entries shows.
    action = model.predict(obs, deterministic=True)[0]
    with torch.no_grad():
        if cls is sb.SAC:
            value = torch.cat(policy.critic(tensor, torch.tensor(policy.scale_action(action))), 1).amin(1)
        else:
            value = policy.predict_values(tensor)
    gaussian = actor.action_dist.distribution  # As `predict` left it.
    mean, std = gaussian.mean.numpy(), gaussian.stddev.numpy()
    save(name, model, task=task, action=action, value=value.numpy().ravel(), mean=mean, std=std)


def train_with_masks(name, task, in_obs):
    env = Masked(make_env(task, gym), in_obs=in_obs)
    model = contrib.MaskablePPO(policy_for(env), env, policy_kwargs={"net_arch": [5]}, seed=0, **SHORT).learn(64)
    vectors = observations(env.unwrapped.observation_space)
    obs, masks = observe(vectors, env.action_space, in_obs=in_obs), masks_of(vectors, env.action_space)
    action = model.predict(obs, action_masks=masks, deterministic=True)[0]
    with torch.no_grad():
        tensor = model.policy.obs_to_tensor(obs)[0]
        value, log_prob, _ = model.policy.evaluate_actions(tensor, torch.tensor(action), action_masks=masks)
    expected = {"action": action, "value": value.numpy().ravel(), "log_prob": log_prob.numpy()}
    save(name, model, task=task, in_obs=in_obs, unmasked=model.predict(obs, deterministic=True)[0], **expected)


if __name__ == "__main__":
    for name, recipe in WITH_SDE.items():
        train_with_sde(name, *recipe)
    for name, masked_recipe in WITH_MASKS.items():
        train_with_masks(name, *masked_recipe)
