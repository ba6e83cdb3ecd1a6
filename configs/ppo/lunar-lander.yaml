preset_for: [LunarLander-v3, LunarLander-v2, LunarLanderContinuous-v3, LunarLanderContinuous-v2]
env: LunarLander-v3
total_timesteps: 1_000_000
num_envs: 16
rollout_steps: 256
batch_size: 512
n_epochs: 8
gamma: 0.999
gae_lambda: 0.98
ent_coef: 0.01
learning_rate: [[0, 2e-3], [100%, 0]]
normalize_obs: true
normalize_reward: true
eval_freq: 100_000
with_workers: {num_envs: 8}
