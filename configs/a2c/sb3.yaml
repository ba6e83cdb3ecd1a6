# The defaults and conventions of A2C in Stable-Baselines3 2.9.
standalone: true
unbiased_advantage_std: true  # This matters only if normalize_advantage is turned on.
