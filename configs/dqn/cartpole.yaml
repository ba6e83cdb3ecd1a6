# The settings of RL Baselines3 Zoo, with double Q and 3-step returns.
preset_for: [CartPole-v1]
env: CartPole-v1
total_timesteps: 50_000
learning_rate: 2.3e-3
train_freq: 256
gradient_steps: 128
target_period: 128
n_step: 3
epsilon: [[0, 1], [16%, 0.04]]
eval_freq: 2500
with_workers: {total_timesteps: 100_000}
