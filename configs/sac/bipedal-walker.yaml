# The settings of RL Baselines3 Zoo, without its state-dependent exploration.
preset_for: [BipedalWalker-v3, BipedalWalker-v2]
env: BipedalWalker-v3
total_timesteps: 500_000
hidden_sizes: [400, 300]
learning_rate: 7.3e-4
gamma: 0.98
tau: 0.02
buffer_size: 300_000
learning_starts: 10_000
train_freq: 64
gradient_steps: 64
