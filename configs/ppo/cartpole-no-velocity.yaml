# The settings of RL Baselines3 Zoo for its recurrent PPO.
preset_for: [graphrl/CartPoleNoVel-v1]
env: graphrl/CartPoleNoVel-v1
total_timesteps: 100_000
num_envs: 8
rollout_steps: 32
batch_size: 256
n_epochs: 20
gamma: 0.98
gae_lambda: 0.8
learning_rate: [[0, 1e-3], [100%, 0]]
clip_range: [[0, 0.2], [100%, 0]]
normalize_obs: true
normalize_reward: true
lstm_size: 64
hidden_sizes: [64]
activation: relu
initializer: fan_in
with_workers: {num_envs: 4}
