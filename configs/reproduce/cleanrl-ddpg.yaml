format: 1
source: CleanRL, docs/benchmark/ddpg.md and cleanrl/ddpg_continuous_action.py in vwxyzjn/cleanrl
seeds: 3
protocol: {returns: training, point: final, window: 100}
published: {seeds: 3}
differences:
  - The delay counts updates, and in the source steps, so the actor's turns can come one update apart.
settings:
  algo: ddpg
  total_timesteps: 1_000_000
  learning_starts: 25_000
  noise: gaussian
  noise_std: 0.1
  policy_delay: 2
  update_order: critic_first
  critic_loss_scale: 2
recipes:
  halfcheetah:
    minutes: 85
    published: {mean: 10374.1, spread: 157.4, env: HalfCheetah-v4}
    settings: {env: HalfCheetah-v4}
  hopper:
    minutes: 85
    published: {mean: 1576.8, spread: 819.0, env: Hopper-v4}
    settings: {env: Hopper-v4}
  walker2d:
    minutes: 85
    published: {mean: 1240.2, spread: 390.1, env: Walker2d-v4}
    settings: {env: Walker2d-v4}
  inverted-pendulum:
    minutes: 85
    published: {mean: 642.7, spread: 69.6, env: InvertedPendulum-v4}
    settings: {env: InvertedPendulum-v4, critic_action_scale: 3}
