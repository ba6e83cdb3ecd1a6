"""Making and stepping environments. Importing this package registers the built-in ones."""

import gymnasium as gym

_BUILT_IN = {
    "ConstantReward": ("probes:ConstantReward", 5),
    "TwoStates": ("probes:TwoStates", 5),
    "MatchSign": ("probes:MatchSign", None),
}

for _name, (_entry_point, _limit) in _BUILT_IN.items():
    gym.register(f"graphrl/{_name}-v0", f"graphrl.envs.{_entry_point}", max_episode_steps=_limit)
