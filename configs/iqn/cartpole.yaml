preset_for: [CartPole-v1]
env: CartPole-v1
total_timesteps: 100_000
hidden_sizes: [128, 128]
learning_rate: [[0, 2e-3], [100%, 0]]
train_freq: 64
gradient_steps: 32
target_period: 128
dueling: true
gamma: 0.995
n_step: 5
num_quantiles: 8
epsilon: [[0, 1], [16%, 0.04]]
eval_freq: 5000
eval_episodes: 30
