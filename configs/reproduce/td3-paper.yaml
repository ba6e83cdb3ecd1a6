# The hyperparameters are the paper's, and not those of the authors' later code.
format: 1
source: Fujimoto et al., 2018, arXiv:1802.09477; the curves in learning_curves/ of sfujim/TD3, with its code at commit bc98e62
seeds: 3
protocol: {returns: evaluation, point: best, window: 10}
published: {seeds: 10}
differences:
  - MuJoCo's v1 environments no longer run. v4 is the nearest, on a later simulator.
  - Evaluations come at each 5,000 steps, and play the same 10 episodes; a final score is from 10 new ones. The source's come at the next end of an episode, and all play new ones.
  - Where the best point is scored, a mean of fewer seeds than the source's 10 has higher peaks, which favours the rerun.
  - All gradients of an update come from the same weights. The source computes the actor's gradient after the critic update.
  - The critics' loss is half the source's. Adam is invariant to that, apart from its epsilon.
  - The delay counts all updates. The source counts anew in each burst, so after an episode of odd length its actor has one update more.
settings:
  algo: td3
  total_timesteps: 1_000_000
  hidden_sizes: [400, 300]
  learning_rate: 1e-3
  batch_size: 100
  learning_starts: 0
  random_steps: 1000
  train_after_episode: true
  learner_path: xla  # On one core, XLA is faster for many updates in a row.
  eval_freq: 5000
  eval_episodes: 10
recipes:
  halfcheetah:
    minutes: 100
    published: &halfcheetah-figures
      mean: 9637
      spread: 859
      env: HalfCheetah-v1
      curve: [[25_000, 1327, 388], [50_000, 3352, 851], [100_000, 5514, 554], [300_000, 7697, 727], [1_000_000, 9567, 833]]
    settings: &halfcheetah {env: HalfCheetah-v4, random_steps: 10_000}
  halfcheetah-100k:
    minutes: 10
    seeds: 5
    protocol: {point: final}
    published: {<<: *halfcheetah-figures, mean: 5514, spread: 554}
    settings: {<<: *halfcheetah, total_timesteps: 100_000}
  hopper:
    minutes: 100
    published:
      mean: 3564
      spread: 115
      env: Hopper-v1
      curve: [[25_000, 178, 98], [50_000, 285, 69], [100_000, 659, 752], [300_000, 2410, 900], [1_000_000, 3391, 378]]
    settings: {env: Hopper-v4}
  walker2d:
    minutes: 100
    published:
      mean: 4683
      spread: 540
      env: Walker2d-v1
      curve: [[25_000, 293, 80], [50_000, 368, 145], [100_000, 770, 586], [300_000, 3335, 957], [1_000_000, 4413, 1030]]
    settings: {env: Walker2d-v4}
  ant:
    minutes: 100
    published:
      mean: 4372
      spread: 1000
      env: Ant-v1
      curve: [[25_000, 164, 62], [50_000, 330, 106], [100_000, 586, 185], [300_000, 1953, 1014], [1_000_000, 4243, 1098]]
    differences:
      - Ant-v4 observes and pays for contact forces only when asked to. It is asked to here, as v1 had them.
    settings: {env: Ant-v4, random_steps: 10_000, env_kwargs: {use_contact_forces: true}}
  reacher:
    minutes: 100
    published: &reacher-figures
      mean: -3.7
      spread: 0.51
      env: Reacher-v1
      curve: [[25_000, -4.79, 0.74], [50_000, -4.67, 0.54], [100_000, -4.63, 0.4], [300_000, -4.08, 0.42], [1_000_000, -4.22, 0.63]]
    settings: &reacher {env: Reacher-v4}
  reacher-50k:
    minutes: 5
    seeds: 5
    protocol: {point: final}
    published: {<<: *reacher-figures, mean: -4.67, spread: 0.54}
    settings: {<<: *reacher, total_timesteps: 50_000}
  inverted-pendulum:
    minutes: 100
    published: &inverted-pendulum-figures
      mean: 1000
      spread: 0
      env: InvertedPendulum-v1
      curve: [[25_000, 1000, 0], [50_000, 1000, 0], [100_000, 1000, 0], [300_000, 1000, 0], [1_000_000, 1000, 0]]
    settings: &inverted-pendulum
      env: InvertedPendulum-v4
      # The actions lie in [-3, 3]. The source's critics and its noise use those units.
      critic_action_scale: 3
      noise_std: 0.0333333
      target_noise: 0.0666667
      target_noise_clip: 0.1666667
  inverted-pendulum-25k:
    minutes: 3
    seeds: 5
    protocol: {point: final}
    published: {<<: *inverted-pendulum-figures, mean: 1000, spread: 0}
    settings: {<<: *inverted-pendulum, total_timesteps: 25_000}
  inverted-double-pendulum:
    minutes: 100
    published:
      mean: 9337
      spread: 15
      env: InvertedDoublePendulum-v1
      curve: [[25_000, 8517, 2383], [50_000, 8171, 2667], [100_000, 7181, 3384], [300_000, 8440, 2361], [1_000_000, 8483, 2578]]
    settings: {env: InvertedDoublePendulum-v4}
