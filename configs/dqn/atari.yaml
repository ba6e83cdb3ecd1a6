# The Nature network on stacks of 4 frames, with double Q and Adam. One step is 4 emulator frames.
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
buffer_size: 1_000_000
learning_starts: 10_000
batch_size: 32
learning_rate: 1e-4
adam_epsilon: 1.5e-4
target_period: 1000
epsilon: [[0, 1], [10%, 0.01]]
eval_epsilon: 0.001
