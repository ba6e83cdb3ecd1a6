"""Creating and stepping environments. Importing this package registers the built-in ones."""

import gymnasium as gym

_BUILT_IN = {  # The entry point and the time limit of each id.
    "ConstantReward-v0": ("probes:ConstantReward", 5),
    "TwoStates-v0": ("probes:TwoStates", 5),
    "MatchSign-v0": ("probes:MatchSign", None),
    "Recall-v0": ("probes:Recall", None),
    "TwoValued-v0": ("probes:TwoValued", None),
    "Catch-v0": ("catch:Catch", None),
    "Reach-v0": ("reach:Reach", 40),
    "CartPoleNoVel-v1": ("cartpole:CartPoleNoVel", 500),
}

for _name, (_entry_point, _limit) in _BUILT_IN.items():
    gym.register(f"graphrl/{_name}", f"graphrl.envs.builtin.{_entry_point}", max_episode_steps=_limit)
