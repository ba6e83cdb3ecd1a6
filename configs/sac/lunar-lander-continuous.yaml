# The settings of RL Baselines3 Zoo.
preset_for: [LunarLanderContinuous-v3, LunarLanderContinuous-v2]
env: LunarLanderContinuous-v3
total_timesteps: 500_000
hidden_sizes: [400, 300]
learning_rate: [[0, 7.3e-4], [100%, 0]]
tau: 0.01
learning_starts: 10_000
