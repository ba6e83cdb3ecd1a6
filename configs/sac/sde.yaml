# gSDE with the settings of RL Baselines3 Zoo for MountainCarContinuous. Each noise matrix lasts for train_freq steps.
standalone: true
env: MountainCarContinuous-v0
total_timesteps: 50_000
use_sde: true
log_std_init: -3.67
hidden_sizes: [64, 64]
buffer_size: 50_000
batch_size: 512
learning_starts: 0
train_freq: 32
gradient_steps: 32
gamma: 0.9999
tau: 0.01
temperature_mode: fixed
temperature: 0.1
tanh_epsilon: 1e-6
update_order: critic_first
