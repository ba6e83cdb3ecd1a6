!!python/object/apply:collections.OrderedDict
- - - env_wrapper
    - - stable_baselines3.common.atari_wrappers.AtariWrapper:
          action_repeat_probability: 0.2
          frame_skip: 2
          noop_max: 9
          screen_size: 12
  - - frame_stack
    - 2
  - - n_timesteps
    - 64
  - - policy
    - MlpPolicy
  - - policy_kwargs
    - dict(net_arch=[])
