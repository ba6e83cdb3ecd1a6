"""The list that `reproduce` prints: each recipe's published score, its cost and its last verdict."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from graphrl.config.presets import CONFIGS
from graphrl.config.yaml_files import read_file
from graphrl.experiments import report
from graphrl.experiments.recipe_result import RecipeResult
from graphrl.experiments.recipes import Recipe

VERDICTS = CONFIGS / "reproduce" / "results" / "verdicts.yaml"  # Those of docs/results/, which is not installed.


def recipe_list(recipes: Sequence[Recipe], out: Path) -> str:
    """Format the list. A result in the folder `out` takes the place of the project's verdict."""
    verdicts, rows = read_file(VERDICTS), []
    for recipe in recipes:
        seeds, minutes = recipe.metadata.seeds, recipe.metadata.minutes or 0
        cost = f"{seeds} x {minutes:.0f} min" if minutes < 100 else f"{seeds} x {minutes / 60:,.0f} h"
        verdict = _own_verdict(recipe, out) or verdicts.get(recipe.name, "not run")
        env = str(recipe.layer.values["env"])
        rows.append([recipe.name, env, report.format_published(recipe.published), cost, verdict])
    return report.text_table(("recipe", "environment", "published", "seeds x core time", "last verdict"), rows)


def _own_verdict(recipe: Recipe, out: Path) -> str | None:
    if not (path := out / recipe.name / "result.json").is_file():
        return None
    result = RecipeResult.read(recipe, path)
    return f"{report.verdict_text(result)} (your runs)" if result.recipe_sha256 == recipe.sha256 else None
