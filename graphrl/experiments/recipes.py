"""Published experiments as data: their settings, their protocol and their figure."""

from __future__ import annotations

import dataclasses
import fnmatch
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from graphrl.algorithms import registry
from graphrl.config import named_files
from graphrl.config.fields import fields_of, setting
from graphrl.config.layers import Layer, build
from graphrl.config.named_files import with_paths
from graphrl.config.presets import CONFIGS
from graphrl.config.settings import AgentSettings, OnlineSettings
from graphrl.config.yaml_files import read_file
from graphrl.core.errors import InputError, suggestion
from graphrl.experiments.job import ONE_CORE
from graphrl.store.migrations import RECIPE
from graphrl.user_code import trust

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """How a run becomes one number."""

    returns: Literal["training", "evaluation"] = setting("evaluation", "With exploration, or without.")
    point: Literal["final", "best"] = setting("final", "The end, or the best point of the seeds' mean curve.")
    actions: Literal["greedy", "sampled"] = setting("greedy", "What the final weights' episodes are played with.")
    window: int = setting(100, "The episodes that are averaged.", at_least=1)
    train_episodes: int | None = setting(None, "End after this many episodes past the warm-up.", at_least=1)

    @property
    def scores_last_weights(self) -> bool:
        return self.returns == "evaluation" and self.point == "final"

    @property
    def scores_evaluations(self) -> bool:
        """Those along the way."""
        return self.returns == "evaluation" and self.point == "best"

    def __str__(self) -> str:
        kind = f"{'the last ' * (self.returns == 'training')}{self.window:,} {self.returns} episodes"
        kind += " with sampled actions" * (self.actions == "sampled")
        end = f"after {self.train_episodes} training episodes" if self.train_episodes else "at the end"
        return f"the mean of {kind}, {end if self.point == 'final' else 'at the best point of the mean curve'}"


@dataclass(frozen=True, kw_only=True)
class Published:
    mean: float | None = setting(None, "The figure; without one there is no verdict.")
    spread: float | None = setting(None, "Its standard deviation.", at_least=0)
    spread_over: Literal["seeds", "episodes"] = setting("seeds", "Only one over seeds can widen the margin.")
    seeds: int | None = setting(None, "How many runs it is the mean of.", at_least=1)
    env: str | None = setting(None, "The environment's version then.")
    curve: tuple[tuple[float, ...], ...] = setting([], "Points along the way: [step, mean, spread].")


@dataclass(frozen=True, kw_only=True)
class About:
    source: str | None = setting(None, "Where the figure and the settings come from.")
    differences: tuple[str, ...] = setting([], "Every known way in which the rerun is not the original.")
    seeds: int = setting(5, "How many to run.", at_least=1)
    minutes: float | None = setting(None, "The rough time that one takes on one core.", above=0)


@dataclass(frozen=True)
class Recipe:
    name: str
    about: About
    protocol: Protocol
    published: Published
    layer: Layer

    def settings(
        self, seed: int = 0, device: str | None = None, threads: Layer = ONE_CORE, env_python: str | None = None
    ) -> AgentSettings:
        """No preset takes part, so a recipe says all that differs from the algorithm's defaults.

        Under an `env_python`, the environment is the published one.
        """
        if "algo" not in self.layer.values or "seed" in self.layer.values:
            raise InputError(f"{self.layer.origin}: the settings must name an algo, and leave the seed open.")
        implied: dict[str, Any] = {"eval_freq": 0, "eval_episodes": 1}
        if self.protocol.scores_evaluations:
            implied["eval_episodes"] = self.protocol.window
        chosen = Layer("the command line", {"seed": seed} | ({"device": device} if device else {}))
        if env_python:
            chosen.values.update(env_python=env_python, env=self.published.env or self.layer.values.get("env"))
        trust.check(named_files.code_names({"algo": (algo := str(self.layer.values["algo"]))}), self.layer.origin)
        cls = registry.find_agent(algo).settings_class
        settings = build(cls, [threads, Layer(self.layer.origin, implied), self.layer, chosen])
        trust.check(
            named_files.code_names(settings.plain() | ({"env_python": None} if env_python else {})), self.layer.origin
        )
        p, acts = self.protocol, isinstance(settings, OnlineSettings)
        periodic = settings.eval_freq > 0 and settings.eval_episodes == p.window
        unmet = {
            "an algorithm that acts while it learns": (p.returns == "training" or p.train_episodes) and not acts,
            "returns: evaluation and point: final for sampled actions": p.actions == "sampled"
            and not p.scores_last_weights,
            "an env": not settings.evaluates,
            "an eval_freq, and eval_episodes equal to the window": p.scores_evaluations and not periodic,
        }
        for needs in filter(unmet.get, unmet):
            raise InputError(f"{self.layer.origin}: this protocol needs {needs}. Change one or the other.")
        return settings

    @property
    def sha256(self) -> str:
        """Of all that decides a seed's score, so that a result shows which recipe it came from."""
        protocol = {key: value for key, value in dataclasses.asdict(self.protocol).items() if value != "greedy"}
        content = [self.layer.values, protocol]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def shipped() -> list[Recipe]:
    return [recipe for path in sorted((CONFIGS / "reproduce").glob("*.yaml")) for recipe in read(path)]


