# The settings of RL Baselines3 Zoo.
preset_for: [LunarLander-v3, LunarLander-v2]
env: LunarLander-v3
total_timesteps: 200_000
num_envs: 8
gamma: 0.995
ent_coef: 1e-5
learning_rate: [[0, 8.3e-4], [100%, 0]]
eval_freq: 50_000
with_workers: {num_envs: 4}
