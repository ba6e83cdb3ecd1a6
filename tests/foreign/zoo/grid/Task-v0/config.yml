!!python/object/apply:collections.OrderedDict
- - - env_kwargs
    - mode: grid
  - - n_timesteps
    - 64
  - - policy
    - MlpPolicy
  - - policy_kwargs
    - dict(net_arch=[])
