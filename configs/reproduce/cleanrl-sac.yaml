format: 1
source: CleanRL, docs/benchmark/sac.md and cleanrl/sac_continuous_action.py in vwxyzjn/cleanrl
seeds: 3
protocol: {returns: training, point: final, window: 100}
published: {seeds: 3}
differences:
  - The actor and the temperature are updated once at every step, and in the source twice at every second step.
  - All gradients of an update come from the same weights. The source computes the actor's gradient after the critic update.
  - The critics' loss is half the source's. Adam is invariant to that, apart from its epsilon.
settings:
  algo: sac
  total_timesteps: 1_000_000
  learning_starts: 5000
  learning_rate: 1e-3
  actor_learning_rate: 3e-4
  temperature_loss: value
  log_std_min: -5
  log_std_bound: tanh
recipes:
  halfcheetah:
    minutes: 160
    published: {mean: 9634.9, spread: 1423.7, env: HalfCheetah-v4}
    settings: {env: HalfCheetah-v4}
  hopper:
    minutes: 160
    published: {mean: 2310.5, spread: 342.8, env: Hopper-v4}
    settings: {env: Hopper-v4}
  walker2d:
    minutes: 160
    published: {mean: 3591.5, spread: 911.3, env: Walker2d-v4}
    settings: {env: Walker2d-v4}
  inverted-pendulum:
    minutes: 160
    published: {mean: 909.4, spread: 55.7, env: InvertedPendulum-v4}
    settings: {env: InvertedPendulum-v4, critic_action_scale: 3, target_entropy: -2.0986}  # -1 - log(3).
    differences:
      - The entropy is that of actions scaled to 1, and in the source they reach 3. Its target is converted, but the bonus for each step is lower by the temperature times log 3.
