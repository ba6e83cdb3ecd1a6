# The length and the evaluations of the authors' code, for D4RL's locomotion datasets. The rest are the defaults.
preset_for: [HalfCheetah-v*, Hopper-v*, Walker2d-v*, Ant-v*]
env: Hopper-v5
total_timesteps: 1_000_000
eval_freq: 5000
eval_episodes: 10
