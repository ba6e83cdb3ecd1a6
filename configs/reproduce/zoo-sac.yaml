format: 1
source: RL Baselines3 Zoo, benchmark.md in DLR-RM/rl-baselines3-zoo, with the config.yml of each model in DLR-RM/rl-trained-agents
protocol: {returns: evaluation, point: final}
published: {seeds: 1, spread_over: episodes}
differences:
  - The figure is that of one run, so it says nothing about the spread between seeds.
recipes:
  lunar-lander-continuous:
    minutes: 150
    published: {mean: 260.4, spread: 65.5, env: LunarLanderContinuous-v2}
    protocol: {window: 672}
    differences: [LunarLander-v3 rebuilds its physics world at each reset. No change of rewards is listed.]
    settings:
      algo: sac
      env: LunarLanderContinuous-v3
      total_timesteps: 500_000
      hidden_sizes: [400, 300]
      learning_rate: [[0, 7.3e-4], [100%, 0]]
      tau: 0.01
      update_order: critic_first
      tanh_epsilon: 1e-6
      learning_starts: 10_000
      terminal_on_time_limit: true
