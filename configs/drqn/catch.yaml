preset_for: [graphrl/Catch-v0]
env: graphrl/Catch-v0
total_timesteps: 40_000
hidden_sizes: []
initializer: kaiming
dueling: true
batch_size: 8
sequence_length: 12
train_freq: 8
learning_rate: [[0, 2e-3], [100%, 2e-4]]
gamma: 0.95
target_period: 50
epsilon: [[0, 1], [30%, 0.05]]
eval_freq: 2500
eval_episodes: 100
