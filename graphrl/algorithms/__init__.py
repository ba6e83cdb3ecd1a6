"""The algorithms, one to a file, and the way from a name to its class."""

from typing import Any

from graphrl import sources
from graphrl.algorithms.base import Algorithm
from graphrl.algorithms.cql import CQL
from graphrl.algorithms.d4pg import D4PG
from graphrl.algorithms.ddpg import DDPG
from graphrl.algorithms.dqn import DQN
from graphrl.algorithms.drqn import DRQN
from graphrl.algorithms.ppo import PPO
from graphrl.algorithms.sac import SAC
from graphrl.algorithms.td3 import TD3
from graphrl.errors import InputError, suggestion
from graphrl.specs import ActionSpec

BUILT_IN: dict[str, type[Algorithm[Any]]] = {
    "sac": SAC,
    "td3": TD3,
    "ddpg": DDPG,
    "d4pg": D4PG,
    "dqn": DQN,
    "drqn": DRQN,
    "cql": CQL,
    "ppo": PPO,
}


def fitting(action: ActionSpec) -> list[str]:
    return [name for name, cls in BUILT_IN.items() if cls.fits(action)]


def find(name: str) -> type[Algorithm[Any]]:
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    if ":" not in name and not sources.split_file(name):
        raise InputError(
            f"There is no algorithm {name!r}.{suggestion(name, BUILT_IN)} "
            f"Choose from {', '.join(BUILT_IN)}, or name your own as FILE.py:Class."
        )
    found = sources.load(name)
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise InputError(f"{name} is not an algorithm. Subclass graphrl.extend.Algorithm.")
    return found
