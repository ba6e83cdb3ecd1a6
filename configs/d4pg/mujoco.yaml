# v_max covers the discounted return of a reward of up to 15 per step.
preset_for: [HalfCheetah-v*, Hopper-v*, Walker2d-v*, Ant-v*, Humanoid-v*, HumanoidStandup-v*, Swimmer-v*, Reacher-v*, Pusher-v*, InvertedPendulum-v*, InvertedDoublePendulum-v*]
env: HalfCheetah-v5
total_timesteps: 1_000_000
learning_starts: 10_000
num_atoms: 101
v_min: -100
v_max: 1500
noise_std: 0.2
