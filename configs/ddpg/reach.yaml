# Hindsight experience replay on the built-in goal environment.
preset_for: [graphrl/Reach-v0]
env: graphrl/Reach-v0
total_timesteps: 10_000
hindsight: 4
gamma: 0.95
hidden_sizes: [64, 64]
batch_size: 128
learning_rate: 1e-3
learning_starts: 1000
train_freq: 16
gradient_steps: 16
eval_freq: 2500
eval_episodes: 50
noise: gaussian
noise_std: 0.3
