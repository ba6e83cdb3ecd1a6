# No reward is positive, so v_max is 0. An episode's return depends mostly on its initial state, so an evaluation plays
# 100 episodes.
preset_for: [Pendulum-v1, Pendulum-v0]
env: Pendulum-v1
total_timesteps: 30_000
learning_starts: 1000
learning_rate: 1e-3
gamma: 0.98
hidden_sizes: [128, 128]
batch_size: 128
v_min: -600
v_max: 0
eval_freq: 5000
eval_episodes: 100
