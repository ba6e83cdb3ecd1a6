# The settings are what `translate --from sb2 --algo a2c` gives, without those that are graphrl's defaults.
format: 1
source: RL Baselines Zoo, benchmark.md in araffin/rl-baselines-zoo, with each agent's config.yml or hyperparams/a2c.yml
protocol: {returns: evaluation, point: final, actions: sampled}
published: {seeds: 1, spread_over: episodes}
differences:
  - The figure is that of one run, so it says nothing about the spread between seeds.
  - The conventions are those of Stable-Baselines 2.10. The agent may be from an earlier version.
  - Without --env-python, the environment is gymnasium's successor to the published one.
settings:
  algo: a2c
  optimizer_convention: tf1
  terminal_on_time_limit: true
  vf_coef: 0.25
recipes:
  cartpole:
    minutes: 2
    published: {mean: 499.9, spread: 1.7, env: CartPole-v1}
    protocol: {window: 300}
    differences:
      - The settings are those in the agent's file. Its length is from the Zoo's hyperparams at the commit that added it.
    settings:
      env: CartPole-v1
      total_timesteps: 500000
      learning_rate: [[0, 0.0007], [100%, 0]]
      num_envs: 8
  acrobot:
    minutes: 3
    published: {mean: -86.6, spread: 25.1, env: Acrobot-v1}
    protocol: {window: 1712}
    differences:
      - The settings are those in the agent's file. Its length is from the Zoo's hyperparams at the commit that added it.
      - The normalizer is updated between rollouts or groups of updates, and the source's at every step.
    settings:
      env: Acrobot-v1
      total_timesteps: 500000
      learning_rate: [[0, 0.0007], [100%, 0]]
      normalize_obs: true
      num_envs: 16
      normalize_reward: true
  mountain-car:
    minutes: 3
    published: {mean: -130.9, spread: 32.2, env: MountainCar-v0}
    protocol: {window: 1145}
    differences:
      - The settings are those in the agent's file. Its length is from the Zoo's hyperparams at the commit that added it.
      - The normalizer is updated between rollouts or groups of updates, and the source's at every step.
    settings:
      env: MountainCar-v0
      learning_rate: [[0, 0.0007], [100%, 0]]
      normalize_obs: true
      num_envs: 16
      normalize_reward: true
  mountain-car-continuous:
    minutes: 3
    published: {mean: 93.7, spread: 0.2, env: MountainCarContinuous-v0}
    protocol: {window: 2187}
    differences:
      - The normalizer is updated between rollouts or groups of updates, and the source's at every step.
    settings:
      env: MountainCarContinuous-v0
      normalize_obs: true
      num_envs: 16
      normalize_reward: true
  pendulum:
    minutes: 6
    published: {mean: -162.2, spread: 99.4, env: Pendulum-v0}
    protocol: {window: 750}
    settings:
      env: Pendulum-v1
      total_timesteps: 2000000
      gamma: 0.95
      num_envs: 8
  lunar-lander:
    minutes: 4
    published: {mean: 36.3, spread: 135.3, env: LunarLander-v2}
    protocol: {window: 463}
    differences:
      - The settings are those in the agent's file. Its length is from the Zoo's hyperparams at the commit that added it.
    settings:
      env: LunarLander-v3
      total_timesteps: 2000000
      learning_rate: [[0, 0.0007], [100%, 0]]
      gamma: 0.999
      num_envs: 16
      ent_coef: 0.01
  lunar-lander-continuous:
    minutes: 15
    published: {mean: 203.9, spread: 59.3, env: LunarLanderContinuous-v2}
    protocol: {window: 253}
    differences:
      - The normalizer is updated between rollouts or groups of updates, and the source's at every step.
    settings:
      env: LunarLanderContinuous-v3
      total_timesteps: 5000000
      learning_rate: [[0, 0.0007], [100%, 0]]
      gamma: 0.999
      normalize_obs: true
      num_envs: 16
      normalize_reward: true
      normalize_reward_gamma: 0.99
      ent_coef: 0.001
  bipedal-walker:
    minutes: 48
    published: {mean: 255.0, spread: 71.4, env: BipedalWalker-v2}
    protocol: {window: 169}
    differences:
      - The normalizer is updated between rollouts or groups of updates, and the source's at every step.
    settings:
      env: BipedalWalker-v3
      total_timesteps: 5000000
      learning_rate: [[0, 0.0007], [100%, 0]]
      normalize_obs: true
      num_envs: 16
      normalize_reward: true
