# An episode's return depends mostly on its initial state, so an evaluation plays 100 episodes.
preset_for: [Pendulum-v1, Pendulum-v0]
env: Pendulum-v1
total_timesteps: 20_000
hidden_sizes: [64, 64]
learning_rate: 1e-3
gamma: 0.98
eval_freq: 5000
eval_episodes: 100
