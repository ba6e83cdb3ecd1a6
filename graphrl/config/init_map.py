"""`InitMap`, the parsed form of the `init_map` setting."""

from collections.abc import Mapping
from typing import Any

from graphrl.core.errors import InputError, quoted

NORMALIZER = "main/normalizer/obs"


def is_within(name: str, scope: str) -> bool:
    """Return whether `name` is the scope or lies in it. The empty scope is the root."""
    return not scope or name == scope or name.startswith(scope + "/")


class InitMap:
    """A file's scopes and variables, each with its places in the networks. One without a place is left behind."""

    def __init__(self, setting: Mapping[str, Any]) -> None:
        self.places: dict[str, tuple[str, ...]] = {}
        for key, value in setting.items():
            names = [] if value in (None, "none") else value if isinstance(value, list) else [value]
            places = tuple(dict.fromkeys(str(name).strip("/").removesuffix(":0") for name in names))
            if wrong := [place for place in places if not is_within(place, "main")]:
                why = "The file's name comes first, as in {pi/fc1: main/policy/hidden_0}"
                if is_within(wrong[0], "target"):
                    why = "Target networks start as copies of main"
                raise InputError(f"init_map places {quoted(key)} at {quoted(wrong[0])}, outside main/. {why}.")
            if key.strip("/") in self.places:
                raise InputError(f"init_map names {quoted(key.strip('/'))} twice. List its places, as in [a, b].")
            self.places[key.strip("/")] = places

    def __bool__(self) -> bool:
        return bool(self.places)

    def key_of(self, name: str) -> str | None:
        """Return the most specific key that covers a variable of the file."""
        return max((key for key in self.places if is_within(name, key)), key=len, default=None)

    def places_of(self, name: str) -> tuple[str, ...]:
        key = self.key_of(name)
        return () if key is None else self.places[key]

    def normalize_obs(self) -> bool | None:
        """Return whether the map fills an observation normalizer, or None if that depends on the file."""
        places = [place for places in self.places.values() for place in places]
        if any(place.startswith(NORMALIZER) for place in places):
            return True
        return None if any(is_within(NORMALIZER, place) for place in places) else False
