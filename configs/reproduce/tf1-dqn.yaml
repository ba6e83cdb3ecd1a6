# The settings are what `translate --from sb2 --algo dqn` gives, without those that are graphrl's defaults.
format: 1
source: RL Baselines Zoo, benchmark.md in araffin/rl-baselines-zoo, with each agent's config.yml or hyperparams/dqn.yml
protocol: {returns: evaluation, point: final}
published: {seeds: 1, spread_over: episodes}
differences:
  - The figure is that of one run, so it says nothing about the spread between seeds.
  - The conventions are those of Stable-Baselines 2.10. The agent may be from an earlier version.
  - Without --env-python, the environment is gymnasium's successor to the published one.
  - The library clips each variable's gradient to a norm of 10, and graphrl all together.
  - The settings are those in the agent's file, and otherwise those of the Zoo's hyperparams at the commit that added it.
settings:
  algo: dqn
  learning_rate: 0.001
  optimizer_convention: tf1
  initializer: xavier
  hidden_sizes: []
  norm: layer_tf1
  terminal_on_time_limit: true
  batch_size: 32
  target_period: 500
  random_steps: 0
  train_freq: 1
  prioritized: true
  dueling: true
  advantage_hidden_sizes: [64]
  value_hidden_sizes: [64]
recipes:
  cartpole:
    minutes: 2
    published: {mean: 500.0, spread: 0.0, env: CartPole-v1}
    protocol: {window: 300}
    settings:
      env: CartPole-v1
      total_timesteps: 100000
      buffer_size: 50000
      epsilon: [[0, 1], [10%, 0.02]]
  acrobot:
    minutes: 2
    published: {mean: -88.1, spread: 33.0, env: Acrobot-v1}
    protocol: {window: 1683}
    settings:
      env: Acrobot-v1
      total_timesteps: 100000
      buffer_size: 50000
      epsilon: [[0, 1], [10%, 0.02]]
  lunar-lander:
    minutes: 4
    published: {mean: 269.0, spread: 41.1, env: LunarLander-v2}
    protocol: {window: 624}
    settings:
      env: LunarLander-v3
      total_timesteps: 200000
