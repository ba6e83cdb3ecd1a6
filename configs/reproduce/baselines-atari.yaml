format: 1
source: OpenAI Baselines, benchmarks_atari10M.htm and baselines/ppo2 in openai/baselines at commit 7bfbcf1
seeds: 3
minutes: 550
protocol: {returns: training, point: final, window: 100}
published: {seeds: 6}
differences:
  - The source gives no spread, and does not state how it averages. The protocol is what its code logs.
  - The source has an environment for each core, and does not say how many cores it had. The 8 here are the PPO paper's.
  - After a lost life the source empties the frame stack, and graphrl keeps it.
  - The emulator is a later version of ALE.
settings:
  algo: ppo
  total_timesteps: 10_000_000
  atari_preprocessing: true
  wrappers: ['graphrl.wrappers:PressFire']
  frame_stack: 4
  frame_stack_padding: zero
  reward_clip: 1
  terminal_on_life_loss: true
  terminal_on_time_limit: true
  encoder: nature_cnn
  hidden_sizes: []
  shared_network: true
  num_envs: 8
  rollout_steps: 128
  batch_size: 256
  n_epochs: 4
  learning_rate: [[0, 2.5e-4], [100%, 0]]
  clip_range: [[0, 0.1], [100%, 0]]
  clip_range_for_value: true
  schedule_before_rollout: true
  optimizer_convention: tf1
  ent_coef: 0.01
  vf_coef: 0.25
recipes:
  ppo2-pong:
    published: {mean: 13.68, env: PongNoFrameskip-v4}
    settings: {env: PongNoFrameskip-v4}
  ppo2-breakout:
    published: {mean: 114.26, env: BreakoutNoFrameskip-v4}
    settings: {env: BreakoutNoFrameskip-v4}
