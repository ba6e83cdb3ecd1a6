# The settings of RL Baselines3 Zoo. The minibatch is the whole rollout, which also suits --workers.
preset_for: [CartPole-v1]
env: CartPole-v1
total_timesteps: 100_000
num_envs: 8
rollout_steps: 32
batch_size: 256
n_epochs: 20
gamma: 0.98
gae_lambda: 0.8
learning_rate: [[0, 1e-3], [100%, 0]]
clip_range: [[0, 0.2], [100%, 0]]
with_workers: {num_envs: 4}
