"""Looking up the `env` setting, and error messages for ids that cannot be created."""

import functools
import importlib.util
import re
import sys
from types import ModuleType
from typing import Any

import gymnasium as gym

from graphrl.core.errors import InputError, import_extra, install_hint, suggestion
from graphrl.envs.gym_compat.standalone.factory import find_function, is_registered, shorten
from graphrl.user_code import references, snapshots

_LUNAR_LANDER = "the physics world is now rebuilt at each reset, which makes runs repeatable; rewards are the same"
_RETIRED = {  # Each id's successor, and what changed.
    "Pendulum-v0": ("Pendulum-v1", "the speed is now clipped before the angle advances, not after"),
    "LunarLander-v2": ("LunarLander-v3", _LUNAR_LANDER),
    "LunarLanderContinuous-v2": ("LunarLanderContinuous-v3", _LUNAR_LANDER),
    "BipedalWalker-v2": ("BipedalWalker-v3", "each lidar ray now reports the nearest hit, not the farthest"),
    "BipedalWalkerHardcore-v2": ("BipedalWalkerHardcore-v3", "each lidar ray now reports the nearest hit"),
}
_GAMES_WITHOUT_FIRE = (
    "Asterix", "Backgammon", "CrazyClimber", "Freeway", "Frogger", "JourneyEscape", "Koolaid", "KungFuMaster",
    "LostLuggage", "MsPacman", "Pacman", "Skiing", "Surround", "Tutankham", "VideoCheckers",
)  # fmt: skip
_EXTRAS = {"gymnasium.envs.mujoco": "mujoco", "gymnasium.envs.box2d": "box2d"}


def look_up(name: str) -> dict[str, Any]:
    """Import what `name` refers to, and return it as fields of an `EnvSource`.

    An id that is not registered yet gets no registration here; it is looked up when the environment is created.
    """
    where, _, env_id = name.rpartition(":")
    if parts := references.split_file(name):
        module = references.import_file(parts[0])
        if function := find_function(module, f"{parts[0]}:{env_id}"):
            return {"module": module, "function": function}
        if env_id in gym.registry or is_old_gym_id(name):
            return {"module": module, "registration": _registration(module, env_id)}
        user_ids = [key for key in gym.registry if not is_standard(key)]
        # An id is suggested before a class, because the class would lack the id's time limit.
        hint = suggestion(env_id, user_ids) or suggestion(env_id, vars(module))
        raise InputError(f"{where}: there is no {shorten(env_id)!r} in it.{hint}")
    if where == "gym" and "gym" not in sys.modules and not importlib.util.find_spec("gym"):
        raise InputError(
            f"{shorten(name)} needs the old gym. Install it, or set env_python to an interpreter that has it."
        )
    if where and (function := find_function(references.import_module(where), name)):
        return {"function": function}
    return {} if is_old_gym_id(name) else {"registration": gym.registry.get(env_id)}


@functools.cache
def _registration(module: ModuleType, env_id: str) -> Any:
    """Return the spec that `module` registered. It is cached, because another copy of the file may replace it."""
    return gym.registry.get(env_id)


def is_old_gym_id(name: str) -> bool:
    """Return whether the old gym package creates `name`. For `module:ID`, import the module first."""
    where, _, env_id = name.rpartition(":")
    if where == "gym":
        return True
    if not where or env_id in gym.registry or "gym" not in sys.modules:
        return False
    return is_registered(sys.modules["gym"], env_id)


def is_standard(name: str) -> bool:
    """Return whether `name` is one of gymnasium's own ids, an Atari game or a built-in environment."""
    if name not in gym.registry:
        return ":" not in name and required_extra(name) == "atari"
    return str(gym.registry[name].entry_point).startswith(("gymnasium.", "graphrl.", "ale_py."))


def successor(env_id: str) -> str:
    """Return the id that replaces a retired one, and any other id unchanged."""
    return _RETIRED[env_id][0] if env_id in _RETIRED else env_id


def make_error_message(env_id: str, error: Exception) -> str:
    """Explain why `gym.make(env_id)` failed, and what to do about it."""
    versions, extra, shown = _versions(env_id), required_extra(env_id), shorten(env_id)
    name, _, version = env_id.rpartition("-v")
    use_old_gym = (
        f"For the original, install the old gym and use gym:{shown}, with env_python if it needs an older Python."
    )

    if env_id in _RETIRED:
        successor, change = _RETIRED[env_id]
        return f"{env_id} is retired. Use {successor}: {change}. {use_old_gym}"
    if extra == "mujoco" and (version in ("1", "2", "3") or env_id == "Pusher-v4"):
        if name == "Pusher":
            return f"{env_id} does not run on today's MuJoCo. Use Pusher-v5, whose object is heavier."
        return (
            f"{env_id} is retired with mujoco-py. Use {name}-v4, which runs on the official MuJoCo bindings and is "
            f"nearest to old results, or {name}-v5, which corrects some rewards and observations. {use_old_gym}"
        )
    if env_id in gym.registry:
        if extra and isinstance(error, ImportError | gym.error.DependencyNotInstalled):
            return f"{env_id} needs the {extra} extra. {install_hint(extra)}"
        return construction_error_message(env_id, error)
    if versions:
        message = f"There is no {shown}. Use {versions[-1]}; its page in gymnasium's manual lists what changed."
        is_older = version.isdecimal() and float(version) < (gym.registry[versions[-1]].version or 0)
        return f"{message} {use_old_gym}" if is_older else message
    hint = suggestion(env_id, gym.registry)
    return f"There is no environment {shown!r}.{hint} Name your own as FILE.py:ID, module:ID or FILE.py:Class."


def construction_error_message(name: str, error: Exception, check: str = "env and env_kwargs") -> str:
    """Describe an exception from a constructor. `check` names the settings that may have caused it."""
    reason = str(error).partition(" was raised from the environment creator")[0].rstrip(".")
    cause = f"{type(error).__name__}: {reason}" if reason else type(error).__name__
    return f"Cannot make {name}: {cause}. Check {check}.{snapshots.missing_file_hint(error)}"


def required_extra(env_id: str) -> str | None:
    """Return the optional dependency that an id's family needs: "atari", "mujoco", "box2d" or None."""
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
    """Return whether `name` is an id that ale_py registers."""
    env_id = name.removeprefix("ale_py:")
    if ":" not in env_id and required_extra(env_id) == "atari":
        import_ale(name)
    return env_id in gym.registry and str(gym.registry[env_id].entry_point).startswith("ale_py.")


def atari_kwargs(name: str) -> dict[str, Any]:
    """Return the constructor arguments with which ale_py has registered an id."""
    import_ale(name)
    return gym.registry[name.removeprefix("ale_py:")].kwargs


def starts_with_fire(env_id: str) -> bool:
    """Return whether action 1 of an Atari game is FIRE."""
    game = re.sub(r"(NoFrameskip)?-v\d+$", "", re.split("[:/]", env_id)[-1])
    return game not in _GAMES_WITHOUT_FIRE


def _versions(env_id: str) -> list[str]:
    """Return the registered ids that differ from `env_id` at most in their version."""
    return [key for key in gym.registry if key.rpartition("-v")[0] == env_id.rpartition("-v")[0]]
