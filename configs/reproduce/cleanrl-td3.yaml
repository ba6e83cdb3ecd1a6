format: 1
source: CleanRL, docs/benchmark/td3.md and cleanrl/td3_continuous_action.py in vwxyzjn/cleanrl
seeds: 3
protocol: {returns: training, point: final, window: 100}
published: {seeds: 3}
differences:
  - The delay counts updates, and in the source steps, so the actor's turns can come one update apart.
settings:
  algo: td3
  total_timesteps: 1_000_000
  learning_starts: 25_000
  noise: gaussian
  noise_std: 0.1
  policy_delay: 2
  update_order: critic_first
  critic_loss_scale: 2
recipes:
  halfcheetah:
    minutes: 120
    published: {mean: 9583.2, spread: 126.1, env: HalfCheetah-v4}
    settings: {env: HalfCheetah-v4}
  hopper:
    minutes: 120
    published: {mean: 3134.6, spread: 360.2, env: Hopper-v4}
    settings: {env: Hopper-v4}
  walker2d:
    minutes: 120
    published: {mean: 4057.6, spread: 658.8, env: Walker2d-v4}
    settings: {env: Walker2d-v4}
  inverted-pendulum:
    minutes: 120
    published: {mean: 969.0, spread: 25.8, env: InvertedPendulum-v4}
    settings: {env: InvertedPendulum-v4, critic_action_scale: 3}
