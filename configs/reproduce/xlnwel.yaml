format: 1
source: xlnwel/model-free-algorithms, algo/off_policy/readme.md and results/td3-sac.png, with each args.yaml at commit 56b8cbc
seeds: 3
published: {env: BipedalWalker-v2}
differences:
  - Without --env-python, the environment is v3. Its lidar differs from v2's where a ray meets the ground twice, as among Hardcore's obstacles.
settings: {env: BipedalWalker-v3, norm: layer_tf1, initializer: kaiming, optimizer_convention: tf1, max_episode_steps: 1000}
recipes:
  sac: &sac
    minutes: 150
    protocol: {window: 100, train_episodes: 200}
    published: {mean: 305, seeds: 3}
    differences: &off-policy
      - The figure is read from a plot, to about 5.
      - The source's n-step items run on past the cut at 1,000 steps, into the next episode. Here they stop at the cut, and bootstrap from its last observation.
      - The source's items reach its replay buffer up to 98 steps late, and in float16. Its minibatches are drawn ahead of their updates.
      - The source's first items have a priority of 2, and graphrl's of 1.
      - The source's warm-up plays its last episode out.
      - The learning rates fall along straight lines, and in the source in steps of 5%.
      - The initial weights have the source's variance, and are uniform. Those of its hidden layers are truncated normal.
      - SAC's temperature starts the same for every state and action. In the source its weights start at random.
      - The source's SAC evaluates with its Gaussian's mean, which the environment clips, and graphrl's with the tanh of it.
      - The source does not order its optimizers' reads and writes, so a gradient of SAC's can see weights of the same update.
    settings: &sac-settings
      algo: sac
      temperature_mode: state_action
      temperature_gradient: true
      actor_climbs: first
      <<: &replay
        total_timesteps: 406_000  # An upper bound on the steps of 400 episodes.
        hidden_sizes: [512, 256, 128]
        noisy_layers: 2
        noisy_sigma: 0.4
        noisy_convention: xlnwel
        noisy_evaluation: true
        critic_hidden_sizes: [512, 512, 256]
        critic_action_layers: 2
        critic_loss_scale: 2
        learning_rate: [[10_000, 0.0001], [55_000, 7.94e-05], [105_000, 6.14e-05], [155_000, 4.75e-05], [205_000, 3.68e-05], [305_000, 2.2e-05], [405_000, 1.32e-05]]
        critic_learning_rate: [[10_000, 0.0003], [55_000, 0.000238], [105_000, 0.000184], [155_000, 0.000143], [205_000, 0.00011], [305_000, 6.61e-05], [405_000, 3.96e-05]]
        max_grad_norm: 5
        n_step: 3
        learning_starts: 5000
        prioritized: true
        priority_alpha: 0.4
        priority_beta: [[5000, 0.4], [55_000, 1]]
        priority_epsilon: 1e-4
        priority_normalization: batch
  td3: &td3
    minutes: 70
    protocol: {window: 100, train_episodes: 200}
    published: {mean: 315, seeds: 3}
    differences: *off-policy
    settings: &td3-settings {<<: *replay, algo: td3, batch_size: 128, policy_delay: 1, target_noise: 0, noise_std: 0}
  sac-400: {<<: *sac, minutes: 300, protocol: {window: 100, train_episodes: 400}, published: {mean: 310, seeds: 3}}
  td3-400: {<<: *td3, minutes: 150, protocol: {window: 100, train_episodes: 400}}

  apex-sac:
    source: &apex-source xlnwel/model-free-algorithms, algo/off_policy/apex at commit bdf96f2
    minutes: 700
    seeds: 1
    published: {env: BipedalWalkerHardcore-v2}
    differences: &apex-differences
      - The source publishes no score and sets no length. The length here is a choice.
      - The source's learner runs as fast as it can. Here it makes one update for each 4 steps.
      - The 50,000 steps before the first update are uniformly random.
      - Each of the source's workers has a noisy_sigma of its own, from 0.1 to 0.9, and sends whole episodes.
      - The conventions are those of xlnwel/sac and xlnwel/td3, which follow the earlier commit 56b8cbc.
    settings:
      <<: [&apex {
          env: BipedalWalkerHardcore-v3, total_timesteps: 5_000_000, max_episode_steps: none, hidden_sizes: [512, 256, 256],
          reward_scale: 5, priority_alpha: 0.7, learning_starts: 50_000, train_freq: 4,
          learning_rate: [[650_000, 1e-4], [1_250_000, 5e-5]], priority_beta: [[50_000, 0.4], [250_000, 1]]}, *sac-settings]
      workers: 6
      critic_learning_rate: [[650_000, 3e-4], [1_250_000, 1e-4]]
      temperature: 0.2  # reward_scale multiplies it, so it starts at 1, as in the source.
  apex-td3:
    source: *apex-source
    minutes: 1300
    seeds: 1
    published: {env: BipedalWalkerHardcore-v2}
    differences: *apex-differences
    settings:
      <<: [*apex, *td3-settings]
      workers: 8
      batch_size: 512
      action_repeat: 3
      critic_learning_rate: [[650_000, 3e-4], [1_250_000, 5e-5]]

  distributed-ppo:
    source: xlnwel/model-free-algorithms, algo/on_policy/a2c/args.yaml and results/ppo.png
    minutes: 720
    protocol: &training {returns: training, window: 100}
    published: &plot {mean: 287, seeds: 1, curve: [[15_360_000, 250, 0]]}
    differences: &on-policy
      - The source has one plot for its two PPO variants. It passes 250 near iteration 240, and after 500 it stays mostly between 270 and 305. The figure is the middle of that range.
      - An iteration is 1,000 steps of each environment, through the ends of episodes. In the source it is one episode of each.
      - With workers, the source standardizes the advantages and clips the gradients on each worker. graphrl does so over all of them.
      - The source's standard deviation of the advantages also counts the steps after an episode's end, as zeros.
      - The source's log standard deviations start at random within 0.87 of 0, and its LSTM has Keras's initial weights.
      - The LSTM's gradient flows through 20 steps, and in the source through the whole episode.
      - The KL stop holds from the start, and with the source's workers from iteration 100. The source estimates the KL by the mean log ratio.
    settings:
      <<: &ppo
        algo: ppo
        total_timesteps: 64_000_000
        rollout_steps: 1000
        batch_size: 64_000
        n_epochs: 5
        target_kl: 0.01
        gae_lambda: 0.97
        value_clip: 0.2
        vf_coef: 0.25
        adam_epsilon: 1e-8
        max_grad_norm: 5
        hidden_sizes: [256]
        shared_network: true
        separate_optimizers: true
        lstm_size: 256
        lstm_last: true
        sequence_length: 20
        activation: relu
        log_freq: 64_000
      workers: 8
      num_envs: 8
      policy_hidden_sizes: [256]
      value_hidden_sizes: [256]
      policy_learning_rate: [[0, 3e-4], [30%, 1e-4]]
      value_learning_rate: [[0, 1e-3], [30%, 3e-4]]
  ppo:
    source: xlnwel/model-free-algorithms, algo/on_policy/ppo/args.yaml and results/ppo.png
    minutes: 5000
    seeds: 1
    protocol: *training
    published: *plot
    differences: *on-policy
    settings: {<<: *ppo, total_timesteps: 128_000_000, num_envs: 64, policy_hidden_sizes: [128], value_hidden_sizes: [128], value_learning_rate: 6e-4, value_updates: 6, value_after_policy: true}
