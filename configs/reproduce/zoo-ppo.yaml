format: 1
source: RL Baselines3 Zoo, benchmark.md in DLR-RM/rl-baselines3-zoo, with the config.yml of each model in DLR-RM/rl-trained-agents
protocol: {returns: evaluation, point: final}
published: {seeds: 1, spread_over: episodes}
differences:
  - The figure is that of one run, so it says nothing about the spread between seeds.
settings:
  algo: ppo
  hidden_sizes: [64, 64]
  terminal_on_time_limit: true
recipes:
  cartpole:
    minutes: 1
    published: {mean: 500.0, spread: 0.0, env: CartPole-v1}
    protocol: {window: 300}
    differences:
      - &cut The source plays its last rollout out. That is 96 steps more.
      - &advantages Advantages are divided by their population deviation, and in the source by the sample's, which is up to 0.8% larger.
    settings: &cartpole
      env: CartPole-v1
      total_timesteps: 100_000
      num_envs: 8
      rollout_steps: 32
      batch_size: 256
      n_epochs: 20
      gamma: 0.98
      gae_lambda: 0.8
      learning_rate: [[0, 1e-3], [100%, 0]]
      clip_range: [[0, 0.2], [100%, 0]]
  acrobot:
    minutes: 3
    published: {mean: -73.5, spread: 18.2, env: Acrobot-v1}
    protocol: {window: 2013}
    differences:
      - &normalizers The normalizers are frozen during a rollout and are updated after it. The source updates them at every step.
    settings:
      env: Acrobot-v1
      total_timesteps: 1_003_520  # The source finishes its last rollout.
      num_envs: 16
      rollout_steps: 256
      n_epochs: 4
      gae_lambda: 0.94
      unbiased_advantage_std: true
      normalize_obs: true
      normalize_reward: true
  lunar-lander:
    minutes: 3
    published: {mean: 242.1, spread: 31.8, env: LunarLander-v2}
    protocol: {window: 369}
    differences: [*advantages, LunarLander-v3 rebuilds its physics world at each reset. No change of rewards is listed.]
    settings:
      env: LunarLander-v3
      total_timesteps: 1_015_808
      num_envs: 16
      rollout_steps: 1024
      n_epochs: 4
      gamma: 0.999
      gae_lambda: 0.98
      ent_coef: 0.01
  bipedal-walker:
    source: &later RL Baselines3 Zoo, benchmark.md in DLR-RM/rl-baselines3-zoo, with its hyperparams folder at commit de58209
    minutes: 35
    published: {mean: 287.9, spread: 2.4, env: BipedalWalker-v3}
    protocol: {window: 123}
    differences: [*normalizers]
    settings:
      env: BipedalWalker-v3
      total_timesteps: 5_046_272
      num_envs: 32
      rollout_steps: 2048
      gamma: 0.999
      clip_range: 0.18
      unbiased_advantage_std: true
      normalize_obs: true
      normalize_reward: true
      terminal_on_time_limit: false
  cartpole-no-velocity:
    source: *later
    minutes: 3
    published: {mean: 500.0, spread: 0.0, env: CartPoleNoVel-v1}
    protocol: {window: 300}
    differences:
      - *normalizers
      - *cut
      - *advantages
      - The LSTM has one bias that starts at 0, and adds 1 to its forget gate. PyTorch's has two, which start at random.
    settings:
      <<: *cartpole
      env: graphrl/CartPoleNoVel-v1
      lstm_size: 64
      sequence_length: 32
      hidden_sizes: [64]
      activation: relu
      initializer: fan_in
      normalize_obs: true
      normalize_reward: true
      terminal_on_time_limit: false
