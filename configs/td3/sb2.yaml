# The defaults and conventions of TD3 in Stable-Baselines 2.10, which adds no exploration noise by default.
standalone: true
hidden_sizes: [64, 64]
initializer: xavier
buffer_size: 50_000
batch_size: 128
random_steps: 100
learning_starts: 127  # The library waits until the buffer holds one batch.
train_freq: 100
gradient_steps: 100
update_order: targets_first
noise_std: 0
critic_loss_scale: 2
optimizer_convention: tf1
terminal_on_time_limit: true
