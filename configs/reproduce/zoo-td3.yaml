format: 1
source: RL Baselines3 Zoo, benchmark.md in DLR-RM/rl-baselines3-zoo, with the config.yml of each model in DLR-RM/rl-trained-agents
protocol: {returns: evaluation, point: final}
published: {seeds: 1, spread_over: episodes}
differences:
  - The figure is that of one run, so it says nothing about the spread between seeds.
settings:
  algo: td3
  hidden_sizes: [400, 300]
  learning_rate: 1e-3
  batch_size: 100
  gamma: 0.98
  buffer_size: 200_000
  learning_starts: 10_000
  noise: gaussian
  noise_std: 0.1
  train_after_episode: true
  learner_path: xla  # On one core, XLA is faster for many updates in a row.
  terminal_on_time_limit: true
recipes:
  pendulum:
    minutes: 2
    published: {mean: -151.9, spread: 90.2, env: Pendulum-v0}
    protocol: {window: 750}
    differences:
      - Pendulum-v1 clips the speed before the angle advances, and v0 did so after.
      - All gradients of an update come from the same weights. The source computes the actor's gradient after the critic update.
      - The critic's loss is half the source's. Adam is invariant to that, apart from its epsilon.
    settings: {env: Pendulum-v1, total_timesteps: 20_000}
  lunar-lander-continuous:
    minutes: 35
    published: {mean: 207.5, spread: 67.6, env: LunarLanderContinuous-v2}
    protocol: {window: 337}
    differences: [LunarLander-v3 rebuilds its physics world at each reset. No change of rewards is listed.]
    settings: {env: LunarLanderContinuous-v3, total_timesteps: 300_000, update_order: critic_first, critic_loss_scale: 2}
  bipedal-walker:
    minutes: 120
    published: {mean: 306.0, spread: 56.9, env: BipedalWalker-v3}
    protocol: {window: 224}
    settings: {env: BipedalWalker-v3, total_timesteps: 1_000_000, update_order: critic_first, critic_loss_scale: 2}
