# The sizes and learning rates of CleanRL's sac_continuous_action.py.
preset_for: [HalfCheetah-v*, Hopper-v*, Walker2d-v*, Ant-v*, Humanoid-v*, HumanoidStandup-v*, Swimmer-v*, Reacher-v*, Pusher-v*, InvertedPendulum-v*, InvertedDoublePendulum-v*]
env: HalfCheetah-v5
total_timesteps: 1_000_000
learning_starts: 5000
learning_rate: 1e-3
actor_learning_rate: 3e-4
