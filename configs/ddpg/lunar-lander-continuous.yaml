# The settings of RL Baselines3 Zoo, with an update after each step instead of all of them after the episode.
preset_for: [LunarLanderContinuous-v3, LunarLanderContinuous-v2]
env: LunarLanderContinuous-v3
total_timesteps: 300_000
hidden_sizes: [400, 300]
learning_rate: 1e-3
batch_size: 100
gamma: 0.98
buffer_size: 200_000
learning_starts: 10_000
noise: gaussian
noise_std: 0.1
