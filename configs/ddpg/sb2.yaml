# The defaults and conventions of DDPG in Stable-Baselines 2.10, which adds no exploration noise by default.
standalone: true
hidden_sizes: [64, 64]
initializer: xavier
output_init: 3e-3
critic_action_from: 2
obs_clip: 5
actor_learning_rate: 1e-4
critic_learning_rate: 1e-3
tau: 0.001
buffer_size: 50_000
batch_size: 128
random_steps: 0
learning_starts: 127  # The library waits until the buffer holds one batch.
train_freq: 100
gradient_steps: 50
noise: gaussian
noise_std: 0
critic_loss_scale: 2
optimizer_convention: tf1
terminal_on_time_limit: true
