# The settings of RL Baselines3 Zoo, with more steps, and with Gaussian noise where ppo/sde has gSDE.
preset_for: [Pendulum-v1, Pendulum-v0]
env: Pendulum-v1
total_timesteps: 200_000
num_envs: 4
rollout_steps: 1024
gamma: 0.9
learning_rate: 1e-3
eval_freq: 50_000
eval_episodes: 100
with_workers: {rollout_steps: 512, learning_rate: 3e-3, normalize_reward: true}
