# The settings of RL Baselines3 Zoo.
preset_for: [Acrobot-v1]
env: Acrobot-v1
total_timesteps: 500_000
num_envs: 16
normalize_obs: true
normalize_reward: true
eval_freq: 50_000
with_workers: {num_envs: 8}
