"""The environment and the label of another library's log. Most logs state neither, so their paths must tell."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from graphrl.experiments.curves import ForeignLog
from graphrl.experiments.foreign_logs import SEED

UNNAMED = "unnamed environment"

_GYM_ID = re.compile(r"[A-Z][A-Za-z0-9]*-v\d+")
_NUMBERED = re.compile(r"(|.*(?<!\de)[-_])(\d{1,4})")  # The exponent of 1e-3 numbers nothing.

Name = tuple[str, ...]


def family(env: str) -> str:
    """Return what all versions of an environment's id share: `pong` for `ALE/Pong-v5` and `PongNoFrameskip-v4`."""
    return re.sub(r"^[^,]*[:/]|(NoFrameskip|Deterministic)?-v\d+$", "", env).lower()


def stated_env(log: ForeignLog) -> str | None:
    """Return the environment that the log's files name, or else the last gym id in its path."""
    return log.env or next(reversed(_GYM_ID.findall(log.name.as_posix())), None)


def env_in_path(log: ForeignLog, envs: Iterable[str]) -> str | None:
    """Return the family of the one of `envs` whose name is the last to be a word of the log's path."""
    families = set(map(family, envs))
    return next((word for word in reversed(re.split(r"[\W_]+", str(log.name).lower())) if word in families), None)


def matching_env(env: str, *choices: Collection[str]) -> str:
    """Return the only version of `env` in the first of the `choices` that has any, or else `env` itself."""
    for envs in choices:
        if versions := {other for other in envs if family(other) == family(env)}:
            return versions.pop() if len(versions) == 1 else env
    return env


def labels(paths: Sequence[Path], envs: Sequence[str | None]) -> list[str]:
    """Label each log by its path without its seed and its environment, in as few folders as keep the labels apart."""
    names = [_without_env(parts, env) for parts, env in zip(_without_seeds(paths), envs, strict=True)]
    endings = collections.Counter(name[start:] for name in set(names) for start in range(len(name)))
    return [
        "/".join(next((name[-n:] for n in range(1, len(name)) if endings[name[-n:]] == 1), name)) + " log"
        for name in names
    ]


def _without_seeds(paths: Sequence[Path]) -> list[Name]:
    """Remove `s0` and `seed-0`, and the numbers of folders that are numbered 0, 1, 2... or 1, 2, 3..."""
    numbers = collections.defaultdict(set)
    for path in paths:
        for folder in (path, *path.parents):
            if match := _NUMBERED.fullmatch(folder.name):
                numbers[folder.parent, match[1]].add(int(match[2]))

    def cleaned(folder: Path) -> str:
        if match := _NUMBERED.fullmatch(folder.name):
            found = numbers[folder.parent, match[1]]
            if min(found) <= 1 and max(found) - min(found) < len(found) and not SEED.search(folder.name):
                return match[1]
        return SEED.sub("", folder.name)

    return [tuple(map(cleaned, (*reversed(path.parents), path))) for path in paths]


def _without_env(parts: Name, env: str | None) -> Name:
    if env:
        word = rf"(?i)(?<![a-z0-9]){re.escape(family(env))}((NoFrameskip|Deterministic)?-v\d+)?([-_]|(?![a-z0-9]))"
        parts = tuple(re.sub(word, "", part) for part in parts)
    stripped = filter(None, (part.strip("-_., ") for part in parts))
    return tuple(part for part, _ in itertools.groupby(stripped))  # Spinning Up writes into NAME/NAME_s0.
