# The settings are what `translate --from dopamine` gives for dqn.gin.
format: 1
source: Dopamine, baselines/atari/data in google/dopamine at commit 5873f54, with dqn.gin at its tag v2
seeds: 3
minutes: 13_000
protocol: {returns: training, window_steps: 250_000}
published: {seeds: 5}
differences:
  - The source's curves end after 199 of its 200 iterations, and so does the recipe.
  - The source's iterations end with an episode, so each is a little longer than 250,000 steps.
  - The source's target network starts at random, and is copied at multiples of 8,000 steps. Here it starts as a copy, and the period counts from the first update.
  - The emulator is a later version of ALE.
settings:
  algo: dqn
  env_kwargs: {repeat_action_probability: 0.25}
  max_episode_steps: 27000
  frame_stack: 4
  frame_stack_padding: zero
  atari_preprocessing: true
  noop_max: 0
  total_timesteps: 49_750_000
  learning_rate: 0.00025
  optimizer: rmsprop
  optimizer_convention: tf1
  rmsprop_decay: 0.95
  rmsprop_epsilon: 1.0e-05
  rmsprop_centered: true
  max_grad_norm: null
  initializer: xavier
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
  n_step: 1
  double_q: false
  huber_delta: 1
  eval_epsilon: 0.001
  epsilon: [[20000, 1], [270000, 0.01]]
recipes:
  pong:
    settings: {env: ALE/Pong-v5}
    published:
      mean: 16.61
      spread: 1.98
      env: PongNoFrameskip-v0
      curve: [
        [250_000, -20.35, 0.12], [500_000, -19.13, 0.93], [750_000, -17.56, 1.65], [1_000_000, -16.58, 1.99],
        [1_250_000, -15.36, 3.11], [1_500_000, -13.63, 4.09], [1_750_000, -11.04, 5.84], [2_000_000, -8.54, 8.65],
        [2_250_000, -7.4, 8.23], [2_500_000, -4.93, 9.14], [3_750_000, 1.47, 10.73], [5_000_000, 5.73, 9.17],
        [6_250_000, 8.09, 7.98], [7_500_000, 8.02, 8.65], [8_750_000, 8.1, 10.24], [10_000_000, 9.99, 8.44],
        [11_250_000, 10.4, 9.36], [12_500_000, 11.84, 7.08], [15_000_000, 10.17, 10.23], [17_500_000, 13.74, 4.17],
        [20_000_000, 12.3, 7.11], [22_500_000, 12.87, 7.15], [25_000_000, 15.14, 2.53], [27_500_000, 14.94, 3.75],
        [30_000_000, 16.02, 2.34], [32_500_000, 15.56, 2.31], [35_000_000, 15.05, 3.54], [37_500_000, 14.65, 4.46],
        [40_000_000, 15.54, 3.09], [42_500_000, 15.77, 2.75], [45_000_000, 15.29, 4.24], [47_500_000, 16.07, 2.57],
        [49_750_000, 16.61, 1.98],
      ]
  breakout:
    settings: {env: ALE/Breakout-v5}
    published:
      mean: 96.2
      spread: 11.3
      env: BreakoutNoFrameskip-v0
      curve: [
        [250_000, 1.6, 0], [500_000, 3.1, 0.2], [750_000, 3.9, 0.5], [1_000_000, 6.7, 0.6], [1_250_000, 9.3, 1.6],
        [1_500_000, 12.1, 1.9], [1_750_000, 14.2, 1.7], [2_000_000, 16.3, 1.6], [2_250_000, 18.6, 2.3],
        [2_500_000, 21.5, 3.6], [3_750_000, 38.8, 4.5], [5_000_000, 52.9, 5], [6_250_000, 63.4, 3.4],
        [7_500_000, 71.9, 3.9], [8_750_000, 75.3, 8], [10_000_000, 81.7, 12.7], [11_250_000, 94.9, 12.3],
        [12_500_000, 101.2, 18.6], [15_000_000, 101.2, 11], [17_500_000, 105.1, 15.7], [20_000_000, 109.3, 14],
        [22_500_000, 111.9, 11.7], [25_000_000, 119.7, 11.7], [27_500_000, 116.4, 12.4], [30_000_000, 112.4, 5.7],
        [32_500_000, 111.1, 11.8], [35_000_000, 111.4, 9.8], [37_500_000, 112.5, 12], [40_000_000, 108.3, 20.2],
        [42_500_000, 109.9, 20.5], [45_000_000, 102.5, 19.6], [47_500_000, 94.7, 10.2], [49_750_000, 96.2, 11.3],
      ]
  seaquest:
    settings: {env: ALE/Seaquest-v5}
    published:
      mean: 1600.7
      spread: 1455.9
      env: SeaquestNoFrameskip-v0
      curve: [
        [250_000, 117.3, 8.4], [500_000, 167.1, 16], [750_000, 247, 13.9], [1_000_000, 284.4, 16.5],
        [1_250_000, 284, 8], [1_500_000, 292.3, 15.2], [1_750_000, 292.8, 15.5], [2_000_000, 303.2, 18.4],
        [2_250_000, 301.7, 14.5], [2_500_000, 299.6, 24.1], [3_750_000, 392.8, 32.5], [5_000_000, 465.7, 87.8],
        [6_250_000, 733.3, 80.4], [7_500_000, 1019.7, 224.9], [8_750_000, 1261.1, 131], [10_000_000, 1399.2, 70.1],
        [11_250_000, 1508.3, 97.1], [12_500_000, 1511.8, 168.2], [15_000_000, 1628.7, 309.8],
        [17_500_000, 1553.8, 218.1], [20_000_000, 1754.2, 444.8], [22_500_000, 1811.7, 558.3],
        [25_000_000, 1835.9, 741.5], [27_500_000, 1788.4, 599.4], [30_000_000, 2052.2, 630.7],
        [32_500_000, 1945.1, 1000.7], [35_000_000, 1955.1, 1155.7], [37_500_000, 1993.3, 1205.6],
        [40_000_000, 1700.1, 1169.9], [42_500_000, 1771.1, 1452], [45_000_000, 1542.5, 1340.9],
        [47_500_000, 1501.8, 1288], [49_750_000, 1600.7, 1455.9],
      ]
