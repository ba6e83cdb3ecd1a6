# An LSTM reads single frames. One step is 4 emulator frames. For R2D2, add --config r2d2.
preset_for: [ALE/*, "*NoFrameskip-v4"]
env: ALE/Pong-v5
atari_preprocessing: true
total_timesteps: 10_000_000
eval_freq: 250_000
checkpoint_freq: 1_000_000
checkpoint_minutes: 30
log_freq: 10_000
hidden_sizes: []
reward_clip: 1
buffer_size: 1_000_000
learning_starts: 10_000
lstm_size: 512
dueling: true
burn_in: 4
train_freq: 16
learning_rate: 1e-4
target_period: 1000
epsilon: [[0, 1], [10%, 0.01]]
eval_epsilon: 0.001
