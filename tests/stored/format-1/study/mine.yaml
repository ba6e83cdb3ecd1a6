format: 1
seeds: 1
published: {mean: 20}
protocol: {window: 2}
settings:
  {algo: ppo, total_timesteps: 64, hidden_sizes: [4], rollout_steps: 16, batch_size: 8, n_epochs: 1, log_freq: 16, tensorboard: false, learner_path: plain}
