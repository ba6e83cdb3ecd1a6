preset_for: [CartPole-v1]
env: CartPole-v1
total_timesteps: 10_000
hidden_sizes: [64, 64]
learning_rate: [[0, 1e-3], [100%, 0]]
eval_freq: 2000
