"""Recipes, which describe published experiments: their settings, how they were scored, and the published score."""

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
    """How a run is scored."""

    returns: Literal["training", "evaluation"] = setting("evaluation", "Which episodes are scored.")
    point: Literal["final", "best"] = setting("final", "Score the end, or the peak of the seeds' mean curve.")
    actions: Literal["greedy", "sampled"] = setting("greedy", "How the final evaluation picks actions.")
    window: int = setting(100, "How many episodes are averaged.", at_least=1)
    window_steps: int | None = setting(None, "Average the training episodes of this many steps instead.", at_least=1)
    train_episodes: int | None = setting(None, "End after this many episodes past the warm-up.", at_least=1)

    @property
    def scores_final_weights(self) -> bool:
        return self.returns == "evaluation" and self.point == "final"

    @property
    def scores_best_evaluation(self) -> bool:
        return self.returns == "evaluation" and self.point == "best"

    def missing_from(self, settings: AgentSettings) -> str | None:
        """Return what the protocol needs and a run with these settings lacks, if anything."""
        if (self.returns == "training" or self.train_episodes) and not isinstance(settings, OnlineSettings):
            return "an algorithm that acts while it learns"
        if self.actions == "sampled" and not self.scores_final_weights:
            return "returns: evaluation and point: final for sampled actions"
        if self.window_steps and (
            self.returns != "training" or self.train_episodes or settings.total_timesteps % self.window_steps
        ):
            return "returns: training, no train_episodes, and total_timesteps in whole multiples of window_steps"
        if not settings.evaluates:
            return "an env"
        if self.scores_best_evaluation and not (settings.eval_freq > 0 and settings.eval_episodes == self.window):
            return "an eval_freq, and eval_episodes equal to the window"
        return None

    def __str__(self) -> str:
        last = "the last " if self.returns == "training" else ""
        actions = " with sampled actions" if self.actions == "sampled" else ""
        end = f"after {self.train_episodes} training episodes" if self.train_episodes else "at the end"
        when = end if self.point == "final" else "at the best point of the mean curve"
        if self.window_steps:
            return f"the mean of the training episodes that end within {self.window_steps:,} steps, {when}"
        return f"the mean of {last}{self.window:,} {self.returns} episodes{actions}, {when}"


@dataclass(frozen=True, kw_only=True)
class Published:
    mean: float | None = setting(None, "The published score. Without one there is no verdict.")
    spread: float | None = setting(None, "Its standard deviation.", at_least=0)
    spread_over: Literal["seeds", "episodes"] = setting("seeds", "Only a spread over seeds can widen the margin.")
    seeds: int | None = setting(None, "How many runs it is the mean of.", at_least=1)
    env: str | None = setting(None, "The environment's id in the publication.")
    curve: tuple[tuple[float, ...], ...] = setting([], "Points of the published curve: [step, mean, spread].")


@dataclass(frozen=True, kw_only=True)
class Metadata:
    source: str | None = setting(None, "Where the score and the settings come from.")
    differences: tuple[str, ...] = setting([], "Every known difference from the original experiment.")
    seeds: int = setting(5, "How many seeds to run.", at_least=1)
    minutes: float | None = setting(None, "Roughly how long one seed takes on one core.", above=0)


