# The settings of RL Baselines3 Zoo, with double Q, 3-step returns and half as many updates.
preset_for: [LunarLander-v3, LunarLander-v2]
env: LunarLander-v3
total_timesteps: 100_000
learning_rate: 6.3e-4
batch_size: 128
buffer_size: 50_000
gradient_steps: 2
target_period: 125
n_step: 3
epsilon: [[0, 1], [12%, 0.1]]
