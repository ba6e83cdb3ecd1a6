"""The spaces on which the agents in this folder were trained, for any version of gym or gymnasium."""

import numpy as np

COUNT = 200  # Observations on which each agent's actions and values are recorded.


def spaces_of(task, spaces):
    def box(low, high):
        return spaces.Box(np.array(low, "f"), np.array(high, "f"))

    def pixels(*shape):
        return spaces.Box(0, 255, shape, np.uint8)

    obs_kind, action_kind = task.split("-")
    observations = {
        "vector": lambda: box([-9] * 5, [9] * 5),
        "index": lambda: spaces.Discrete(6),
        "image": lambda: pixels(36, 44, 2),
        "tiny": lambda: pixels(8, 9, 3),
        "dict": lambda: spaces.Dict({"z": box([-9] * 2, [9] * 2), "a": spaces.Discrete(3), "eye": pixels(36, 36, 1)}),
        "parts": lambda: spaces.Dict({"z": box([-9] * 2, [9] * 2), "a": box([-9] * 3, [9] * 3)}),
        "goal": lambda: spaces.Dict(
            {key: box([-9] * 2, [9] * 2) for key in ("observation", "achieved_goal", "desired_goal")}
        ),
    }
    actions = {
        "even": lambda: box([-2, -2], [2, 2]),
        "uneven": lambda: box([-1, 0], [3, 0.5]),
        "choice": lambda: spaces.Discrete(3),
        "choices": lambda: spaces.MultiDiscrete([2, 3]),
        "bits": lambda: spaces.MultiBinary(3),
    }
    return observations[obs_kind](), actions[action_kind]()


def observations(space, count=COUNT, seed=0):
    """Return a batch of random observations that is the same under every version of NumPy."""
    if hasattr(space, "spaces"):
        return {key: observations(space.spaces[key], count, seed + ord(key[0])) for key in space.spaces}
    rng = np.random.RandomState(seed)
    if hasattr(space, "n"):
        return rng.randint(space.n, size=count)
    return rng.uniform(space.low, space.high, (count, *space.shape)).astype(space.dtype)


def make_env(task, gym):
    """Return an environment that observes noise, and whose reward is the action's first entry."""
    modern = gym.__name__ == "gymnasium"

    class Noise(gym.Env):
        observation_space, action_space = spaces_of(task, gym.spaces)
        steps = 0

        def observe(self):
            obs = observations(self.observation_space, 1, self.steps)
            return {key: part[0] for key, part in obs.items()} if isinstance(obs, dict) else obs[0]

        def reset(self, **options):
            self.steps -= self.steps % 10
            return (self.observe(), {}) if modern else self.observe()

        def step(self, action):
            self.steps += 1
            return (self.observe(), float(np.ravel(action)[0]), self.steps % 10 == 0, *[False] * modern, {})

        def compute_reward(self, achieved, desired, info):
            return -np.abs(achieved - desired).sum(-1)

    return Noise()
