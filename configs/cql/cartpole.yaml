preset_for: [CartPole-v1]
env: CartPole-v1
total_timesteps: 10_000
hidden_sizes: [64, 64]
learning_rate: 1e-3
normalize_obs: true
target_period: 100
eval_freq: 2000