@dataclass(frozen=True)
class Recipe:
    name: str
    metadata: Metadata
    protocol: Protocol
    published: Published
    layer: Layer

    def settings(
        self, seed: int = 0, device: str | None = None, threads: Layer = ONE_CORE, env_python: str | None = None
    ) -> AgentSettings:
        """Return the settings of one run. No preset applies, so a recipe lists all that differs from the defaults.

        With `env_python`, the run uses the published version of the environment.
        """
        if "algo" not in self.layer.values or "seed" in self.layer.values:
            raise InputError(f"{self.layer.origin}: the settings must name an algo, and leave the seed open.")
        implied: dict[str, Any] = {"eval_freq": 0, "eval_episodes": 1}
        if self.protocol.scores_best_evaluation:
            implied["eval_episodes"] = self.protocol.window
        chosen = Layer("the command line", {"seed": seed} | ({"device": device} if device else {}))
        if env_python:
            chosen.values.update(env_python=env_python, env=self.published.env or self.layer.values.get("env"))
        algo = str(self.layer.values["algo"])
        trust.check(named_files.code_names({"algo": algo}), self.layer.origin)  # Finding the algorithm runs its code.
        cls = registry.find_agent(algo).settings_class
        settings = build(cls, [threads, Layer(self.layer.origin, implied), self.layer, chosen])
        from_recipe = settings.plain() | ({"env_python": None} if env_python else {})  # The user's own is trusted.
        trust.check(named_files.code_names(from_recipe), self.layer.origin)
        if missing := self.protocol.missing_from(settings):
            raise InputError(
                f"{self.layer.origin}: this protocol needs {missing}. Change the protocol or the settings."
            )
        return settings

    @property
    def sha256(self) -> str:
        """A hash of all that decides a seed's score, which ties a stored result to its version of the recipe."""
        left_out = (("actions", "greedy"), ("window_steps", None))  # Stored hashes lack these defaults.
        protocol = dict(item for item in dataclasses.asdict(self.protocol).items() if item not in left_out)
        content = [self.layer.values, protocol]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def shipped() -> list[Recipe]:
    """Return the recipes that come with graphrl."""
    return [recipe for path in sorted((CONFIGS / "reproduce").glob("*.yaml")) for recipe in read(path)]


def find(names: Sequence[str]) -> list[Recipe]:
    """Return the recipes that `names` select. Each is a recipe's name, a group's name, a pattern or a file."""
    found: dict[str, Recipe] = {}
    for name in names:
        if name.lower().endswith((".yaml", ".yml")) or Path(name).is_file():
            chosen = read(Path(name).expanduser())
        else:
            known, patterns = shipped(), [name.lower().rstrip("/") + tail for tail in ("", "/*", "-*/*")]
            chosen = [one for one in known if any(fnmatch.fnmatchcase(one.name, pattern) for pattern in patterns)]
            if not chosen:
                hint = suggestion(name, [text for one in known for text in (one.name, one.name.partition("/")[0])])
                raise InputError(
                    f"There is no recipe or group {name!r}.{hint} Run reproduce without a name to list them."
                )
        for recipe in chosen:
            if found.setdefault(recipe.name, recipe) != recipe:
                raise InputError(f"Two recipes are called {recipe.name}, and would share a folder. Rename {name}.")
    return list(found.values())


def read(path: Path) -> list[Recipe]:
    """Read a file with one recipe, or with a group under `recipes`, whose entries inherit the file's other keys."""
    common = read_file(path)
    common = RECIPE.upgrade(common, common.pop("format", 1), path)
    if "recipes" not in common:
        return [_build_recipe(path.stem, [common], path, str(path))]
    rows = _mapping(common.pop("recipes"), f"{path}: recipes")
    if not rows or not all(re.fullmatch(r"\w[\w.-]*", row) for row in rows):
        raise InputError(f"{path}: recipes must have entries, named with letters, digits, dots and dashes.")
    return [
        _build_recipe(f"{path.stem}/{row}", [common, _mapping(own, f"{path}: {row}")], path, f"{path}, {row}")
        for row, own in rows.items()
    ]


def _build_recipe(name: str, levels: list[dict[str, Any]], path: Path, origin: str) -> Recipe:
    """Merge `levels`, of which the later override the earlier, into one recipe."""
    parts: dict[str, dict[str, Any]] = {"settings": {}, "protocol": {}, "published": {}}
    metadata: dict[str, Any] = {"differences": []}
    for key, value in (item for level in levels for item in level.items()):
        if key in parts:
            parts[key] |= _mapping(value, f"{origin}: {key}")
        elif key == "differences":
            metadata[key] = [*metadata[key], *(value if isinstance(value, list) else [value])]
        else:
            metadata[key] = value
    published = _parse(Published, parts["published"], f"{origin}: published")
    if any(len(point) != 3 for point in published.curve):
        raise InputError(f"{origin}: each point of the published curve must be [step, mean, spread].")
    published = dataclasses.replace(published, curve=tuple(sorted(published.curve)))
    return Recipe(
        name,
        _parse(Metadata, metadata, origin, [*parts, "recipes"]),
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
