preset_for: [graphrl/Catch-v0]
env: graphrl/Catch-v0
total_timesteps: 30_000
frame_stack: 2
hidden_sizes: []
initializer: kaiming
dueling: true
batch_size: 32
learning_rate: [[0, 1e-3], [100%, 1e-4]]
gamma: 0.95
n_step: 3
target_period: 100
epsilon: [[0, 1], [30%, 0.05]]
eval_freq: 2500
eval_episodes: 100
