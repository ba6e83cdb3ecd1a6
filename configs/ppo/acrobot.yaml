# The settings of RL Baselines3 Zoo.
preset_for: [Acrobot-v1]
env: Acrobot-v1
total_timesteps: 1_000_000
num_envs: 16
rollout_steps: 256
n_epochs: 4
gae_lambda: 0.94
normalize_obs: true
normalize_reward: true
eval_freq: 50_000
with_workers: {num_envs: 8}
