# The settings of RL Baselines3 Zoo.
preset_for: [BipedalWalker-v3, BipedalWalker-v2]
env: BipedalWalker-v3
total_timesteps: 5_000_000
num_envs: 32
gamma: 0.999
clip_range: 0.18
normalize_obs: true
normalize_reward: true
eval_freq: 250_000
with_workers: {num_envs: 8, rollout_steps: 1024, batch_size: 2048}
