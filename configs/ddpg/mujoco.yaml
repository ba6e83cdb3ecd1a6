# The settings of CleanRL's ddpg_continuous_action.py.
preset_for: [HalfCheetah-v*, Hopper-v*, Walker2d-v*, Ant-v*, Humanoid-v*, HumanoidStandup-v*, Swimmer-v*, Reacher-v*, Pusher-v*, InvertedPendulum-v*, InvertedDoublePendulum-v*]
env: HalfCheetah-v5
total_timesteps: 1_000_000
learning_starts: 25_000
noise: gaussian
noise_std: 0.1
policy_delay: 2
