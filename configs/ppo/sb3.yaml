# The defaults and conventions of PPO in Stable-Baselines3 2.9. Only one differs from graphrl's defaults.
standalone: true
unbiased_advantage_std: true
