format: 1
source: CleanRL, docs/rl-algorithms/dqn.md and cleanrl/dqn.py in vwxyzjn/cleanrl
seeds: 5
protocol: {returns: training, point: final, window: 100}
published: {seeds: 3}
differences:
  - The source does not state over how many episodes these older figures are averaged. Its rule for the others is used.
  - The loss is half the source's. Adam is invariant to that, apart from its epsilon.
settings:
  algo: dqn
  total_timesteps: 500_000
  double_q: false
  hidden_sizes: [120, 84]
  huber_delta: none
  max_grad_norm: none
  learning_rate: 2.5e-4
  batch_size: 128
  buffer_size: 10_000
  learning_starts: 10_000
  random_steps: 0
  train_freq: 10
  target_period: 50
  epsilon: [[0, 1], [250_000, 0.05]]
recipes:
  cartpole: {minutes: 2, published: {mean: 488.7, spread: 16.1, env: CartPole-v1}, settings: {env: CartPole-v1}}
  acrobot: {minutes: 3, published: {mean: -91.5, spread: 7.2, env: Acrobot-v1}, settings: {env: Acrobot-v1}}
