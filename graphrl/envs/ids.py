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
    known, extra = _versions(env_id), extra_of(env_id)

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
        hint = suggestion(env_id, gym.registry)
        return f"There is no environment {env_id!r}.{hint} Name your own as FILE.py:Class or module:ID."
    if extra and isinstance(error, ImportError | gym.error.DependencyNotInstalled):
        return f"{env_id} needs the {extra} extra. {install_hint(extra)}"
    return construction_advice(env_id, error)


def construction_advice(name: str, error: Exception) -> str:
    reason = str(error).partition(" was raised from the environment creator")[0].rstrip(".")
    return f"Cannot make {name}: {type(error).__name__}: {reason}. Check env and env_kwargs."


def extra_of(env_id: str) -> str | None:
    """The extra that an id's family of environments needs."""
    if env_id.startswith("ALE/") or "NoFrameskip-v" in env_id:
        return "atari"
    modules = [str(gym.registry[key].entry_point) for key in _versions(env_id)]
    return next((extra for prefix, extra in _EXTRAS.items() if modules and modules[-1].startswith(prefix)), None)


def _versions(env_id: str) -> list[str]:
    return [key for key in gym.registry if key.rpartition("-v")[0] == env_id.rpartition("-v")[0]]
