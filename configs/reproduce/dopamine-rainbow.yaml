# The settings are what `translate --from dopamine` gives for rainbow.gin.
format: 1
source: Dopamine, baselines/atari/data in google/dopamine at commit 5873f54, with rainbow.gin at its tag v2
seeds: 3
minutes: 12_000
protocol: {returns: training, window_steps: 250_000}
published: {seeds: 5}
differences:
  - The source's curves end after 199 of its 200 iterations, and so does the recipe.
  - The source's iterations end with an episode, so each is a little longer than 250,000 steps.
  - The source's target network starts at random, and is copied at multiples of 8,000 steps. Here it starts as a copy, and the period counts from the first update.
  - The emulator is a later version of ALE.
settings:
  algo: c51
  env_kwargs: {repeat_action_probability: 0.25}
  max_episode_steps: 27000
  frame_stack: 4
  frame_stack_padding: zero
  atari_preprocessing: true
  noop_max: 0
  total_timesteps: 49_750_000
  learning_rate: 6.25e-05
  optimizer: adam
  optimizer_convention: tf1
  adam_betas: [0.9, 0.999]
  adam_epsilon: 0.00015
  max_grad_norm: null
  initializer: dopamine
  gamma: 0.99
  reward_clip: 1
  encoder: dopamine_cnn
  hidden_sizes: [512]
  terminal_on_time_limit: true
  batch_size: 32
  target_period: 2000
  buffer_size: 1000000
  learning_starts: 20000
  train_freq: 4
  n_step: 3
  prioritized: true
  priority_alpha: 0.5
  priority_beta: 0.5
  priority_epsilon: 1.0e-10
  priority_normalization: batch
  double_q: false
  eval_epsilon: 0.001
  epsilon: [[20000, 1], [270000, 0.01]]
  num_atoms: 51
  v_min: -10.0
  v_max: 10.0
recipes:
  pong:
    settings: {env: ALE/Pong-v5}
    published:
      mean: 20.18
      spread: 0.26
      env: PongNoFrameskip-v0
      curve: [
        [250_000, -20.42, 0.05], [500_000, -20.57, 0.14], [750_000, -18.7, 0.76], [1_000_000, -16.46, 1.42],
        [1_250_000, -12.57, 1.99], [1_500_000, -1.57, 6.07], [1_750_000, 6.27, 5.06], [2_000_000, 10.67, 1.61],
        [2_250_000, 13.1, 1.82], [2_500_000, 15.2, 1.49], [3_750_000, 17.59, 0.94], [5_000_000, 18.38, 0.75],
        [6_250_000, 18.89, 0.64], [7_500_000, 18.92, 0.55], [8_750_000, 19.1, 0.59], [10_000_000, 19.25, 0.56],
        [11_250_000, 19.24, 0.57], [12_500_000, 19.26, 0.51], [15_000_000, 19.48, 0.42], [17_500_000, 19.58, 0.43],
        [20_000_000, 19.64, 0.34], [22_500_000, 19.58, 0.46], [25_000_000, 19.74, 0.41], [27_500_000, 19.75, 0.42],
        [30_000_000, 19.85, 0.38], [32_500_000, 19.84, 0.47], [35_000_000, 19.82, 0.35], [37_500_000, 19.79, 0.52],
        [40_000_000, 19.85, 0.46], [42_500_000, 19.89, 0.43], [45_000_000, 19.97, 0.39], [47_500_000, 20.16, 0.27],
        [49_750_000, 20.18, 0.26],
      ]
  breakout:
    settings: {env: ALE/Breakout-v5}
    published:
      mean: 120.1
      spread: 19.1
      env: BreakoutNoFrameskip-v0
      curve: [
        [250_000, 1.8, 0], [500_000, 4.5, 0.3], [750_000, 11.8, 0.7], [1_000_000, 15.6, 0.3], [1_250_000, 19.8, 0.6],
        [1_500_000, 24.1, 0.8], [1_750_000, 27.4, 1.7], [2_000_000, 32.4, 1.4], [2_250_000, 37.6, 0.8],
        [2_500_000, 41.9, 2.3], [3_750_000, 62.2, 2.9], [5_000_000, 67.4, 3.9], [6_250_000, 58.2, 1.2],
        [7_500_000, 52.6, 2.6], [8_750_000, 50.1, 0.9], [10_000_000, 47.7, 1.4], [11_250_000, 49, 2.1],
        [12_500_000, 47.7, 1.4], [15_000_000, 48.2, 1.1], [17_500_000, 50, 2], [20_000_000, 50.5, 2],
        [22_500_000, 53.8, 2.4], [25_000_000, 57.6, 3.7], [27_500_000, 59.7, 3.5], [30_000_000, 63.2, 4.7],
        [32_500_000, 68.1, 3.3], [35_000_000, 73.4, 7.1], [37_500_000, 74.8, 5.7], [40_000_000, 83.1, 2.8],
        [42_500_000, 88.7, 5.3], [45_000_000, 111.5, 8.9], [47_500_000, 99.9, 7.2], [49_750_000, 120.1, 19.1],
      ]
  seaquest:
    settings: {env: ALE/Seaquest-v5}
    published:
      mean: 9903.4
      spread: 7810.1
      env: SeaquestNoFrameskip-v0
      curve: [
        [250_000, 133.7, 4.3], [500_000, 181.2, 14.3], [750_000, 313.2, 27.9], [1_000_000, 378.4, 19.8],
        [1_250_000, 491.4, 27.4], [1_500_000, 817.3, 91.4], [1_750_000, 1282.1, 69.2], [2_000_000, 1496.5, 56.2],
        [2_250_000, 1612.9, 33], [2_500_000, 1641.1, 24.1], [3_750_000, 1983.3, 268], [5_000_000, 2236.8, 302.4],
        [6_250_000, 2404.8, 383.9], [7_500_000, 2592.3, 548.1], [8_750_000, 2908.8, 821.8], [10_000_000, 3131.8, 962.4],
        [11_250_000, 3493.1, 1253.2], [12_500_000, 3833.9, 1325.6], [15_000_000, 4257.7, 1363.3],
        [17_500_000, 4419.4, 1372.1], [20_000_000, 5036.7, 1376.6], [22_500_000, 5604.3, 1491.9],
        [25_000_000, 6403.3, 1799.7], [27_500_000, 7199.5, 3316.4], [30_000_000, 7563.1, 3690.3],
        [32_500_000, 8392.9, 4821], [35_000_000, 9274.2, 6436.7], [37_500_000, 8919.1, 5664.7],
        [40_000_000, 9363.9, 6423], [42_500_000, 9932.2, 7681.2], [45_000_000, 9395.6, 6778.4],
        [47_500_000, 9609.4, 6804.5], [49_750_000, 9903.4, 7810.1],
      ]
