"""Update the parts of the docs that come from the code and from the result files.

    python docs/generate.py [--take DIR]

It writes reference.md, api.md, tutorial.ipynb, the learning curves of results.md, and the verdicts that `reproduce`
lists. In hand-written pages, it replaces what stands between `<!-- begin generated NAME -->` and
`<!-- end generated -->` (see page_tables.py).
--take first adds the seeds that `reproduce` has run in DIR to the files under docs/results/.
"""

import argparse
import dataclasses
import json
import re
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.path[:0] = str(HERE.parent), str(HERE)

from graphrl.algorithms import registry
from graphrl.config.fields import Field, fields_of
from graphrl.experiments import charts, recipes, report
from graphrl.experiments.recipe_result import RecipeResult

import api_reference
import page_tables

NOTICE = "<!-- Written by docs/generate.py. -->"


def reference() -> str:
    """Return the settings reference, which has a section for each set of algorithms that share some settings."""
    fields = {name: fields_of(cls.settings_class) for name, cls in registry.BY_NAME.items()}
    meanings: dict[tuple[str, str], dict[str, Field]] = {}
    for name, own in fields.items():
        for key, field in own.items():
            meanings.setdefault((key, field.doc), {})[name] = field
    sections: dict[tuple[str, ...], list[list[str]]] = {}
    for (key, _), owners in meanings.items():
        field = next(iter(owners.values()))
        meaning = " ".join([page_tables.doc_of(field), *_limits(field)])
        row = [f"`{key}`", "" if key == "algo" else _defaults(owners), meaning]
        sections.setdefault(tuple(owners), []).append(row)

    links = ", ".join(f"[{name}](algorithms/{name}.md#key-settings)" for name in registry.BUILT_IN)
    parts = [
        f"# Settings reference\n\n{NOTICE}",
        f"**Start with your algorithm's ten key settings:** {links}.",
        "This page lists every setting, under the algorithms that have it. The defaults apply unless a preset "
        "overrides them. [Settings](settings.md) explains how to change them, and `python run.py list ALGO` prints "
        "one algorithm's as a config file.",
    ]
    titles = {tuple(fields): "All", tuple(registry.BUILT_IN): "All agents"}
    for names in sorted(sections, key=lambda names: -len(names)):
        parts += [
            f"## {titles.get(names, ', '.join(names))}",
            report.table(("setting", "default", "meaning"), sections[names]),
        ]
    return "\n\n".join(parts) + "\n"


def _defaults(owners: dict[str, Field]) -> str:
    """Return the most common default, and then each other one with the algorithms that have it."""
    algos: dict[str, list[str]] = {}
    for name, field in owners.items():
        algos.setdefault(page_tables.default_of(field), []).append(name)
    common, *others = sorted(algos, key=lambda default: -len(algos[default]))
    return "; ".join([f"`{common}`", *(f"{', '.join(algos[default])}: `{default}`" for default in others)])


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
    if field.unless:
        notes.append(f"Not with `{field.unless}`.")
    return notes


def take(folder: Path) -> None:
    """Store the results in `folder`. Of two runs of one seed, the finished or longer one is kept."""
    for recipe in recipes.shipped():
        if (path := folder / recipe.name / "result.json").exists():
            new = RecipeResult.read(recipe, path)
            if new.recipe_sha256 != recipe.sha256:
                sys.exit(f"{path} is from another version of its recipe.")
            both = [*page_tables.stored_outcome(recipe).seeds, *new.seeds]
            both.sort(key=lambda seed: (seed.seed, seed.score is not None, seed.steps))
            (page_tables.RESULTS / recipe.name).parent.mkdir(parents=True, exist_ok=True)
            seeds = list({seed.seed: seed for seed in both}.values())
            dataclasses.replace(new, seeds=seeds).write(page_tables.RESULTS / f"{recipe.name}.json")


def notebook() -> str:
    """Return the tutorial as a notebook, with each block of Python as a code cell."""
    cells: list[dict[str, Any]] = []
    for i, text in enumerate(re.split(r"```python\n(.*?)```", (HERE / "tutorial.md").read_text(), flags=re.DOTALL)):
        code: dict[str, Any] = {"cell_type": "code", "outputs": [], "execution_count": None}
        kind = code if i % 2 else {"cell_type": "markdown"}
        if text.strip():
            cells.append({"id": str(i), "metadata": {}, "source": text.strip().splitlines(True), **kind})
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    return json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": kernel, "cells": cells}, indent=1) + "\n"


def with_tables(page: str, blocks: dict[str, str]) -> str:
    """Return a hand-written page with its generated blocks replaced."""
    text = (HERE / page).read_text()
    for name, block in blocks.items():
        before, begin, rest = text.partition(f"<!-- begin generated {name} -->")
        _, end, after = rest.partition("<!-- end generated -->")
        if not end:
            sys.exit(f"{page} lacks a block. Add <!-- begin generated {name} --> and <!-- end generated --> to it.")
        text = f"{before}{begin}\n\n{block}\n\n{end}{after}"
    return text


def pages() -> dict[str, str]:
    """Return the current text of each page that is generated in whole or in part, by its path from docs/."""
    whole = {"reference.md": reference(), "api.md": api_reference.page(NOTICE), "tutorial.ipynb": notebook()}
    whole["../configs/reproduce/results/verdicts.yaml"] = page_tables.verdicts_file()
    return whole | {page: with_tables(page, blocks) for page, blocks in page_tables.by_page().items()}


def draw_learning_curves() -> None:
    for source, outcomes in page_tables.outcomes_by_source().items():
        if ran := [outcome for outcome in outcomes if outcome.seeds]:
            figure, panels = charts.panels(len(ran), 4.3 if len(ran) > 1 else 6, 2.9)
            for axes, outcome in zip(panels, ran, strict=True):
                report.draw(axes, outcome)
            charts.legend(figure, 4 if len(ran) > 2 else 2)
            charts.save(figure, page_tables.RESULTS / f"{source}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--take", type=Path, metavar="DIR")
    if folder := parser.parse_args().take:
        take(folder)
    for name, text in pages().items():
        (HERE / name).write_text(text)
    draw_learning_curves()
