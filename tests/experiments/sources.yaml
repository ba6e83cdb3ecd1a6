# The hyperparameters of each recipe's source, under the source's own names. A recipe's `source` says where they are.

# The Zoos' entries. For Stable-Baselines 2, the values that the scored agent's file holds override the listed ones.
zoos:
  tf1-a2c/cartpole: {n_envs: 8, n_timesteps: 500000.0, policy: MlpPolicy, ent_coef: 0.0, gamma: 0.99, n_steps: 5, vf_coef: 0.25, max_grad_norm: 0.5, learning_rate: 0.0007, lr_schedule: linear}
  tf1-a2c/acrobot: {normalize: true, n_envs: 16, n_timesteps: 500000.0, policy: MlpPolicy, ent_coef: 0.0, gamma: 0.99, n_steps: 5, vf_coef: 0.25, max_grad_norm: 0.5, learning_rate: 0.0007, lr_schedule: linear}
  tf1-a2c/mountain-car: {normalize: true, n_envs: 16, n_timesteps: 1000000.0, policy: MlpPolicy, ent_coef: 0.0, gamma: 0.99, n_steps: 5, vf_coef: 0.25, max_grad_norm: 0.5, learning_rate: 0.0007, lr_schedule: linear}
  tf1-a2c/mountain-car-continuous: {ent_coef: 0.0, n_envs: 16, n_timesteps: 1000000.0, normalize: true, policy: MlpPolicy, gamma: 0.99, n_steps: 5, vf_coef: 0.25, max_grad_norm: 0.5, learning_rate: 0.0007, lr_schedule: constant}
  tf1-a2c/pendulum: {ent_coef: 0.0, gamma: 0.95, n_envs: 8, n_timesteps: 2000000.0, policy: MlpPolicy, n_steps: 5, vf_coef: 0.25, max_grad_norm: 0.5, learning_rate: 0.0007, lr_schedule: constant}
  tf1-a2c/lunar-lander: {n_envs: 16, n_timesteps: 2000000.0, policy: MlpPolicy, gamma: 0.999, n_steps: 5, vf_coef: 0.25, ent_coef: 0.01, max_grad_norm: 0.5, learning_rate: 0.0007, lr_schedule: linear}
  tf1-a2c/lunar-lander-continuous: {ent_coef: 0.001, gamma: 0.999, lr_schedule: linear, n_envs: 16, n_timesteps: 5000000.0, normalize: true, policy: MlpPolicy, n_steps: 5, vf_coef: 0.25, max_grad_norm: 0.5, learning_rate: 0.0007}
  tf1-a2c/bipedal-walker: {ent_coef: 0.0, lr_schedule: linear, n_envs: 16, n_timesteps: 5000000.0, normalize: true, policy: MlpPolicy, gamma: 0.99, n_steps: 5, vf_coef: 0.25, max_grad_norm: 0.5, learning_rate: 0.0007}
  tf1-ddpg/mountain-car-continuous: {n_timesteps: 400000, policy: MlpPolicy, noise_type: ornstein-uhlenbeck, noise_std: 0.5, gamma: 0.99, n_envs: 1, tau: 0.001, memory_limit: 128, batch_size: 128, actor_lr: 0.0001, critic_lr: 0.001, nb_train_steps: 50, nb_rollout_steps: 100, normalize_observations: false, normalize_returns: false}  # The file's limit is 100.
  tf1-ddpg/pendulum: {n_timesteps: 200000.0, policy: MlpPolicy, noise_type: ornstein-uhlenbeck, noise_std: 0.1, memory_limit: 50000, gamma: 0.99, n_envs: 1, tau: 0.001, batch_size: 128, actor_lr: 0.0001, critic_lr: 0.001, nb_train_steps: 50, nb_rollout_steps: 100, normalize_observations: false, normalize_returns: false}
  tf1-ddpg/lunar-lander-continuous: {n_timesteps: 600000.0, policy: MlpPolicy, noise_type: ornstein-uhlenbeck, noise_std: 0.1, memory_limit: 50000, gamma: 0.99, n_envs: 1, tau: 0.001, batch_size: 128, actor_lr: 0.0001, critic_lr: 0.001, nb_train_steps: 50, nb_rollout_steps: 100, normalize_observations: false, normalize_returns: false}
  tf1-dqn/cartpole: {n_timesteps: 100000.0, policy: CustomDQNPolicy, learning_rate: 0.001, buffer_size: 50000, exploration_fraction: 0.1, exploration_final_eps: 0.02, prioritized_replay: true, gamma: 0.99, n_envs: 1, batch_size: 32, train_freq: 1, learning_starts: 1000, target_network_update_freq: 500}
  tf1-dqn/acrobot: {n_timesteps: 100000.0, policy: CustomDQNPolicy, learning_rate: 0.001, buffer_size: 50000, exploration_fraction: 0.1, exploration_final_eps: 0.02, prioritized_replay: true, gamma: 0.99, n_envs: 1, batch_size: 32, train_freq: 1, learning_starts: 1000, target_network_update_freq: 500}
  tf1-dqn/lunar-lander: {n_timesteps: 200000.0, policy: CustomDQNPolicy, learning_rate: 0.001, buffer_size: 100000, exploration_fraction: 0.1, exploration_final_eps: 0.05, prioritized_replay: true, gamma: 0.99, n_envs: 1, batch_size: 32, train_freq: 1, learning_starts: 1000, target_network_update_freq: 500}
  tf1-ppo2/cartpole: {n_envs: 8, n_timesteps: 1000000.0, policy: MlpPolicy, n_steps: 2048, nminibatches: 32, lam: 0.95, gamma: 0.99, noptepochs: 10, ent_coef: 0.0, learning_rate: 0.0003, cliprange: 0.2, vf_coef: 0.5, max_grad_norm: 0.5}
  tf1-ppo2/acrobot: {normalize: true, n_envs: 16, n_timesteps: 1000000.0, policy: MlpPolicy, n_steps: 256, nminibatches: 8, lam: 0.94, gamma: 0.99, noptepochs: 4, ent_coef: 0.0, vf_coef: 0.5, max_grad_norm: 0.5}
  tf1-ppo2/mountain-car: {normalize: true, n_envs: 16, n_timesteps: 1000000.0, policy: MlpPolicy, n_steps: 256, nminibatches: 8, lam: 0.94, gamma: 0.99, noptepochs: 4, ent_coef: 0.0, vf_coef: 0.5, max_grad_norm: 0.5}
  tf1-ppo2/mountain-car-continuous: {normalize: true, n_envs: 16, n_timesteps: 1000000.0, policy: MlpPolicy, n_steps: 256, nminibatches: 8, lam: 0.94, gamma: 0.99, noptepochs: 4, ent_coef: 0.0, vf_coef: 0.5, max_grad_norm: 0.5}
  tf1-ppo2/pendulum: {n_envs: 8, n_timesteps: 2000000.0, policy: MlpPolicy, n_steps: 2048, nminibatches: 32, lam: 0.95, gamma: 0.99, noptepochs: 10, ent_coef: 0.0, learning_rate: 0.0003, cliprange: 0.2, vf_coef: 0.5, max_grad_norm: 0.5}
  tf1-ppo2/lunar-lander: {n_envs: 16, n_timesteps: 1000000.0, policy: MlpPolicy, n_steps: 1024, nminibatches: 32, lam: 0.98, gamma: 0.999, noptepochs: 4, ent_coef: 0.01, vf_coef: 0.5, max_grad_norm: 0.5}
  tf1-ppo2/lunar-lander-continuous: {n_envs: 16, n_timesteps: 1000000.0, policy: MlpPolicy, n_steps: 1024, nminibatches: 32, lam: 0.98, gamma: 0.999, noptepochs: 4, ent_coef: 0.01, vf_coef: 0.5, max_grad_norm: 0.5}
  tf1-ppo2/bipedal-walker: {normalize: true, n_envs: 16, n_timesteps: 5000000.0, policy: MlpPolicy, n_steps: 2048, nminibatches: 32, lam: 0.95, gamma: 0.99, noptepochs: 10, ent_coef: 0.001, learning_rate: 0.00025, cliprange: 0.2, vf_coef: 0.5, max_grad_norm: 0.5}
  tf1-sac/pendulum: {batch_size: 64, buffer_size: 50000, ent_coef: 0.2, learning_rate: 0.003, learning_starts: 1000, n_timesteps: 60000.0, policy: MlpPolicy, gamma: 0.99, n_envs: 1, tau: 0.005, train_freq: 1}
  tf1-sac/lunar-lander-continuous: {batch_size: 256, learning_starts: 1000, n_timesteps: 500000.0, policy: MlpPolicy, gamma: 0.99, n_envs: 1, tau: 0.005, buffer_size: 50000, train_freq: 1}
  tf1-sac/bipedal-walker: {batch_size: 64, buffer_size: 1000000, ent_coef: 0.005, gradient_steps: 1, learning_rate: lin_3e-4, learning_starts: 1000, n_timesteps: 1000000.0, policy: CustomSACPolicy, train_freq: 1, gamma: 0.99, n_envs: 1, tau: 0.005}
  tf1-td3/mountain-car-continuous: {n_timesteps: 300000, noise_std: 0.5, noise_type: ornstein-uhlenbeck, policy: MlpPolicy, gamma: 0.99, n_envs: 1, tau: 0.005, batch_size: 128, buffer_size: 50000, train_freq: 100, learning_starts: 100, policy_delay: 2}
  tf1-td3/pendulum: {learning_starts: 1000, n_timesteps: 100000, noise_std: 0.1, noise_type: normal, policy: MlpPolicy, gamma: 0.99, n_envs: 1, tau: 0.005, batch_size: 128, buffer_size: 50000, train_freq: 100, policy_delay: 2}
  tf1-td3/lunar-lander-continuous: {batch_size: 256, learning_starts: 1000, n_timesteps: 300000.0, noise_std: 0.1, noise_type: ornstein-uhlenbeck, policy: MlpPolicy, gamma: 0.99, n_envs: 1, tau: 0.005, buffer_size: 50000, train_freq: 100, policy_delay: 2}
  tf1-td3/bipedal-walker: {batch_size: 100, buffer_size: 1000000, gamma: 0.99, gradient_steps: 1000, learning_rate: 0.001, learning_starts: 10000, n_timesteps: 2000000.0, noise_std: 0.1, noise_type: normal, policy: MlpPolicy, policy_kwargs: 'dict(layers=[400, 300])', train_freq: 1000}
  tf1-trpo/cartpole: {cg_damping: 0.001, cg_iters: 10, entcoeff: 0.0, gamma: 0.99, lam: 1, max_kl: 0.001, n_timesteps: 1000000.0, policy: MlpPolicy, timesteps_per_batch: 512, vf_iters: 3, vf_stepsize: 0.0001, n_envs: 1}
  tf1-trpo/mountain-car: {n_timesteps: 1000000.0, policy: MlpPolicy, gamma: 0.99, lam: 0.98, n_envs: 1, timesteps_per_batch: 1024, max_kl: 0.01, cg_iters: 10, cg_damping: 0.01, entcoeff: 0.0, vf_stepsize: 0.0003, vf_iters: 3}
  tf1-trpo/mountain-car-continuous: {cg_damping: 0.0002248426748450976, cg_iters: 20, entcoeff: 0.0, gamma: 0.9999, lam: 0.95, max_kl: 1.7720648340874005e-06, n_timesteps: 120000.0, policy: MlpPolicy, timesteps_per_batch: 32, vf_iters: 10, vf_stepsize: 0.046279138170644156, n_envs: 1}
  tf1-trpo/pendulum: {cg_damping: 2.35e-05, entcoeff: 0.01118, gamma: 0.98, lam: 0.9, max_kl: 0.000193, n_timesteps: 500000.0, policy: MlpPolicy, timesteps_per_batch: 1024, vf_iters: 10, vf_stepsize: 0.00428, n_envs: 1, cg_iters: 10}
  tf1-trpo/lunar-lander: {cg_damping: 0.1, cg_iters: 10, entcoeff: 0.0, gamma: 0.99, lam: 0.98, max_kl: 0.01, n_timesteps: 2000000.0, policy: MlpPolicy, timesteps_per_batch: 1024, vf_iters: 5, vf_stepsize: 0.001, n_envs: 1}
  tf1-trpo/lunar-lander-continuous: {cg_damping: 0.1, cg_iters: 10, entcoeff: 0.0, gamma: 0.99, lam: 0.98, max_kl: 0.01, n_timesteps: 1000000.0, policy: MlpPolicy, timesteps_per_batch: 1024, vf_iters: 5, vf_stepsize: 0.001, n_envs: 1}
  tf1-trpo/bipedal-walker: {cg_damping: 0.1, cg_iters: 15, entcoeff: 0.001, env_wrapper: utils.wrappers.TimeFeatureWrapper, gamma: 0.99, lam: 0.95, max_kl: 0.01, n_timesteps: 5000000.0, policy: MlpPolicy, timesteps_per_batch: 2048, vf_iters: 5, vf_stepsize: 0.001, n_envs: 1}
  zoo-ddpg/pendulum: {buffer_size: 200000, gamma: 0.98, gradient_steps: -1, learning_rate: 0.001, learning_starts: 10000, n_timesteps: 20000, noise_std: 0.1, noise_type: normal, policy: MlpPolicy, policy_kwargs: 'dict(net_arch=[400, 300])', train_freq: [1, episode], batch_size: 100}  # The batch size is version 1.0's default.
  zoo-ddpg/lunar-lander-continuous: {buffer_size: 200000, gamma: 0.98, gradient_steps: -1, learning_rate: 0.001, learning_starts: 10000, n_timesteps: 300000.0, noise_std: 0.1, noise_type: normal, policy: MlpPolicy, policy_kwargs: 'dict(net_arch=[400, 300])', train_freq: [1, episode], batch_size: 100}  # The batch size is version 1.0's default.
  zoo-ddpg/bipedal-walker: {buffer_size: 200000, gamma: 0.98, gradient_steps: -1, learning_rate: 0.001, learning_starts: 10000, n_timesteps: 1000000.0, noise_std: 0.1, noise_type: normal, policy: MlpPolicy, policy_kwargs: 'dict(net_arch=[400, 300])', train_freq: [1, episode], batch_size: 100}  # The batch size is version 1.0's default.
  zoo-dqn/cartpole: {batch_size: 64, buffer_size: 100000, exploration_final_eps: 0.04, exploration_fraction: 0.16, gamma: 0.99, gradient_steps: 128, learning_rate: 0.0023, learning_starts: 1000, n_timesteps: 50000.0, policy: MlpPolicy, policy_kwargs: 'dict(net_arch=[256, 256])', target_update_interval: 10, train_freq: 256}
  zoo-dqn/acrobot: {batch_size: 128, buffer_size: 50000, exploration_final_eps: 0.1, exploration_fraction: 0.12, gamma: 0.99, gradient_steps: -1, learning_rate: 0.00063, learning_starts: 0, n_timesteps: 100000.0, policy: MlpPolicy, policy_kwargs: 'dict(net_arch=[256, 256])', target_update_interval: 250, train_freq: 4}
  zoo-dqn/lunar-lander: {batch_size: 128, buffer_size: 50000, exploration_final_eps: 0.1, exploration_fraction: 0.12, gamma: 0.99, gradient_steps: -1, learning_rate: 0.00063, learning_starts: 0, n_timesteps: 100000.0, policy: MlpPolicy, policy_kwargs: 'dict(net_arch=[256, 256])', target_update_interval: 250, train_freq: 4}
  zoo-dqn/mountain-car: {batch_size: 128, buffer_size: 10000, exploration_final_eps: 0.07, exploration_fraction: 0.2, gamma: 0.98, gradient_steps: 8, learning_rate: 0.004, learning_starts: 1000, n_timesteps: 120000.0, policy: MlpPolicy, policy_kwargs: 'dict(net_arch=[256, 256])', target_update_interval: 600, train_freq: 16}
  zoo-ppo/cartpole: {batch_size: 256, clip_range: lin_0.2, ent_coef: 0.0, gae_lambda: 0.8, gamma: 0.98, learning_rate: lin_0.001, n_envs: 8, n_epochs: 20, n_steps: 32, n_timesteps: 100000.0, policy: MlpPolicy}
  zoo-ppo/acrobot: {ent_coef: 0.0, gae_lambda: 0.94, gamma: 0.99, n_envs: 16, n_epochs: 4, n_steps: 256, n_timesteps: 1000000.0, normalize: true, policy: MlpPolicy}
  zoo-ppo/lunar-lander: {batch_size: 64, ent_coef: 0.01, gae_lambda: 0.98, gamma: 0.999, n_envs: 16, n_epochs: 4, n_steps: 1024, n_timesteps: 1000000.0, policy: MlpPolicy}
  zoo-ppo/bipedal-walker: {normalize: true, n_envs: 32, n_timesteps: 5000000.0, policy: MlpPolicy, n_steps: 2048, batch_size: 64, gae_lambda: 0.95, gamma: 0.999, n_epochs: 10, ent_coef: 0.0, learning_rate: 0.0003, clip_range: 0.18}
  zoo-sac/lunar-lander-continuous: {batch_size: 256, buffer_size: 1000000, ent_coef: auto, gamma: 0.99, gradient_steps: 1, learning_rate: lin_7.3e-4, learning_starts: 10000, n_timesteps: 500000.0, policy: MlpPolicy, policy_kwargs: 'dict(net_arch=[400, 300])', tau: 0.01, train_freq: 1}
  zoo-td3/pendulum: {buffer_size: 200000, gamma: 0.98, gradient_steps: -1, learning_rate: 0.001, learning_starts: 10000, n_timesteps: 20000, noise_std: 0.1, noise_type: normal, policy: MlpPolicy, policy_kwargs: 'dict(net_arch=[400, 300])', train_freq: [1, episode], batch_size: 100}  # The batch size is version 1.0's default.
  zoo-td3/lunar-lander-continuous: {buffer_size: 200000, gamma: 0.98, gradient_steps: -1, learning_rate: 0.001, learning_starts: 10000, n_timesteps: 300000.0, noise_std: 0.1, noise_type: normal, policy: MlpPolicy, policy_kwargs: 'dict(net_arch=[400, 300])', train_freq: [1, episode], batch_size: 100}  # The batch size is version 1.0's default.
  zoo-td3/bipedal-walker: {buffer_size: 200000, gamma: 0.98, gradient_steps: -1, learning_rate: 0.001, learning_starts: 10000, n_timesteps: 1000000.0, noise_std: 0.1, noise_type: normal, policy: MlpPolicy, policy_kwargs: 'dict(net_arch=[400, 300])', train_freq: [1, episode], batch_size: 100}  # The batch size is version 1.0's default.

