# Only a long push in one direction reaches the goal, so actions are repeated, and the noise is correlated.
preset_for: [MountainCarContinuous-v0]
env: MountainCarContinuous-v0
total_timesteps: 60_000
hidden_sizes: [64, 64]
learning_rate: 1e-3
learning_starts: 10_000
action_repeat: 8
n_step: 8
normalize_obs: true
noise: ou
noise_std: 0.3
