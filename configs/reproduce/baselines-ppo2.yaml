format: 1
source: OpenAI Baselines, benchmarks_mujoco1M.htm and baselines/ppo2 in openai/baselines at commit ea68f3b
seeds: 3
protocol: {returns: training, point: final, window: 100}
published: {seeds: 6}
differences:
  - MuJoCo's v2 environments no longer run. v4 is the nearest, on a later simulator.
  - The source gives no spread, and does not state how it averages. The protocol is what its code logs.
  - The normalizers are frozen during a rollout and are updated after it. The source updates them at every step.
  - The learning rate is read at the end of an iteration, and in the source at its start.
  - Adam's epsilon acts as in PyTorch. TensorFlow's acts as a larger one during the first thousand updates.
settings:
  algo: ppo
  total_timesteps: 1_000_000
  hidden_sizes: [64, 64]
  learning_rate: [[0, 3e-4], [100%, 0]]
  value_clip: 0.2
  vf_coef: 0.25
  normalize_obs: true
  normalize_reward: true
  terminal_on_time_limit: true
recipes:
  halfcheetah:
    minutes: 5
    published: {mean: 1668.6, env: HalfCheetah-v2}
    settings: {env: HalfCheetah-v4}
  hopper:
    minutes: 7
    published: {mean: 2316.2, env: Hopper-v2}
    settings: {env: Hopper-v4}
  walker2d:
    minutes: 7
    published: {mean: 3425.0, env: Walker2d-v2}
    settings: {env: Walker2d-v4}
  inverted-pendulum:
    minutes: 5
    published: {mean: 809.4, env: InvertedPendulum-v2}
    settings: {env: InvertedPendulum-v4}
  inverted-double-pendulum:
    minutes: 5
    published: {mean: 7102.9, env: InvertedDoublePendulum-v2}
    settings: {env: InvertedDoublePendulum-v4}
  reacher:
    minutes: 5
    published: {mean: -6.71, env: Reacher-v2}
    settings: {env: Reacher-v4}
  swimmer:
    minutes: 5
    published: {mean: 111.2, env: Swimmer-v2}
    settings: {env: Swimmer-v4}