# The bindings of Dopamine's gin files, by scope.
dopamine:
  dopamine-dqn:
    DQNAgent: {gamma: 0.99, update_horizon: 1, min_replay_history: 20000, update_period: 4, target_update_period: 8000, epsilon_train: 0.01, epsilon_eval: 0.001, epsilon_decay_period: 250000, optimizer: "@tf.train.RMSPropOptimizer()"}
    tf.train.RMSPropOptimizer: {learning_rate: 0.00025, decay: 0.95, momentum: 0.0, epsilon: 0.00001, centered: True}
    atari_lib.create_atari_environment: {sticky_actions: True}
    create_agent: {agent_name: "'dqn'"}
    Runner: {num_iterations: 200, training_steps: 250000, evaluation_steps: 125000, max_steps_per_episode: 27000}
    WrappedReplayBuffer: {replay_capacity: 1000000, batch_size: 32}
  dopamine-c51:
    RainbowAgent: {num_atoms: 51, vmax: 10.0, gamma: 0.99, update_horizon: 1, min_replay_history: 20000, update_period: 4, target_update_period: 8000, epsilon_train: 0.01, epsilon_eval: 0.001, epsilon_decay_period: 250000, replay_scheme: "'uniform'", optimizer: "@tf.train.AdamOptimizer()"}
    tf.train.AdamOptimizer: {learning_rate: 0.00025, epsilon: 0.0003125}
    atari_lib.create_atari_environment: {sticky_actions: True}
    create_agent: {agent_name: "'rainbow'"}
    Runner: {num_iterations: 200, training_steps: 250000, evaluation_steps: 125000, max_steps_per_episode: 27000}
    WrappedPrioritizedReplayBuffer: {replay_capacity: 1000000, batch_size: 32}
  dopamine-rainbow:
    RainbowAgent: {num_atoms: 51, vmax: 10.0, gamma: 0.99, update_horizon: 3, min_replay_history: 20000, update_period: 4, target_update_period: 8000, epsilon_train: 0.01, epsilon_eval: 0.001, epsilon_decay_period: 250000, replay_scheme: "'prioritized'", optimizer: "@tf.train.AdamOptimizer()"}
    tf.train.AdamOptimizer: {learning_rate: 0.0000625, epsilon: 0.00015}
    atari_lib.create_atari_environment: {sticky_actions: True}
    create_agent: {agent_name: "'rainbow'"}
    Runner: {num_iterations: 200, training_steps: 250000, evaluation_steps: 125000, max_steps_per_episode: 27000}
    WrappedPrioritizedReplayBuffer: {replay_capacity: 1000000, batch_size: 32}
  dopamine-iqn:
    ImplicitQuantileAgent: {kappa: 1.0, num_tau_samples: 64, num_tau_prime_samples: 64, num_quantile_samples: 32}
    RainbowAgent: {gamma: 0.99, update_horizon: 3, min_replay_history: 20000, update_period: 4, target_update_period: 8000, epsilon_train: 0.01, epsilon_eval: 0.001, epsilon_decay_period: 250000, replay_scheme: "'uniform'", optimizer: "@tf.train.AdamOptimizer()"}
    tf.train.AdamOptimizer: {learning_rate: 0.00005, epsilon: 0.0003125}
    atari_lib.create_atari_environment: {sticky_actions: True}
    create_agent: {agent_name: "'implicit_quantile'"}
    Runner: {num_iterations: 200, training_steps: 250000, evaluation_steps: 125000, max_steps_per_episode: 27000}
    WrappedPrioritizedReplayBuffer: {replay_capacity: 1000000, batch_size: 32}

