"""Looks up the class of an algorithm or keypoint method by its name."""

from collections.abc import Collection
from typing import Any

from graphrl.algorithms.a2c import A2C
from graphrl.algorithms.base import Agent, Algorithm, OfflineAlgorithm, OnPolicyAlgorithm
from graphrl.algorithms.bc import BC
from graphrl.algorithms.c51 import C51
from graphrl.algorithms.cql import CQL
from graphrl.algorithms.d4pg import D4PG
from graphrl.algorithms.ddpg import DDPG
from graphrl.algorithms.dqn import DQN
from graphrl.algorithms.drqn import DRQN
from graphrl.algorithms.impala import IMPALA
from graphrl.algorithms.iqn import IQN
from graphrl.algorithms.policy_only import PolicyOnly
from graphrl.algorithms.ppo import PPO
from graphrl.algorithms.sac import SAC
from graphrl.algorithms.td3 import TD3
from graphrl.algorithms.td3_bc import TD3BC
from graphrl.algorithms.trpo import TRPO
from graphrl.algorithms.vpg import VPG
from graphrl.config import named_files
from graphrl.config.fields import Flag, keys_with
from graphrl.config.layers import Layer, build
from graphrl.config.settings import Settings
from graphrl.core import global_rngs, seeding
from graphrl.core.errors import InputError, suggestion
from graphrl.core.specs import ActionSpec, ObsSpecs
from graphrl.graph.objective import Trainable
from graphrl.keypoints.methods import METHODS
from graphrl.user_code import error_hints, references, trust

BUILT_IN: dict[str, type[Agent[Any]]] = {
    "sac": SAC,
    "td3": TD3,
    "ddpg": DDPG,
    "d4pg": D4PG,
    "dqn": DQN,
    "c51": C51,
    "iqn": IQN,
    "drqn": DRQN,
    "ppo": PPO,
    "a2c": A2C,
    "vpg": VPG,
    "trpo": TRPO,
    "impala": IMPALA,
    "bc": BC,
    "cql": CQL,
    "td3_bc": TD3BC,
}
POLICY_ONLY = "policy"  # The `algo` of an imported agent whose algorithm graphrl does not implement.
BY_NAME: dict[str, type[Trainable[Any]]] = {**BUILT_IN, **METHODS, POLICY_ONLY: PolicyOnly}
_BASES: tuple[type[Agent[Any]], ...] = (Algorithm, OnPolicyAlgorithm, OfflineAlgorithm)


def compatible_algorithms(action: ActionSpec) -> list[str]:
    return [name for name, cls in BUILT_IN.items() if cls.fits(action)]


def built_in_keys(flags: Flag) -> list[str]:
    """Return the keys that have any of the `flags` in any built-in algorithm."""
    return keys_with(flags, *(cls.settings_class for cls in BY_NAME.values()))


def find(name: str) -> type[Trainable[Any]]:
    """Return the class for a built-in name, `FILE.py:Class` or `module:Class`."""
    if name.lower() in BY_NAME:
        return BY_NAME[name.lower()]
    if ":" not in name and not references.split_file(name):
        raise InputError(
            f"There is no algorithm {name!r}.{suggestion(name, BUILT_IN)} "
            f"Choose from {', '.join(BUILT_IN)}, or pass your own as FILE.py:Class."
        )
    found = references.load(name)
    if found not in BY_NAME.values():
        _check_user_class(name, found)
    return found


def find_agent(name: str) -> type[Agent[Any]]:
    if not issubclass(found := find(name), Agent):
        raise InputError(f"{name} is a keypoint model, not an agent. Pass an RL algorithm or one of its runs.")
    return found


def instance(settings: Settings, specs: ObsSpecs) -> Any:
    """Construct the algorithm that `settings.algo` names, with the global random generators seeded."""
    seed = seeding.graph_seed(settings.seed, "algorithm")
    with global_rngs.seeded(seed, without_entropy=True), error_hints.as_input_errors():
        return find(settings.algo)(settings, specs)


def canonical(name: str) -> str:
    """Return the name to store in a run's config: a built-in class's short name, since module paths may change."""
    found = find(name)
    return next((short for short, cls in BY_NAME.items() if cls is found), name)


def stored_settings(config: Layer, keys: Collection[str] | None = None) -> Settings:
    """Build the settings of a stored run from its config alone, so that changes to presets never affect it.

    Raises if the config names untrusted code. With `keys`, only the algorithm and those settings are checked.
    """
    algo = str(config.values.get("algo"))
    trust.check(named_files.code_names({"algo": algo}), config.origin)
    settings = build(find(algo).settings_class, [config])
    trust.check(named_files.code_names(settings.plain(), keys), config.origin)
    return settings


def _check_user_class(name: str, found: Any) -> None:
    bases = [base for base in _BASES if isinstance(found, type) and issubclass(found, base)]
    if len(bases) != 1:
        raise InputError(
            f"{name} is not an algorithm. Subclass one of Algorithm, OnPolicyAlgorithm and OfflineAlgorithm from "
            "graphrl.extend."
        )
    if not issubclass(found.settings_class, required := bases[0].settings_class):
        raise InputError(
            f"{name} is an {bases[0].__name__}, so its settings_class must be {required.__name__} or a subclass of it. "
            "Change the settings_class or the base class."
        )
    missing = sorted(found.__abstractmethods__)
    if not hasattr(found, "action_kinds"):
        missing.append("action_kinds")
    if missing:
        raise InputError(f"{name} is incomplete. Define {', '.join(missing)}.")
