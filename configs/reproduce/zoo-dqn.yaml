format: 1
source: RL Baselines3 Zoo, benchmark.md in DLR-RM/rl-baselines3-zoo, with the config.yml of each model in DLR-RM/rl-trained-agents
protocol: {returns: evaluation, point: final}
published: {seeds: 1, spread_over: episodes}
differences:
  - The figure is that of one run, so it says nothing about the spread between seeds.
  - The source counts its target period in steps, and graphrl in updates. The period is converted, so a copy can fall within a burst.
settings:
  algo: dqn
  double_q: false
  hidden_sizes: [256, 256]
  huber_delta: 1
  max_grad_norm: 10
  terminal_on_time_limit: true
recipes:
  cartpole:
    minutes: 2
    published: {mean: 500.0, spread: 0.0, env: CartPole-v1}
    protocol: {window: 300}
    settings:
      env: CartPole-v1
      total_timesteps: 50_000
      learning_rate: 2.3e-3
      batch_size: 64
      buffer_size: 100_000
      learning_starts: 1000
      train_freq: 256
      gradient_steps: 128
      target_period: 128
      epsilon: [[0, 1], [8000, 0.04]]
  acrobot:
    minutes: 4
    published: {mean: -76.6, spread: 11.8, env: Acrobot-v1}
    protocol: {window: 1932}
    settings: &acrobot
      env: Acrobot-v1
      total_timesteps: 100_000
      learning_rate: 6.3e-4
      batch_size: 128
      buffer_size: 50_000
      learning_starts: 0
      train_freq: 4
      gradient_steps: 4
      target_period: 250
      epsilon: [[0, 1], [12_000, 0.1]]
  lunar-lander:
    minutes: 4
    published: {mean: 154.4, spread: 79.2, env: LunarLander-v2}
    protocol: {window: 200}
    differences: [LunarLander-v3 rebuilds its physics world at each reset. No change of rewards is listed.]
    settings: {<<: *acrobot, env: LunarLander-v3}
  mountain-car:
    minutes: 3
    published: {mean: -100.8, spread: 9.9, env: MountainCar-v0}
    protocol: {window: 1487}
    settings:
      env: MountainCar-v0
      total_timesteps: 120_000
      learning_rate: 4e-3
      batch_size: 128
      buffer_size: 10_000
      learning_starts: 1000
      gamma: 0.98
      train_freq: 16
      gradient_steps: 8
      target_period: 300
      epsilon: [[0, 1], [24_000, 0.07]]
