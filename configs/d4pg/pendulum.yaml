# No reward is above 0 or below -16.3, and few runs of bad luck are long. An evaluation takes 100 episodes, because
# an episode's return depends mostly on where it starts.
preset_for: [Pendulum-v1]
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
