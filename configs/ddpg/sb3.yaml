# The defaults and conventions of DDPG in Stable-Baselines3 2.9, which adds no exploration noise by default.
standalone: true
hidden_sizes: [400, 300]
learning_rate: 1e-3
learning_starts: 100
update_order: critic_first
noise: gaussian
noise_std: 0
critic_loss_scale: 2
