"""What an environment's name stands for, and advice for ids that cannot be made."""

import functools
import importlib.util
import re
import sys
from types import ModuleType
from typing import Any

import gymnasium as gym

from graphrl.core.errors import InputError, import_extra, install_hint, suggestion
from graphrl.envs.gym_compat.standalone.factory import find_function, is_registered
from graphrl.user_code import references, snapshots

_LUNAR_LANDER = "the physics world is now rebuilt at each reset, which makes runs repeatable; rewards are the same"
_RETIRED = {
    "Pendulum-v0": ("Pendulum-v1", "the speed is now clipped before the angle advances, not after"),
    "LunarLander-v2": ("LunarLander-v3", _LUNAR_LANDER),
    "LunarLanderContinuous-v2": ("LunarLanderContinuous-v3", _LUNAR_LANDER),
    "BipedalWalker-v2": ("BipedalWalker-v3", "each lidar ray now reports the nearest hit, not the farthest"),
    "BipedalWalkerHardcore-v2": ("BipedalWalkerHardcore-v3", "each lidar ray now reports the nearest hit"),
}
_WITHOUT_FIRE = (
    "Asterix",
    "Backgammon",
    "CrazyClimber",
    "Freeway",
    "Frogger",
    "JourneyEscape",
    "Koolaid",
    "KungFuMaster",
    "LostLuggage",
    "MsPacman",
    "Pacman",
    "Skiing",
    "Surround",
    "Tutankham",
    "VideoCheckers",
)
_EXTRAS = {"gymnasium.envs.mujoco": "mujoco", "gymnasium.envs.box2d": "box2d"}


_OLD_GYM = "For the original, install the old gym and use gym:{}, with env_python if it needs an older Python."


def look_up(name: str) -> dict[str, Any]:
    """The fields of an `EnvSource` that pin the name down. Ids of libraries are left to their own registries."""
    where, _, env_id = name.rpartition(":")
    if parts := references.split_file(name):
        module = references.import_file(parts[0])
        if function := find_function(module, f"{parts[0]}:{env_id}"):
            return {"module": module, "function": function}
        if env_id in gym.registry or is_old_gyms(name):
            return {"module": module, "registration": _registration(module, env_id)}
        own = [key for key in gym.registry if not is_standard(key)]
        hint = suggestion(env_id, own) or suggestion(env_id, vars(module))  # A class lacks its id's time limit.
        raise InputError(f"{name}: there is no {env_id!r} in it.{hint}")
    if where == "gym" and "gym" not in sys.modules and not importlib.util.find_spec("gym"):
        raise InputError(f"{name} needs the old gym. Install it, or set env_python to an interpreter that has it.")
    if where:
        if function := find_function(references.import_module(where), name):
            return {"function": function}
        return {} if is_old_gyms(name) else {"registration": gym.registry.get(env_id)}
    return {"registration": gym.registry.get(name)}


@functools.cache
def _registration(module: ModuleType, env_id: str) -> Any:
    """As it was when the file had just been imported: another version of the file may register the id again."""
    return gym.registry.get(env_id)


def is_old_gyms(name: str) -> bool:
    """Whether the old gym package makes it. The module that the name begins with must have been imported."""
    where, _, env_id = name.rpartition(":")
    if where == "gym":
        return True
    return (
        "gym" in sys.modules
        and bool(where)
        and env_id not in gym.registry
        and is_registered(sys.modules["gym"], env_id)
    )


def is_standard(name: str) -> bool:
    """Whether it is one of gymnasium's own ids, an Atari game or a built-in environment."""
    if name not in gym.registry:
        return ":" not in name and extra_of(name) == "atari"
    return str(gym.registry[name].entry_point).startswith(("gymnasium.", "graphrl.", "ale_py."))


def advice(env_id: str, error: Exception) -> str:
    """Why `gym.make(env_id)` failed, and what to do about it."""
    name, _, version = env_id.rpartition("-v")
    known, extra = _versions(env_id), extra_of(env_id)

    if env_id in _RETIRED:
        successor, change = _RETIRED[env_id]
        return f"{env_id} is retired. Use {successor}: {change}. {_OLD_GYM.format(env_id)}"
    if extra == "mujoco" and (version in ("1", "2", "3") or env_id == "Pusher-v4"):
        if name == "Pusher":
            return f"{env_id} does not run on today's MuJoCo. Use Pusher-v5, whose object is heavier."
        return (
            f"{env_id} is retired with mujoco-py. Use {name}-v4, which runs on the official MuJoCo bindings and is "
            f"nearest to old results, or {name}-v5, which corrects some rewards and observations. "
            + _OLD_GYM.format(env_id)
        )
    if env_id not in gym.registry:
        if known:
            older = version.isdigit() and int(version) < (gym.registry[known[-1]].version or 0)
            return (
                f"There is no {env_id}. Use {known[-1]}; its page in gymnasium's manual lists what changed."
                + f" {_OLD_GYM.format(env_id)}" * older
            )
        hint = suggestion(env_id, gym.registry)
        return f"There is no environment {env_id!r}.{hint} Name your own as FILE.py:ID, module:ID or FILE.py:Class."
    if extra and isinstance(error, ImportError | gym.error.DependencyNotInstalled):
        return f"{env_id} needs the {extra} extra. {install_hint(extra)}"
    return construction_advice(env_id, error)


def construction_advice(name: str, error: Exception, check: str = "env and env_kwargs") -> str:
    reason = str(error).partition(" was raised from the environment creator")[0].rstrip(".")
    cause = f"{type(error).__name__}{': ' * bool(reason)}{reason}"
    return f"Cannot make {name}: {cause}. Check {check}.{snapshots.advice(error)}"


def extra_of(env_id: str) -> str | None:
    """The extra that an id's family of environments needs."""
    if env_id.startswith("ALE/") or "NoFrameskip-v" in env_id:
        return "atari"
    modules = [str(gym.registry[key].entry_point) for key in _versions(env_id)]
    return next((extra for prefix, extra in _EXTRAS.items() if modules and modules[-1].startswith(prefix)), None)


def import_ale(name: str) -> ModuleType:
    """Import ale_py, which registers the games."""
    ale = import_extra("ale_py", "atari", name)
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    return ale


def is_atari_game(name: str) -> bool:
    """Whether it is an id of ale_py's."""
    env_id = name.removeprefix("ale_py:")
    if ":" not in env_id and extra_of(env_id) == "atari":
        import_ale(name)
    return env_id in gym.registry and str(gym.registry[env_id].entry_point).startswith("ale_py.")


def atari_game(name: str) -> dict[str, Any]:
    """The arguments with which ale_py has registered an id."""
    import_ale(name)
    return gym.registry[name.removeprefix("ale_py:")].kwargs


def starts_with_fire(env_id: str) -> bool:
    """Whether action 1 of an Atari game is FIRE."""
    game = re.sub(r"(NoFrameskip)?-v\d+$", "", re.split("[:/]", env_id)[-1])
    return game not in _WITHOUT_FIRE


def _versions(env_id: str) -> list[str]:
    return [key for key in gym.registry if key.rpartition("-v")[0] == env_id.rpartition("-v")[0]]
