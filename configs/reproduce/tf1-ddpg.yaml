# The settings are what `translate --from sb2 --algo ddpg` gives, without those that are graphrl's defaults.
format: 1
source: RL Baselines Zoo, benchmark.md in araffin/rl-baselines-zoo, with each agent's config.yml or hyperparams/ddpg.yml
protocol: {returns: evaluation, point: final}
published: {seeds: 1, spread_over: episodes}
differences:
  - The figure is that of one run, so it says nothing about the spread between seeds.
  - The conventions are those of Stable-Baselines 2.10. The agent may be from an earlier version.
  - Without --env-python, the environment is gymnasium's successor to the published one.
  - The settings are those in the agent's file, and otherwise those of the Zoo's hyperparams at the commit that added it.
settings:
  algo: ddpg
  optimizer_convention: tf1
  initializer: xavier
  obs_clip: 5
  hidden_sizes: [64, 64]
  terminal_on_time_limit: true
  batch_size: 128
  tau: 0.001
  learning_starts: 127
  random_steps: 0
  train_freq: 100
  gradient_steps: 50
  actor_learning_rate: 0.0001
  critic_learning_rate: 0.001
  critic_action_from: 2
  output_init: 0.003
  critic_loss_scale: 2
  ou_dt: 0.01
recipes:
  mountain-car-continuous:
    minutes: 3
    published: {mean: 91.9, spread: 1.4, env: MountainCarContinuous-v0}
    protocol: {window: 1818}
    differences:
      - The agent's replay buffer held 100 steps. Here it holds 128, which is one batch.
    settings:
      env: MountainCarContinuous-v0
      total_timesteps: 400000
      buffer_size: 128
      noise_std: 0.5
  pendulum:
    minutes: 2
    published: {mean: -169.8, spread: 93.3, env: Pendulum-v0}
    protocol: {window: 750}
    settings:
      env: Pendulum-v1
      total_timesteps: 200000
      buffer_size: 50000
      noise_std: 0.1
  lunar-lander-continuous:
    minutes: 6
    published: {mean: 244.6, spread: 75.6, env: LunarLanderContinuous-v2}
    protocol: {window: 660}
    settings:
      env: LunarLanderContinuous-v3
      total_timesteps: 600000
      buffer_size: 50000
      noise_std: 0.1
