# The settings of OpenAI Baselines' ppo2, whose vf_coef of 0.5 weights half the squared error.
preset_for: [HalfCheetah-v*, Hopper-v*, Walker2d-v*, Ant-v*, Humanoid-v*, HumanoidStandup-v*, Swimmer-v*, Reacher-v*, Pusher-v*, InvertedPendulum-v*, InvertedDoublePendulum-v*]
env: HalfCheetah-v5
total_timesteps: 1_000_000
learning_rate: [[0, 3e-4], [100%, 0]]
value_clip: 0.2
vf_coef: 0.25
normalize_obs: true
normalize_reward: true
eval_freq: 50_000
with_workers: {learning_rate: [[0, 1e-3], [100%, 0]]}
