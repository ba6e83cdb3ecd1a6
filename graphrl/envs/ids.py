"""Advice for gymnasium ids that cannot be made."""

import gymnasium as gym

from graphrl.errors import install_hint, suggestion

_LUNAR_LANDER = "the physics world is now rebuilt at each reset, which makes runs repeatable; rewards are the same"
_RETIRED = {
    "Pendulum-v0": ("Pendulum-v1", "the speed is now clipped before the angle advances, not after"),
    "LunarLander-v2": ("LunarLander-v3", _LUNAR_LANDER),
    "LunarLanderContinuous-v2": ("LunarLanderContinuous-v3", _LUNAR_LANDER),
    "BipedalWalker-v2": ("BipedalWalker-v3", "each lidar ray now reports the nearest hit, not the farthest"),
    "BipedalWalkerHardcore-v2": ("BipedalWalkerHardcore-v3", "each lidar ray now reports the nearest hit"),
}
_EXTRAS = {"gymnasium.envs.mujoco": "mujoco", "gymnasium.envs.box2d": "box2d"}


def advice(env_id: str, error: Exception) -> str:
    """Why `gym.make(env_id)` failed, and what to do about it."""
    name, _, version = env_id.rpartition("-v")
    known = [key for key in gym.registry if key.rpartition("-v")[0] == name]
    extra = next((extra for prefix, extra in _EXTRAS.items() if known and _module(known[-1]).startswith(prefix)), None)

    if env_id in _RETIRED:
        successor, change = _RETIRED[env_id]
        return f"{env_id} is retired. Use {successor}: {change}."
    if extra == "mujoco" and (version in ("1", "2", "3") or env_id == "Pusher-v4"):
        if name == "Pusher":
            return f"{env_id} does not run on today's MuJoCo. Use Pusher-v5, whose object is heavier."
        return (
            f"{env_id} is retired with mujoco-py. Use {name}-v4, which runs on the official MuJoCo bindings and is "
            f"nearest to old results, or {name}-v5, which corrects some rewards and observations."
        )
    if env_id not in gym.registry:
        if known:
            return f"There is no {env_id}. Use {known[-1]}; its page in gymnasium's manual lists what changed."
        nearest = {key.lower(): key for key in gym.registry}
        hint = suggestion(env_id, nearest)
        hint = next((hint.replace(repr(low), repr(key)) for low, key in nearest.items() if repr(low) in hint), "")
        return f"There is no environment {env_id!r}.{hint} Name your own as FILE.py:Class or module:ID."
    if extra and isinstance(error, ImportError | gym.error.DependencyNotInstalled):
        return f"{env_id} needs the {extra} extra. {install_hint(extra)}"
    return construction_advice(env_id, error)


def construction_advice(name: str, error: Exception) -> str:
    reason = str(error).partition(" was raised from the environment creator")[0].rstrip(".")
    return f"Cannot make {name}: {type(error).__name__}: {reason}. Check env and env_kwargs."


def _module(env_id: str) -> str:
    return str(gym.registry[env_id].entry_point)
