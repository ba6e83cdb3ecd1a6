preset_for: [CartPole-v1]
env: CartPole-v1
total_timesteps: 200_000
num_envs: 8
learning_rate: [[0, 1e-3], [100%, 0]]
eval_freq: 20_000
with_workers: {num_envs: 4}