# The defaults of CleanRL's scripts, with the widths of their networks.
cleanrl:
  dqn: {total_timesteps: 500000, learning_rate: 0.00025, num_envs: 1, buffer_size: 10000, gamma: 0.99, tau: 1.0, target_network_frequency: 500, batch_size: 128, start_e: 1, end_e: 0.05, exploration_fraction: 0.5, learning_starts: 10000, train_frequency: 10, widths: [120, 84]}
  ppo: {total_timesteps: 500000, learning_rate: 0.00025, num_envs: 4, num_steps: 128, anneal_lr: true, gamma: 0.99, gae_lambda: 0.95, num_minibatches: 4, update_epochs: 4, norm_adv: true, clip_coef: 0.2, clip_vloss: true, ent_coef: 0.01, vf_coef: 0.5, max_grad_norm: 0.5, target_kl: null, widths: [64, 64]}
  ppo_continuous_action: {total_timesteps: 1000000, learning_rate: 0.0003, num_envs: 1, num_steps: 2048, anneal_lr: true, gamma: 0.99, gae_lambda: 0.95, num_minibatches: 32, update_epochs: 10, norm_adv: true, clip_coef: 0.2, clip_vloss: true, ent_coef: 0.0, vf_coef: 0.5, max_grad_norm: 0.5, target_kl: null, widths: [64, 64]}
  sac: {total_timesteps: 1000000, num_envs: 1, buffer_size: 1000000, gamma: 0.99, tau: 0.005, batch_size: 256, learning_starts: 5000.0, policy_lr: 0.0003, q_lr: 0.001, policy_frequency: 2, target_network_frequency: 1, autotune: true, widths: [256, 256]}
  td3: {total_timesteps: 1000000, learning_rate: 0.0003, num_envs: 1, buffer_size: 1000000, gamma: 0.99, tau: 0.005, batch_size: 256, policy_noise: 0.2, exploration_noise: 0.1, learning_starts: 25000.0, policy_frequency: 2, noise_clip: 0.5, widths: [256, 256]}
  ddpg: {total_timesteps: 1000000, learning_rate: 0.0003, buffer_size: 1000000, gamma: 0.99, tau: 0.005, batch_size: 256, exploration_noise: 0.1, learning_starts: 25000.0, policy_frequency: 2, widths: [256, 256]}

