"""Recording whole episodes in an agent's own library, and replaying them after an import. It runs on Python 3.7 too.

A briefly trained agent may always choose the same action. So with discrete actions, the episodes take a random one at
every third step, and the record also has a checksum of each image.
"""

import json
import zlib
from pathlib import Path

import numpy as np

RECORD = "episodes.json"


def checksum(obs):
    """Return a number that is the same for an image's channels at either end, or 0 for anything but pixels."""
    obs = None if isinstance(obs, dict) else np.asarray(obs)
    if obs is None or obs.dtype != np.uint8 or obs.ndim != 3:
        return 0
    return zlib.crc32(np.moveaxis(obs, int(np.argmin(obs.shape)), 0).tobytes())


def play(obs, predict, step, action_count, seed):
    """Play from `obs`. `step(action)` returns the next observation, and the score if the whole episode is over."""
    rng, episode = np.random.RandomState(seed), {"seed": seed, "actions": [], "checksums": [], "score": None}
    while episode["score"] is None:
        action = predict(obs)
        episode["actions"].append(np.round(np.asarray(action, float), 6).tolist())
        episode["checksums"].append(checksum(obs))
        is_random = action_count and len(episode["actions"]) % 3 == 0
        obs, episode["score"] = step(rng.randint(action_count) if is_random else action)
    return episode


def save(folder, env, episodes):
    """`env` is what the import is given as its environment."""
    Path(folder, RECORD).write_text(json.dumps({"env": env, "episodes": episodes}, separators=(",", ":")))


def replay(folder, out, **settings):
    """Import the agent in `folder`, and yield each recorded episode with the same episode in graphrl."""
    import graphrl
    from graphrl.envs.construction import make
    from graphrl.envs.source import EnvSource
    from graphrl.inference.restored import restore_agent

    record = json.loads(Path(folder, RECORD).read_text())
    run = graphrl.import_agent(folder, record["env"], out, **settings)
    policy, agent = graphrl.load(run), restore_agent(run)
    agent.close()
    for theirs in record["episodes"]:
        (env, limit, _), rewards = make(EnvSource.for_evaluation(agent.settings)), []

        def step(action, env=env, limit=limit, rewards=rewards):
            obs, reward, terminated, truncated, _ = env.step(action)
            rewards.append(reward)
            return obs, float(sum(rewards)) if terminated or truncated or len(rewards) == limit else None

        first, count = env.reset(seed=theirs["seed"])[0], int(getattr(env.action_space, "n", 0))
        yield theirs, play(first, lambda obs: policy.predict(obs)[0], step, count, theirs["seed"])
        env.close()
