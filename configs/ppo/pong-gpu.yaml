# A short run of Pong from pixels, sized for a GPU and about 16 cores. It has no measured score.
# The other settings are those of the preset `atari`.
env: PongNoFrameskip-v4
total_timesteps: 3_072_000
eval_freq: 0
num_envs: 64
rollout_steps: 32
batch_size: 512
learning_rate: [[0, 4e-4], [100%, 0]]
clip_range: 0.2
