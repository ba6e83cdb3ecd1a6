# gSDE with the settings of RL Baselines3 Zoo for Pendulum.
standalone: true
env: Pendulum-v1
total_timesteps: 100_000
use_sde: true
sde_sample_freq: 4
num_envs: 4
rollout_steps: 1024
gamma: 0.9
learning_rate: 1e-3
unbiased_advantage_std: true
