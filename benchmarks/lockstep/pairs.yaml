# Each pair is named LIBRARY-ALGORITHM[-VARIANT].
# entry:   an RL Zoo entry, which both sides get. It departs from the defaults to keep the recordings small, and so that
#          schedules and target updates take effect within the first updates.
# steps:   the environment steps that make 50 updates, or 3 for TRPO.
# control: the one convention that the negative control changes.
sb2-ppo2:
  steps: 640
  entry: &ppo2 {n_timesteps: 640, n_envs: 4, n_steps: 32, nminibatches: 2, noptepochs: 5, learning_rate: lin_3e-3, cliprange: lin_0.2, policy_kwargs: &small {layers: [16, 16]}}
  control: {schedule_before_rollout: false}
sb2-ppo2-normalized:
  steps: 640
  discrete: true
  entry: {<<: *ppo2, normalize: true, policy_kwargs: {net_arch: [16, {pi: [8], vf: [12]}]}}
  control: {clip_range_for_value: false, value_clip: 0.2}
sb2-a2c:
  steps: 1000
  discrete: true
  entry: {n_timesteps: 10_000, n_envs: 4, lr_schedule: linear, policy_kwargs: *small}
  control: {optimizer_convention: pytorch}
sb2-trpo:
  steps: 768
  entry: &trpo {n_timesteps: 10_000, timesteps_per_batch: 256, entcoeff: 0.01, policy_kwargs: *small}
  control: {fisher_stride: 1}
sb2-trpo-shared:
  steps: 768
  discrete: true
  entry: {<<: *trpo, cg_damping: 0.1, policy_kwargs: {net_arch: [16, {pi: [8], vf: [12]}]}}
  control: {separate_optimizers: false}
sb2-dqn:
  steps: 150
  discrete: true
  entry: &dqn {n_timesteps: 1000, learning_starts: 100, target_network_update_freq: 20, policy_kwargs: *small}
  control: {terminal_on_time_limit: false}
sb2-dqn-prioritized:
  steps: 150
  discrete: true
  entry: {<<: *dqn, prioritized_replay: true, policy: LnMlpPolicy, policy_kwargs: {layers: [16]}}
  control: {priority_beta: 1}
sb2-sac:
  steps: 149
  entry: {n_timesteps: 10_000, policy_kwargs: *small}
  control: {batch_entropy: false}
sb2-td3:
  steps: 200
  entry: {n_timesteps: 10_000, gradient_steps: 50, noise_type: normal, noise_std: 0.1, policy_kwargs: *small}
  control: {update_order: together}
sb2-ddpg:
  steps: 200
  entry: {n_timesteps: 10_000, noise_type: normal, noise_std: 0.1, policy_kwargs: *small}
  control: {critic_loss_scale: 1}
sb3-ppo:
  steps: 640
  entry: &ppo {n_timesteps: 1280, n_envs: 4, n_steps: 32, n_epochs: 5, learning_rate: lin_3e-3, clip_range: lin_0.2, ent_coef: 0.01, policy_kwargs: &arch {net_arch: [16, 16]}}
  control: {optimizer_convention: tf1}
sb3-ppo-normalized:
  steps: 640
  discrete: true
  entry: {<<: *ppo, normalize: true}
  control: {terminal_on_time_limit: true}
sb3-ppo-sde:
  steps: 640
  entry: {<<: *ppo, use_sde: true, sde_sample_freq: 4, policy_kwargs: &sde {net_arch: [16, 16], log_std_init: -1}}
  control: {optimizer_convention: tf1}
sb3-a2c:
  steps: 1000
  entry: {n_timesteps: 2000, n_envs: 4, learning_rate: lin_7e-4, policy_kwargs: *arch}
  control: {schedule_before_rollout: true}
sb3-a2c-sde:
  steps: 1000
  entry: {n_timesteps: 2000, n_envs: 4, learning_rate: lin_7e-4, use_sde: true, policy_kwargs: *sde}
  control: {schedule_before_rollout: true}
sb3-trpo:
  steps: 768
  entry: {n_timesteps: 10_000, n_envs: 2, n_steps: 128, policy_kwargs: *arch}
  control: {kl_convention: paper}
sb3-trpo-sde:
  steps: 768
  entry: {n_timesteps: 10_000, n_envs: 2, n_steps: 128, use_sde: true, sde_sample_freq: 4, policy_kwargs: *sde}
  control: {kl_convention: paper}
sb3-dqn:
  steps: 292
  discrete: true
  entry: {n_timesteps: 1000, learning_starts: 92, target_update_interval: 48, policy_kwargs: *arch}
  control: {target_period: 48}
sb3-sac:
  steps: 150
  entry: {n_timesteps: 1000, learning_rate: lin_3e-4, policy_kwargs: *arch}
  control: {actor_climbs: first}
sb3-sac-sde:
  steps: 150
  entry: {n_timesteps: 1000, train_freq: 5, gradient_steps: 5, use_sde: true, policy_kwargs: {net_arch: [16, 16], log_std_init: -1, clip_mean: 0.3}}
  control: {clip_mean: 0}
sb3-td3:
  steps: 150
  entry: &td3 {n_timesteps: 1000, noise_type: normal, noise_std: 0.1, policy_kwargs: *arch}
  control: {update_order: together}
