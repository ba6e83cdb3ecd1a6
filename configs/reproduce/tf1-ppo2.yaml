# The settings are what `translate --from sb2 --algo ppo2` gives, without those that are graphrl's defaults.
format: 1
source: RL Baselines Zoo, benchmark.md in araffin/rl-baselines-zoo, with each agent's config.yml or hyperparams/ppo2.yml
protocol: {returns: evaluation, point: final, actions: sampled}
published: {seeds: 1, spread_over: episodes}
differences:
  - The figure is that of one run, so it says nothing about the spread between seeds.
  - The conventions are those of Stable-Baselines 2.10. The agent may be from an earlier version.
  - Without --env-python, the environment is gymnasium's successor to the published one.
  - The settings are those in the agent's file, and otherwise those of the Zoo's hyperparams at the commit that added it.
settings:
  algo: ppo
  optimizer_convention: tf1
  terminal_on_time_limit: true
  schedule_before_rollout: true
  vf_coef: 0.25
  clip_range_for_value: true
recipes:
  cartpole:
    minutes: 1
    published: {mean: 500.0, spread: 0.0, env: CartPole-v1}
    protocol: {window: 300}
    settings:
      env: CartPole-v1
      num_envs: 8
      batch_size: 512
  acrobot:
    minutes: 6
    published: {mean: -85.1, spread: 26.3, env: Acrobot-v1}
    protocol: {window: 1741}
    differences:
      - The normalizer is updated between rollouts or groups of updates, and the source's at every step.
    settings:
      env: Acrobot-v1
      learning_rate: 0.00025
      normalize_obs: true
      num_envs: 16
      normalize_reward: true
      rollout_steps: 256
      batch_size: 512
      n_epochs: 4
      gae_lambda: 0.94
  mountain-car:
    minutes: 3
    published: {mean: -143.5, spread: 22.9, env: MountainCar-v0}
    protocol: {window: 1045}
    differences:
      - The normalizer is updated between rollouts or groups of updates, and the source's at every step.
    settings:
      env: MountainCar-v0
      learning_rate: 0.00025
      normalize_obs: true
      num_envs: 16
      normalize_reward: true
      rollout_steps: 256
      batch_size: 512
      n_epochs: 4
      gae_lambda: 0.94
  mountain-car-continuous:
    minutes: 3
    published: {mean: 91.7, spread: 1.7, env: MountainCarContinuous-v0}
    protocol: {window: 1082}
    differences:
      - The normalizer is updated between rollouts or groups of updates, and the source's at every step.
    settings:
      env: MountainCarContinuous-v0
      learning_rate: 0.00025
      normalize_obs: true
      num_envs: 16
      normalize_reward: true
      rollout_steps: 256
      batch_size: 512
      n_epochs: 4
      gae_lambda: 0.94
  pendulum:
    minutes: 6
    published: {mean: -168.3, spread: 107.2, env: Pendulum-v0}
    protocol: {window: 750}
    settings:
      env: Pendulum-v1
      total_timesteps: 2000000
      num_envs: 8
      batch_size: 512
  lunar-lander:
    minutes: 3
    published: {mean: 99.7, spread: 62.0, env: LunarLander-v2}
    protocol: {window: 174}
    settings:
      env: LunarLander-v3
      learning_rate: 0.00025
      gamma: 0.999
      num_envs: 16
      rollout_steps: 1024
      batch_size: 512
      n_epochs: 4
      gae_lambda: 0.98
      ent_coef: 0.01
  lunar-lander-continuous:
    minutes: 3
    published: {mean: 128.1, spread: 44.4, env: LunarLanderContinuous-v2}
    protocol: {window: 164}
    settings:
      env: LunarLanderContinuous-v3
      learning_rate: 0.00025
      gamma: 0.999
      num_envs: 16
      rollout_steps: 1024
      batch_size: 512
      n_epochs: 4
      gae_lambda: 0.98
      ent_coef: 0.01
  bipedal-walker:
    minutes: 46
    published: {mean: 265.9, spread: 81.0, env: BipedalWalker-v2}
    protocol: {window: 159}
    differences:
      - The normalizer is updated between rollouts or groups of updates, and the source's at every step.
    settings:
      env: BipedalWalker-v3
      total_timesteps: 5000000
      learning_rate: 0.00025
      normalize_obs: true
      num_envs: 16
      normalize_reward: true
      batch_size: 1024
      ent_coef: 0.001
