preset_for: [CartPole-v1]
env: CartPole-v1
total_timesteps: 300_000
learning_rate: [[0, 2e-3], [100%, 0]]
normalize_reward: true
eval_freq: 30_000
with_workers: {num_envs: 4}