sb3-ddpg:
  steps: 150
  entry: *td3
  control: {terminal_on_time_limit: true}

# For Dopamine, the entry is the lines of a gin file. All these pairs have its CNN, on stacks of four images.
dopamine-dqn:
  steps: 248
  entry:
    - &task |
      Runner.create_environment_fn = @gym_lib.create_gym_environment
      create_gym_environment.environment_name = 'Task'
      Runner.max_steps_per_episode = 9
    - |
      create_agent.agent_name = 'dqn'
      DQNAgent.observation_shape = (21, 18)
      DQNAgent.min_replay_history = 48
      DQNAgent.target_update_period = 24
      DQNAgent.use_staging = False
      WrappedReplayBuffer.replay_capacity = 1000
  control: {rmsprop_centered: false}
dopamine-c51:
  steps: 248
  entry:
    - *task
    - &rainbow |
      RainbowAgent.observation_shape = (21, 18)
      RainbowAgent.min_replay_history = 48
      RainbowAgent.target_update_period = 24
      RainbowAgent.use_staging = False
      RainbowAgent.optimizer = @tf.train.AdamOptimizer()
      tf.train.AdamOptimizer.learning_rate = 0.00001
      tf.train.AdamOptimizer.epsilon = 0.0003125
      WrappedPrioritizedReplayBuffer.replay_capacity = 1000
    - |
      create_agent.agent_name = 'rainbow'
      RainbowAgent.replay_scheme = 'uniform'
      RainbowAgent.update_horizon = 3
  control: {frame_stack_padding: reset}
dopamine-c51-prioritized:
  steps: 248
  entry: [*task, *rainbow, create_agent.agent_name = 'rainbow', WrappedPrioritizedReplayBuffer.batch_size = 6]
  control: {priority_normalization: buffer}
dopamine-iqn:
  steps: 248
  entry:
    - *task
    - *rainbow
    - |
      create_agent.agent_name = 'implicit_quantile'
      ImplicitQuantileAgent.num_tau_samples = 4
      ImplicitQuantileAgent.num_tau_prime_samples = 4
      ImplicitQuantileAgent.num_quantile_samples = 5
      RainbowAgent.update_horizon = 3
  control: {optimizer_convention: pytorch}
dopamine4-dqn:
  steps: 248
  entry:
    - *task
    - &buffer |
      ReplayBuffer.max_capacity = 1000
      ReplayBuffer.batch_size = 32
      create_optimizer.learning_rate = 0.00001
    - |
      create_agent.agent_name = 'jax_dqn'
      JaxDQNAgent.observation_shape = (21, 18)
      JaxDQNAgent.min_replay_history = 48
      JaxDQNAgent.target_update_period = 24
      JaxDQNAgent.seed = 0
  control: {adam_epsilon: 1.5e-4}
dopamine4-quantile:
  steps: 248
  entry:
    - *task
    - *buffer
    - |
      create_agent.agent_name = 'jax_quantile'
      JaxQuantileAgent.observation_shape = (21, 18)
      JaxQuantileAgent.min_replay_history = 48
      JaxQuantileAgent.target_update_period = 24
      JaxQuantileAgent.num_atoms = 8
      JaxQuantileAgent.kappa = 0.5
      JaxQuantileAgent.seed = 0
      PrioritizedSamplingDistribution.max_capacity = 1000
  control: {priority_beta: 0.5}

# For Spinning Up, the entry has the arguments of its function. There are 10 rollouts, with 5 value updates each.
spinup-vpg:
  steps: 640
  entry: &vpg {steps_per_epoch: 64, train_v_iters: 5, ac_kwargs: {hidden_sizes: [16, 16]}}
  control: {terminal_on_time_limit: false}
spinup-vpg-discrete:
  steps: 640
  discrete: true
  entry: *vpg
  control: {gae_lambda: 0.95}

# For xlnwel/model-free-algorithms, the entry has what differs from the recipe. The original ran with the same changes.
xlnwel-sac:
  recipe: xlnwel/sac
  steps: 169
  entry: &noisy
    hidden_sizes: [16, 12, 8]
    critic_hidden_sizes: [16, 16, 12]
    batch_size: 16
    max_episode_steps: 11
    learning_starts: 119
    priority_beta: [[120, 0.4], [170, 1]]
  control: {temperature_gradient: false}
xlnwel-td3:
  recipe: xlnwel/td3
  steps: 169
  entry: *noisy
  control: {noisy_sigma: 0.5}
xlnwel-ppo:
  recipe: xlnwel/ppo
  steps: 440
  entry: &recurrent
    total_timesteps: 440
    num_envs: 4
    rollout_steps: 11
    sequence_length: 11
    batch_size: 44
    terminal_on_time_limit: true
    target_kl: null
    hidden_sizes: [16]
    lstm_size: 8
    policy_hidden_sizes: [12]
    value_hidden_sizes: [12]
  control: {value_after_policy: false}
xlnwel-ppo-distributed:
  recipe: xlnwel/distributed-ppo
  steps: 440
  entry: {<<: *recurrent, workers: 1, worker_backend: in_process}
  control: {separate_optimizers: false}