def find(names: Sequence[str]) -> list[Recipe]:
    """Each name is a recipe's, a group's, a pattern or a file."""
    found: dict[str, Recipe] = {}
    for name in names:
        if name.lower().endswith((".yaml", ".yml")) or Path(name).is_file():
            chosen = read(Path(name).expanduser())
        else:
            known, patterns = shipped(), [name.lower().rstrip("/") + tail for tail in ("", "/*", "-*/*")]
            chosen = [one for one in known if any(fnmatch.fnmatchcase(one.name, pattern) for pattern in patterns)]
            if not chosen:
                hint = suggestion(name, [text for one in known for text in (one.name, one.name.partition("/")[0])])
                raise InputError(f"There is no recipe or group {name!r}.{hint} Without a name, they are listed.")
        for recipe in chosen:
            if found.setdefault(recipe.name, recipe) != recipe:
                raise InputError(f"Two recipes are called {recipe.name}, and would share a folder. Rename {name}.")
    return list(found.values())


def read(path: Path) -> list[Recipe]:
    """A file is one recipe, or has a group under `recipes`, each of which adds to what stands above them."""
    common = read_file(path)
    common = RECIPE.upgrade(common, common.pop("format", 1), path)
    if "recipes" not in common:
        return [_recipe(path.stem, [common], path, str(path))]
    rows = _mapping(common.pop("recipes"), f"{path}: recipes")
    if not rows or not all(re.fullmatch(r"\w[\w.-]*", row) for row in rows):
        raise InputError(f"{path}: recipes must have entries, named with letters, digits, dots and dashes.")
    return [
        _recipe(f"{path.stem}/{row}", [common, _mapping(own, f"{path}: {row}")], path, f"{path}, {row}")
        for row, own in rows.items()
    ]


def _recipe(name: str, levels: list[dict[str, Any]], path: Path, origin: str) -> Recipe:
    parts: dict[str, dict[str, Any]] = {"settings": {}, "protocol": {}, "published": {}}
    about: dict[str, Any] = {"differences": []}
    for key, value in (item for level in levels for item in level.items()):
        if key in parts:
            parts[key] |= _mapping(value, f"{origin}: {key}")
        elif key == "differences":
            about[key] = [*about[key], *(value if isinstance(value, list) else [value])]
        else:
            about[key] = value
    published = _parse(Published, parts["published"], f"{origin}: published")
    if any(len(point) != 3 for point in published.curve):
        raise InputError(f"{origin}: each point of the published curve must be [step, mean, spread].")
    return Recipe(
        name,
        _parse(About, about, origin, [*parts, "recipes"]),
        _parse(Protocol, parts["protocol"], f"{origin}: protocol"),
        published,
        Layer(origin, with_paths(parts["settings"], path.parent, str)),
    )


def _mapping(value: Any, origin: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{origin} must be a mapping such as {{name: 1}}, with a space after each colon.")
    return {str(key): item for key, item in (value or {}).items()}


def _parse(cls: type[T], values: dict[str, Any], origin: str, others: Sequence[str] = ()) -> T:
    fields, parsed = fields_of(cls), {}
    if unknown := [key for key in values if key not in fields]:
        valid = [*fields, *others]
        hint = suggestion(unknown[0], valid) or f" The keys are {', '.join(valid)}."
        raise InputError(f"{origin} has no key {unknown[0]!r}.{hint}")
    for key, field in fields.items():
        try:
            parsed[key] = field.parse(values.get(key, field.default))
        except ValueError as error:
            raise InputError(f"{origin}: {key} {error}") from None
    return cls(**parsed)
