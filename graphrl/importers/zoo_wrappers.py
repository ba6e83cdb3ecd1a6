"""Converting the wrappers that a Zoo's config names to graphrl's."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from graphrl.core.errors import InputError, quoted

ATARI, JOIN_FRAMES = "graphrl.wrappers:AtariWrapper", "graphrl.wrappers:JoinFrames"
SB3_ATARI = "stable_baselines3.common.atari_wrappers.AtariWrapper"

_ATARI_KWARGS = {"noop_max", "frame_skip", "screen_size", "terminal_on_life_loss", "action_repeat_probability"}
# These only record, check or transpose. The recorded observation space shows a transposition.
_WITHOUT_EFFECT = (
    r"stable_baselines3?\..*\.(Monitor|VecMonitor|VecCheckNan|VecVideoRecorder|VecTransposeImage)"
    r"|gym(nasium)?\.wrappers\b.*\.(RecordEpisodeStatistics|RecordVideo|HumanRendering|RenderCollection)"
)


class Wrapper(NamedTuple):
    name: str  # As the `wrappers` setting has it: module:Class.
    kwargs: dict[str, Any]

    @property
    def class_name(self) -> str:
        return self.name.rpartition(":")[2]

    def plain(self) -> Any:
        return {self.name: self.kwargs} if self.kwargs else self.name


def parse(value: Any, key: str) -> list[Wrapper]:
    """Parse None, one wrapper or a list of them, and leave out those that change nothing for the agent."""
    wrappers = []
    for entry in value if isinstance(value, list) else [value] if value else []:
        (name, kwargs), *more = entry.items() if isinstance(entry, dict) and entry else [(entry, None)]
        if more or not isinstance(name, str) or not re.fullmatch(r"\w+(\.\w+)+", name):
            raise InputError(f"{key} holds {quoted(entry)}. Write each wrapper as package.module.Class.")
        if not isinstance(kwargs, dict | None):
            raise InputError(f"{key} holds {quoted(entry)}. Write a wrapper's arguments as name: value.")
        if not re.fullmatch(_WITHOUT_EFFECT, name):
            module, _, cls = name.rpartition(".")
            module = "gymnasium.wrappers" if module.startswith("gymnasium.wrappers") else module
            wrappers.append(Wrapper(f"{module}:{cls}", dict(kwargs or {})))
    return wrappers


def env_wrappers(value: Any, *, is_sb2: bool) -> tuple[list[Wrapper], dict[str, Any]]:
    """Convert the value of `env_wrapper`. Return the wrappers, and the settings that do a part of their work."""
    wrappers, values = parse(value, "env_wrapper"), {}
    for i, wrapper in enumerate(wrappers):
        kwargs = dict(wrapper.kwargs)
        if wrapper.class_name == "AtariWrapper" and kwargs.keys() <= {*_ATARI_KWARGS, "clip_reward"}:
            values["terminal_on_life_loss"] = kwargs.get("terminal_on_life_loss", True)
            values["reward_clip"] = 1 if kwargs.pop("clip_reward", True) else None
            is_outermost = i == len(wrappers) - 1  # A further wrapper expects the library's layout.
            wrappers[i] = Wrapper(ATARI, kwargs if is_outermost else kwargs | {"channels_order": "last"})
        elif wrapper.class_name == "TimeFeatureWrapper" and not kwargs.pop("test_mode", False):
            if is_sb2 and i and wrappers[i - 1].class_name != "TimeLimit":  # It sees only a limit right below itself.
                kwargs["use_time_limit"] = False
            wrappers[i] = Wrapper("graphrl.wrappers:TimeFeature", kwargs)
    return wrappers, values


def is_sb3_class(wrapper: Wrapper, class_name: str) -> bool:
    return wrapper.name.startswith("stable_baselines3.") and wrapper.class_name == class_name


def frame_skip_of(env_id: str) -> int | None:
    """Return the frames that an Atari id skips by itself, or None if its name does not say. Folders have - for /."""
    return 1 if "NoFrameskip-v" in env_id else 4 if re.search(r"\bALE[/-]\w+(-ram)?-v5", env_id) else None
