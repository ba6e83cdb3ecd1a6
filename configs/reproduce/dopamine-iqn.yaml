# The settings are what `translate --from dopamine` gives for implicit_quantile.gin.
format: 1
source: Dopamine, baselines/atari/data in google/dopamine at commit 5873f54, with implicit_quantile.gin at its tag v2
seeds: 3
minutes: 125_000
protocol: {returns: training, window_steps: 250_000}
published: {seeds: 5}
differences:
  - The source's curves end after 199 of its 200 iterations, and so does the recipe.
  - The source's iterations end with an episode, so each is a little longer than 250,000 steps.
  - The source's target network starts at random, and is copied at multiples of 8,000 steps. Here it starts as a copy, and the period counts from the first update.
  - The emulator is a later version of ALE.
  - Q is the mean over evenly spaced fractions, and the source samples them.
settings:
  algo: iqn
  env_kwargs: {repeat_action_probability: 0.25}
  max_episode_steps: 27000
  frame_stack: 4
  frame_stack_padding: zero
  atari_preprocessing: true
  noop_max: 0
  total_timesteps: 49_750_000
  learning_rate: 5.0e-05
  optimizer: adam
  optimizer_convention: tf1
  adam_betas: [0.9, 0.999]
  adam_epsilon: 0.0003125
  max_grad_norm: null
  initializer: dopamine
  gamma: 0.99
  reward_clip: 1
  encoder: dopamine_cnn
  hidden_sizes: []
  terminal_on_time_limit: true
  batch_size: 32
  target_period: 2000
  buffer_size: 1000000
  learning_starts: 20000
  train_freq: 4
  n_step: 3
  double_q: false
  advantage_hidden_sizes: [512]
  huber_delta: 1.0
  eval_epsilon: 0.001
  epsilon: [[20000, 1], [270000, 0.01]]
  num_quantiles: 32
  tau_samples: 64
  cosine_features: 64
recipes:
  pong:
    settings: {env: ALE/Pong-v5}
    published:
      mean: 20.13
      spread: 0.22
      env: PongNoFrameskip-v0
      curve: [
        [250_000, -19.42, 0.19], [500_000, -13.84, 0.99], [750_000, -8.93, 1.32], [1_000_000, -1.76, 2.42],
        [1_250_000, 4.28, 1.86], [1_500_000, 8.18, 1.11], [1_750_000, 11.61, 1.12], [2_000_000, 12.8, 1.49],
        [2_250_000, 14.2, 1.55], [2_500_000, 15.22, 1.3], [3_750_000, 17.34, 1.11], [5_000_000, 18.37, 0.87],
        [6_250_000, 18.93, 0.52], [7_500_000, 19.28, 0.46], [8_750_000, 19.54, 0.34], [10_000_000, 19.58, 0.3],
        [11_250_000, 19.69, 0.35], [12_500_000, 19.83, 0.33], [15_000_000, 19.93, 0.2], [17_500_000, 20.01, 0.16],
        [20_000_000, 20.1, 0.16], [22_500_000, 20.01, 0.15], [25_000_000, 20.06, 0.1], [27_500_000, 20.09, 0.13],
        [30_000_000, 20.14, 0.15], [32_500_000, 20.13, 0.14], [35_000_000, 20.23, 0.06], [37_500_000, 20.13, 0.14],
        [40_000_000, 20.14, 0.17], [42_500_000, 20.22, 0.11], [45_000_000, 20.17, 0.21], [47_500_000, 20.25, 0.13],
        [49_750_000, 20.13, 0.22],
      ]
  breakout:
    settings: {env: ALE/Breakout-v5}
    published:
      mean: 79.5
      spread: 12
      env: BreakoutNoFrameskip-v0
      curve: [
        [250_000, 4.1, 0.2], [500_000, 16.3, 0.7], [750_000, 22.5, 1.2], [1_000_000, 31.6, 3.3], [1_250_000, 41.6, 4.3],
        [1_500_000, 49.8, 5.7], [1_750_000, 59, 6.2], [2_000_000, 71.6, 8.9], [2_250_000, 84.4, 12.2],
        [2_500_000, 102.7, 15], [3_750_000, 143, 22.2], [5_000_000, 147.1, 17.8], [6_250_000, 130, 25.3],
        [7_500_000, 112.1, 14.8], [8_750_000, 107.5, 17.4], [10_000_000, 90.4, 7.3], [11_250_000, 90, 8.9],
        [12_500_000, 82.7, 6.1], [15_000_000, 76.1, 8.1], [17_500_000, 74.3, 5.6], [20_000_000, 73.7, 7.4],
        [22_500_000, 74.4, 5.4], [25_000_000, 76.1, 5.9], [27_500_000, 74.9, 1.6], [30_000_000, 75.7, 5.3],
        [32_500_000, 72.2, 6.2], [35_000_000, 76.2, 6.5], [37_500_000, 73.4, 6.1], [40_000_000, 79, 9.5],
        [42_500_000, 77.6, 7.1], [45_000_000, 78.5, 6.2], [47_500_000, 82.7, 13.9], [49_750_000, 79.5, 12],
      ]
  seaquest:
    settings: {env: ALE/Seaquest-v5}
    published:
      mean: 17039.2
      spread: 3189.5
      env: SeaquestNoFrameskip-v0
      curve: [
        [250_000, 217.4, 10.4], [500_000, 389.7, 42.6], [750_000, 735.6, 147.5], [1_000_000, 1194.5, 254],
        [1_250_000, 1602.2, 254.9], [1_500_000, 2025.7, 198.1], [1_750_000, 2344.5, 162.1], [2_000_000, 2848.2, 380.7],
        [2_250_000, 3665.9, 700.4], [2_500_000, 4410.7, 977.6], [3_750_000, 8541.4, 2044.5],
        [5_000_000, 12536.3, 2878.1], [6_250_000, 15018.5, 2893.2], [7_500_000, 15213.2, 3550.1],
        [8_750_000, 16509.5, 4007.1], [10_000_000, 16527.8, 3822.9], [11_250_000, 17972.7, 4133.5],
        [12_500_000, 18436.5, 3936.8], [15_000_000, 17586.4, 4005.9], [17_500_000, 18451.2, 3958.7],
        [20_000_000, 16712.8, 3286.2], [22_500_000, 17344.6, 4224.4], [25_000_000, 16840.9, 4229.1],
        [27_500_000, 17079.2, 4313], [30_000_000, 17464.6, 4485.1], [32_500_000, 17080.5, 4502.3],
        [35_000_000, 17037.6, 4249], [37_500_000, 17839.2, 4016.1], [40_000_000, 16787.5, 3915.1],
        [42_500_000, 17019.2, 3790.5], [45_000_000, 17729.7, 4224.4], [47_500_000, 17781.7, 3482.8],
        [49_750_000, 17039.2, 3189.5],
      ]
