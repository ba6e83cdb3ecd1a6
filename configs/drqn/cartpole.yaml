preset_for: [CartPole-v1, graphrl/CartPoleNoVel-v1]
env: CartPole-v1
total_timesteps: 100_000
lstm_size: 64
normalize_obs: true
dueling: true
learning_rate: 1e-3
n_step: 5
burn_in: 4
target_period: 100
eval_freq: 5000
