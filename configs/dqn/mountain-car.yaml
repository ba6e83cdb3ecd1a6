# The settings of RL Baselines3 Zoo, with double Q.
preset_for: [MountainCar-v0]
env: MountainCar-v0
total_timesteps: 120_000
learning_rate: 4e-3
batch_size: 128
buffer_size: 10_000
gamma: 0.98
train_freq: 16
gradient_steps: 8
target_period: 300
epsilon: [[0, 1], [20%, 0.07]]
