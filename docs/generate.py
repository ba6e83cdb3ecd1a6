"""Write the pages that come from the code and from the result files: the references, the notebook and the results.

python docs/generate.py [--take DIR]

--take first adds the seeds that `reproduce` has run in DIR to the files under docs/results/.
"""

import argparse
import dataclasses
import itertools
import json
import re
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.path[:0] = str(HERE.parent), str(HERE)

from graphrl.algorithms import registry
from graphrl.config.fields import Field, fields_of, plain
from graphrl.config.yaml_files import dump
from graphrl.experiments import charts, recipes, report
from graphrl.experiments.outcome import Outcome

import api_reference

RESULTS = HERE / "results"
NOTICE = "<!-- Written by docs/generate.py. -->"


def reference() -> str:
    """A section for each set of algorithms that share some settings."""
    fields = {name: fields_of(cls.settings_class) for name, cls in registry.NAMED.items()}
    meanings: dict[tuple[str, str], dict[str, Field]] = {}
    for name, own in fields.items():
        for key, field in own.items():
            meanings.setdefault((key, field.doc), {})[name] = field
    sections: dict[tuple[str, ...], list[list[str]]] = {}
    for (key, doc), owners in meanings.items():
        row = [
            f"`{key}`",
            "" if key == "algo" else _defaults(owners),
            " ".join([doc, *_limits(next(iter(owners.values())))]),
        ]
        sections.setdefault(tuple(owners), []).append(row)

    parts = [
        f"# Settings reference\n\n{NOTICE}",
        "These are the defaults before any preset. [Settings](settings.md) says how to give them, and "
        "`python run.py list ALGO` prints one algorithm's as a config file.",
    ]
    titles = {tuple(fields): "All", tuple(registry.BUILT_IN): "All agents"}
    for names in sorted(sections, key=lambda names: -len(names)):
        parts += [
            f"## {titles.get(names, ', '.join(names))}",
            report.table(("setting", "default", "meaning"), sections[names]),
        ]
    return "\n\n".join(parts) + "\n"


def _defaults(owners: dict[str, Field]) -> str:
    spelled: dict[str, list[str]] = {}
    for name, field in owners.items():
        spelled.setdefault(dump({"x": plain(field.default)}).strip().removeprefix("x: "), []).append(name)
    common, *others = sorted(spelled, key=lambda text: -len(spelled[text]))
    return "; ".join([f"`{common}`", *(f"{', '.join(spelled[text])}: `{text}`" for text in others)])


def _limits(field: Field) -> list[str]:
    notes = []
    if choices := field.choices:
        notes.append(f"One of {', '.join(f'`{choice}`' for choice in choices)}.")
    if field.limits:
        notes.append(field.limits.capitalize() + ".")
    if field.needs:
        values = " or ".join(f"`{value}`" for value in field.needs[1:])
        other = "".join(f" or `{key}`" for key in field.or_needs)
        notes.append(f"Needs `{field.needs[0]}`{' to be ' + values if values else ''}{other}.")
    return notes + ([f"Not with `{field.unless}`."] if field.unless else [])


def stored(recipe: recipes.Recipe) -> Outcome:
    path = RESULTS / f"{recipe.name}.json"
    outcome = Outcome.read(recipe, path) if path.exists() else Outcome(recipe, recipe.sha256, [])
    if outcome.recipe_sha256 != recipe.sha256:
        sys.exit(f"{path} is from another version of its recipe. Remove it, and run the recipe again.")
    return outcome


def take(folder: Path) -> None:
    """A seed replaces a stored one of the same number, unless it has not come as far."""
    for recipe in recipes.shipped():
        if (path := folder / recipe.name / "result.json").exists():
            new = Outcome.read(recipe, path)
            if new.recipe_sha256 != recipe.sha256:
                sys.exit(f"{path} is from another version of its recipe.")
            both = sorted([*stored(recipe).seeds, *new.seeds], key=lambda s: (s.seed, s.score is not None, s.steps))
            (RESULTS / recipe.name).parent.mkdir(parents=True, exist_ok=True)
            seeds = list({seed.seed: seed for seed in both}.values())
            dataclasses.replace(new, seeds=seeds).write(RESULTS / f"{recipe.name}.json")


def groups() -> dict[str, list[Outcome]]:
    """By source: the recipe groups that share their first word."""
    outcomes = [stored(recipe) for recipe in recipes.shipped()]
    by_source = itertools.groupby(outcomes, key=lambda outcome: outcome.recipe.name.partition("/")[0].partition("-")[0])
    return {source: list(members) for source, members in by_source}


def _setups(outcomes: list[Outcome]) -> list[str]:
    """A sentence for each set of library versions, with the CPUs that ran it."""
    shown = ("tensorflow", "numpy", "gymnasium", "mujoco", "box2d")
    cpus: dict[str, set[str]] = {}
    for seed in (seed for outcome in outcomes for seed in outcome.seeds):
        versions = ", ".join(f"{name} {version}" for name, version in seed.versions.items() if name in shown)
        cpus.setdefault(versions, set()).add(seed.cpu)
    return [f"Runs with {versions} were made on {'; '.join(sorted(cpus[versions]))}." for versions in sorted(cpus)]


def results() -> str:
    found = groups()
    parts = [f"# Results\n\n{NOTICE}", (RESULTS / "introduction.md").read_text().strip()]
    parts += _setups([outcome for outcomes in found.values() for outcome in outcomes])
    for source, outcomes in found.items():
        parts.append((RESULTS / f"{source}.md").read_text().strip())
        if ran := [outcome for outcome in outcomes if outcome.seeds]:
            parts += [
                report.table(report.HEADER, list(map(report.cells, ran))),
                f"![Learning curves](results/{source}.png)",
            ]
        if rest := [outcome.recipe for outcome in outcomes if not outcome.seeds]:
            listed = ", ".join(f"`{recipe.name}`" for recipe in rest)
            parts.append(f"Not run, but known to start: {listed}.")
    return "\n\n".join(parts) + "\n"


def notebook() -> str:
    """The tutorial, with each block of Python as a cell."""
    cells: list[dict[str, Any]] = []
    for i, text in enumerate(re.split(r"```python\n(.*?)```", (HERE / "tutorial.md").read_text(), flags=re.DOTALL)):
        code: dict[str, Any] = {"cell_type": "code", "outputs": [], "execution_count": None}
        kind = code if i % 2 else {"cell_type": "markdown"}
        cells += [{"id": str(i), "metadata": {}, "source": text.strip().splitlines(True), **kind}] * bool(text.strip())
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    return json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": kernel, "cells": cells}, indent=1) + "\n"


def pages() -> dict[str, str]:
    api = api_reference.page(NOTICE)
    return {"reference.md": reference(), "api.md": api, "results.md": results(), "tutorial.ipynb": notebook()}


def draw() -> None:
    for source, outcomes in groups().items():
        if ran := [outcome for outcome in outcomes if outcome.seeds]:
            figure, panels = charts.panels(len(ran), 4.3 if len(ran) > 1 else 6, 2.9)
            for axes, outcome in zip(panels, ran, strict=True):
                report.draw(axes, outcome)
            charts.legend(figure, 4 if len(ran) > 2 else 2)
            charts.save(figure, RESULTS / f"{source}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--take", type=Path, metavar="DIR")
    if folder := parser.parse_args().take:
        take(folder)
    for name, text in pages().items():
        (HERE / name).write_text(text)
    draw()