# The defaults of Baselines' ppo2. `lr` falls linearly to 0, and on Atari `cliprange` does too.
baselines:
  baselines-ppo2: {num_timesteps: 1000000, num_env: 1, nsteps: 2048, nminibatches: 32, lam: 0.95, gamma: 0.99, noptepochs: 10, ent_coef: 0.0, lr: 0.0003, cliprange: 0.2, vf_coef: 0.5, max_grad_norm: 0.5}
  baselines-atari: {num_timesteps: 10000000, num_env: 8, nsteps: 128, nminibatches: 4, lam: 0.95, gamma: 0.99, noptepochs: 4, ent_coef: 0.01, lr: 0.00025, cliprange: 0.1, vf_coef: 0.5, max_grad_norm: 0.5}

td3-paper:
  main: {eval_freq: 5000, max_timesteps: 1000000, expl_noise: 0.1, batch_size: 100, discount: 0.99, tau: 0.005, policy_noise: 0.2, noise_clip: 0.5, policy_freq: 2, lr: 0.001, widths: [400, 300]}
  start_timesteps: {HalfCheetah-v1: 10000, Hopper-v1: 1000, Walker2d-v1: 1000, Ant-v1: 10000, InvertedPendulum-v1: 1000, InvertedDoublePendulum-v1: 1000, Reacher-v1: 1000}

