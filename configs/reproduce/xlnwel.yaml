format: 1
source: xlnwel/model-free-algorithms, algo/off_policy/readme.md and results/td3-sac.png, with each args.yaml at commit 56b8cbc
seeds: 3
published: {env: BipedalWalker-v2}
differences:
  - BipedalWalker-v3's lidar reports the nearest hit of each ray, and v2's reported the farthest.
settings: {env: BipedalWalker-v3, norm: layer_tf1, initializer: kaiming, optimizer_convention: tf1, max_episode_steps: 1000}
recipes:
  sac: &sac
    minutes: 160
    protocol: {window: 100, train_episodes: 200}
    published: {mean: 305, seeds: 3}
    differences: &off-policy
      - The figure is read from a plot, to about 5.
      - The noisy layers draw plain Gaussian noise, and their scales all start alike. The source's noise is truncated, and its scales start at random. noisy_sigma gives the same variance at the start.
      - The learning rates fall along straight lines, and in the source in steps of 5%.
      - The critics' loss is half the source's, and their gradient is clipped at the same norm.
      - A priority is a power of the error plus epsilon, and importance weights are relative to the replay's rarest item.
      - SAC's temperature starts the same for every state and action, and the actor's gradient does not flow through it. In the source its weights start at random, and the gradient does.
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
    minutes: 90
    protocol: {window: 100, train_episodes: 200}
    published: {mean: 315, seeds: 3}
    differences: *off-policy
    settings: &td3-settings {<<: *replay, algo: td3, batch_size: 128, policy_delay: 1, target_noise: 0, noise_std: 0}
  sac-400: {<<: *sac, minutes: 320, protocol: {window: 100, train_episodes: 400}, published: {mean: 310, seeds: 3}}
  td3-400: {<<: *td3, minutes: 180, protocol: {window: 100, train_episodes: 400}}

  apex-sac:
    source: &apex-source xlnwel/model-free-algorithms, algo/off_policy/apex
    minutes: 700
    seeds: 1
    published: {env: BipedalWalkerHardcore-v2}
    differences: &apex-differences
      - The source publishes no figure and sets no length. The length here is a choice.
      - The source's learner runs as fast as it can. Here it makes one update for each 4 steps.
      - The 50,000 steps before the first update are uniformly random.
      - The noisy layers, the critics' loss and the priorities differ as they do in xlnwel/sac.
      - Where the source's Ape-X settings are silent, those of its single-process agent are taken, with constant rates.
    settings:
      <<: [&apex {
          env: BipedalWalkerHardcore-v3, total_timesteps: 5_000_000, max_episode_steps: none, hidden_sizes: [512, 256, 256],
          reward_scale: 5, priority_alpha: 0.7, learning_starts: 50_000, train_freq: 4, learning_rate: 1e-4,
          critic_learning_rate: 3e-4, priority_beta: [[50_000, 0.4], [250_000, 1]]}, *sac-settings]
      workers: 6
      temperature: 0.2  # reward_scale multiplies it, so it starts at 1, as in the source.
  apex-td3:
    source: *apex-source
    minutes: 1300
    seeds: 1
    published: {env: BipedalWalkerHardcore-v2}
    differences: *apex-differences
    settings: {<<: [*apex, *td3-settings], workers: 8, batch_size: 512, action_repeat: 3}

  distributed-ppo:
    source: xlnwel/model-free-algorithms, algo/on_policy/a2c/args.yaml and results/ppo.png
    minutes: 380
    seeds: 1
    protocol: &training {returns: training, window: 100}
    published: &plot {mean: 287, seeds: 1, curve: [[15_360_000, 250, 0]]}
    differences: &on-policy
      - The source has one plot for its two PPO variants. It passes 250 near iteration 240, and after 500 it stays mostly between 270 and 305. The figure is the middle of that range.
      - An iteration is 1,000 steps of each environment, through the ends of episodes. In the source it is one episode of each.
      - The LSTM reads the observation, and one shared layer follows it. The source has a shared layer before it, and a layer for each head after it. The layer here has the width of those.
      - With workers, the gradients are clipped after they are averaged, and in the source on each worker.
      - The initializer, Adam's epsilon, and taking the time limit for a termination are choices made here.
      - The LSTM's gradient flows through 20 steps, and in the source through the whole episode.
      - The KL stop holds from the start, and in the source from iteration 100.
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
    minutes: 1200
    seeds: 1
    protocol: *training
    published: *plot
    differences: *on-policy
    settings: {<<: *ppo, num_envs: 64, policy_hidden_sizes: [128], value_hidden_sizes: [128], value_learning_rate: 6e-4, value_updates: 6, value_after_policy: true}
