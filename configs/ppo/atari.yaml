# The Nature network on stacks of 4 frames, shared by policy and value. One step is 4 emulator frames.
preset_for: [ALE/*, "*NoFrameskip-v4"]
env: ALE/Pong-v5
atari_preprocessing: true
total_timesteps: 10_000_000
eval_freq: 250_000
checkpoint_freq: 1_000_000
checkpoint_minutes: 30
log_freq: 10_000
hidden_sizes: []
frame_stack: 4
reward_clip: 1
terminal_on_life_loss: true
shared_network: true
num_envs: 8
rollout_steps: 128
batch_size: 256
n_epochs: 4
learning_rate: [[0, 2.5e-4], [100%, 0]]
clip_range: 0.1
ent_coef: 0.01
with_workers: {num_envs: 4}