# The values of each args.yaml. Ape-X's learning rates are in its agents' code, as [update, rate].
xlnwel:
  sac: {max_episode_steps: 1000, polyak: 0.995, gamma: 0.99, batch_size: 256, n_steps: 3, units: [512, 256, 128], n_noisy: 2, noisy_sigma: 0.4, critic_units: [512, 512, 256], reward_scale: 1.0, alpha: 0.4, beta0: 0.4, epsilon: 0.0001, beta_steps: 50000, min_size: 5000, capacity: 1000000, actor_lr: 0.0001, critic_lr: 0.0003, decay_rate: 0.95, decay_steps: 10000}
  td3: {max_episode_steps: 1000, polyak: 0.995, gamma: 0.99, batch_size: 128, n_steps: 3, units: [512, 256, 128], n_noisy: 2, noisy_sigma: 0.4, critic_units: [512, 512, 256], reward_scale: 1.0, alpha: 0.4, beta0: 0.4, epsilon: 0.0001, beta_steps: 50000, min_size: 5000, capacity: 1000000, actor_lr: 0.0001, critic_lr: 0.0003, decay_rate: 0.95, decay_steps: 10000}
  apex-sac: {max_episode_steps: 2000, polyak: 0.995, gamma: 0.99, batch_size: 256, n_steps: 3, n_workers: 6, max_action_repetitions: 1, units: [512, 256, 256], n_noisy: 2, noisy_sigma: 0.4, critic_units: [512, 512, 256], reward_scale: 5.0, alpha: 0.7, beta0: 0.4, epsilon: 0.0001, beta_steps: 50000, min_size: 50000, capacity: 1000000, actor_lr: [[150000, 0.0001], [300000, 5.0e-05]], critic_lr: [[150000, 0.0003], [300000, 0.0001]]}
  apex-td3: {max_episode_steps: 2000, polyak: 0.995, gamma: 0.99, batch_size: 512, n_steps: 3, n_workers: 8, max_action_repetitions: 3, units: [512, 256, 256], n_noisy: 2, noisy_sigma: 0.4, critic_units: [512, 512, 256], reward_scale: 5.0, alpha: 0.7, beta0: 0.4, epsilon: 0.0001, beta_steps: 50000, min_size: 50000, capacity: 1000000, actor_lr: [[150000, 0.0001], [300000, 5.0e-05]], critic_lr: [[150000, 0.0003], [300000, 5.0e-05]]}
  distributed-ppo: {n_envs: 8, n_workers: 8, seq_len: 1000, n_minibatches: 1, n_epochs: 1000, max_kl: 0.01, common_dense_units: [256], common_lstm_units: [256], actor_units: [256], critic_units: [256], policy_decay_steps: 300}
  ppo: {n_envs: 64, seq_len: 1000, n_minibatches: 1, n_epochs: 2000, max_kl: 0.01, common_dense_units: [256], common_lstm_units: [256], actor_units: [128], critic_units: [128]}
