# The Nature network on stacks of 4 frames, with Dopamine's optimizer and sample counts. One step is 4 emulator frames.
preset_for: [ALE/*, "*NoFrameskip-v4"]
env: ALE/Pong-v5
atari_preprocessing: true
total_timesteps: 10_000_000
eval_freq: 250_000
checkpoint_freq: 1_000_000
checkpoint_minutes: 30
log_freq: 10_000
hidden_sizes: []
advantage_hidden_sizes: [512]
frame_stack: 4
reward_clip: 1
terminal_on_life_loss: true
buffer_size: 1_000_000
learning_starts: 20_000
batch_size: 32
learning_rate: 6.25e-5
adam_epsilon: 1.5e-4
optimizer_convention: tf1
n_step: 3
tau_samples: 64
target_period: 2000
epsilon: [[0, 1], [250_000, 0.01]]
eval_epsilon: 0.001
