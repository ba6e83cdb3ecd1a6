format: 1
source: CleanRL, docs/benchmark/ppo.md, ppo_continuous_action.md and the scripts of those names in vwxyzjn/cleanrl
seeds: 5
protocol: {returns: training, point: final, window: 100}
published: {seeds: 3}
differences:
  - The learning rate is read at the end of an iteration, and in the source at its start.
  - Advantages are divided by their population deviation, and in the source by the sample's, which is up to 0.8% larger.
settings:
  algo: ppo
  hidden_sizes: [64, 64]
  value_clip: 0.2
  vf_coef: 0.25
  terminal_on_time_limit: true
recipes:
  cartpole:
    minutes: 1
    published: {mean: 490.0, spread: 6.1, env: CartPole-v1}
    settings: &discrete
      env: CartPole-v1
      total_timesteps: 500_000
      num_envs: 4
      rollout_steps: 128
      batch_size: 128
      n_epochs: 4
      learning_rate: [[0, 2.5e-4], [100%, 0]]
      ent_coef: 0.01
  acrobot:
    minutes: 2
    published: {mean: -86.4, spread: 1.3, env: Acrobot-v1}
    settings: {<<: *discrete, env: Acrobot-v1}
  halfcheetah:
    minutes: 5
    published: {mean: 1442.6, spread: 46.0, env: HalfCheetah-v4}
    differences: &normalizers
      - The normalizers are frozen during a rollout and are updated after it. The source updates them at every step.
    settings: &continuous
      env: HalfCheetah-v4
      total_timesteps: 1_000_000
      learning_rate: [[0, 3e-4], [100%, 0]]
      normalize_obs: true
      normalize_reward: true
  hopper:
    minutes: 7
    published: {mean: 2382.9, spread: 271.7, env: Hopper-v4}
    settings: {<<: *continuous, env: Hopper-v4}
    differences: *normalizers
  walker2d:
    minutes: 7
    published: {mean: 2288.0, spread: 571.8, env: Walker2d-v4}
    settings: {<<: *continuous, env: Walker2d-v4}
    differences: *normalizers
  inverted-pendulum:
    minutes: 5
    published: {mean: 963.1, spread: 22.2, env: InvertedPendulum-v4}
    settings: {<<: *continuous, env: InvertedPendulum-v4}
    differences: *normalizers
