preset_for: [graphrl/Catch-v0]
env: graphrl/Catch-v0
total_timesteps: 100_000
hidden_sizes: [128]
initializer: kaiming
dueling: true
batch_size: 8
sequence_length: 12
n_step: 4
train_freq: 10
learning_rate: [[0, 1e-3], [60%, 1e-3], [100%, 5e-5]]
gamma: 0.98
target_period: 100
epsilon: [[0, 1], [15%, 0.1], [100%, 0.02]]
eval_freq: 5000
eval_episodes: 200
with_keypoints: {total_timesteps: 40_000, store_keypoints: true}  # No CNN has to be learned.
