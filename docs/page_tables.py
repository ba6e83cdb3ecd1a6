"""The generated tables within the hand-written pages: key settings, speed and reproduced results."""

import collections
import functools
import itertools
import json
import re
import runpy
from pathlib import Path
from statistics import median
from typing import Any

from graphrl.algorithms import registry
from graphrl.config.fields import Field, fields_of, plain
from graphrl.config.yaml_files import dump
from graphrl.experiments import recipes, report
from graphrl.experiments.recipe_result import RecipeResult
from graphrl.experiments.statistics import estimate

DOCS = Path(__file__).resolve().parent
RESULTS, BENCHMARKS = DOCS / "results", DOCS.parent / "benchmarks"
WORKLOADS = runpy.run_path(str(BENCHMARKS / "workloads.py"))["WORKLOADS"]
PEERS = runpy.run_path(str(BENCHMARKS / "peers.py"))["NAMES"]


def by_page() -> dict[str, dict[str, str]]:
    """Return the text of each generated block, by the page's path from docs/ and the block's name."""
    speeds, outcomes = json.loads((BENCHMARKS / "results" / "speed.json").read_text()), outcomes_by_source()
    everything = [outcome for group in outcomes.values() for outcome in group]
    return {
        "../README.md": {"fastest-peers": fastest_peers(speeds), "verdicts": verdict_counts(everything)},
        "performance.md": {"speed": speed(speeds), "one-process": one_process(speeds), "phases": phases(speeds)},
        "results.md": {source: reruns(source, group) for source, group in outcomes.items()}
        | {"peer-scores": peer_scores(), "hardware": hardware(everything)},
        **{f"algorithms/{name}.md": {"key-settings": key_settings(name)} for name in registry.BUILT_IN},
    }


def default_of(field: Field) -> str:
    """Return a setting's default as a config file would have it."""
    return dump({"x": plain(field.default)}).strip().removeprefix("x: ")


def doc_of(field: Field) -> str:
    return field.doc.replace("|", r"\|")  # A bare bar would end the table's cell.


def key_settings(algo: str) -> str:
    fields = fields_of(registry.BUILT_IN[algo].settings_class)
    rows = [
        [f"`{key}`", f"`{default_of(fields[key])}`", doc_of(fields[key])]
        for key in registry.BUILT_IN[algo].key_settings
    ]
    return (
        f"{report.table(('setting', 'default', 'meaning'), rows)}\n\n"
        "Change one with `--set KEY=VALUE`. An environment's [preset](../settings.md#sources) overrides these "
        f"defaults.\n`python run.py list {algo}` and the [reference](../reference.md) show all settings."
    )


def _rates(measurements: list[dict[str, Any]]) -> list[float]:
    return [one["steps_per_second"] for one in measurements]


def _speed_cell(measurements: list[dict[str, Any]]) -> str:
    rates = _rates(measurements)
    return f"{median(rates):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})" if rates else ""


def _fastest_peer(results: dict[str, Any]) -> tuple[str, str]:
    """Return the name of the fastest peer on one workload, and graphrl's speed as a multiple of that peer's."""
    rate, peer = max((median(_rates(results[peer])), peer) for peer in PEERS if peer in results)
    return PEERS[peer], f"{median(_rates(results['graphrl'])) / rate:.2f}"


def fastest_peers(speeds: dict[str, Any]) -> str:
    rows = [[work.title, *_fastest_peer(speeds[name])] for name, work in WORKLOADS.items()]
    return report.table(("workload", "fastest other library", "graphrl's speed, as a multiple"), rows)


def speed(speeds: dict[str, Any]) -> str:
    rows = []
    for name in WORKLOADS:
        cells = [_speed_cell(speeds[name].get(library, [])) for library in ("graphrl", *PEERS)]
        rows.append([f"`{name}`", *cells, _fastest_peer(speeds[name])[1]])
    return report.table(("workload", "graphrl", *PEERS.values(), "ratio"), rows)


def one_process(speeds: dict[str, Any]) -> str:
    names = [name for name, work in WORKLOADS.items() if "one-process" in work.variants]
    rows = [[f"`{name}`", _speed_cell(speeds[name]["one-process"])] for name in names]
    return report.table(("workload", "graphrl with `env_processes: 0`"), rows)


def phases(speeds: dict[str, Any]) -> str:
    columns, rows = ("environment", "acting", "sampling", "updating", "waiting"), []
    for name, work in WORKLOADS.items():
        measurements = speeds[name]["graphrl"]
        seconds = [median(one["phases"][phase] for one in measurements) / work.steps for phase in columns]
        peak_mb = max(one["peak_mb"] for one in measurements)
        rows.append([f"`{name}`", *(f"{1e6 * part:,.0f}" for part in seconds), f"{peak_mb:,.0f}"])
    return report.table(("workload", *columns, "peak memory, MB"), rows)


def stored_outcome(recipe: recipes.Recipe) -> RecipeResult:
    path = RESULTS / f"{recipe.name}.json"
    outcome = RecipeResult.read(recipe, path) if path.exists() else RecipeResult(recipe, recipe.sha256, [])
    if outcome.recipe_sha256 != recipe.sha256:
        raise SystemExit(f"{path} is from another version of its recipe. Remove it, and run the recipe again.")
    return outcome


def outcomes_by_source() -> dict[str, list[RecipeResult]]:
    """Group the stored outcomes by the first word of their recipes' names, such as `zoo`."""
    outcomes = map(stored_outcome, recipes.shipped())
    groups = itertools.groupby(outcomes, key=lambda outcome: re.split("[-/]", outcome.recipe.name)[0])
    return {source: list(group) for source, group in groups}


def row_with_peer(outcome: RecipeResult) -> list[str]:
    """Return a recipe's row, with the original library's rerun after the verdict. A `worse` must have one."""
    *cells, verdict = report.cells(outcome)
    if peer := peer_reruns().get(outcome.recipe.name):
        verdict += (
            f"; [{peer['library']}](#the-original-libraries) scores {report.format_estimate(estimate(peer['scores']))}"
        )
    elif outcome.verdict == "worse":
        raise SystemExit(f"{outcome.recipe.name} is worse. Rerun its original library, and add that to peers.json.")
    return [*cells, verdict]


def verdicts_file() -> str:
    outcomes = [outcome for group in outcomes_by_source().values() for outcome in group if outcome.seeds]
    lines = [f"{outcome.recipe.name}: {json.dumps(report.verdict_text(outcome))}\n" for outcome in outcomes]
    return "".join(["# Written by docs/generate.py.\n", *lines])


def reruns(source: str, outcomes: list[RecipeResult]) -> str:
    ran, parts = [outcome for outcome in outcomes if outcome.seeds], []
    if ran:
        parts.append(report.table(report.HEADER, list(map(row_with_peer, ran))))
        parts.append(f"![Learning curves](results/{source}.png)")
    if len(ran) < len(outcomes):
        parts.append(f"{len(outcomes) - len(ran)} of this source's {len(outcomes)} recipes have not been run.")
    return "\n\n".join(parts)


def verdict_counts(outcomes: list[RecipeResult]) -> str:
    counts = collections.Counter(outcome.verdict for outcome in outcomes if outcome.seeds)
    return (
        f"Of its {len(outcomes)} recipes, {counts.total()} have been run. The verdict is *matches* for "
        f"{counts['matches']}, *better* for {counts['better']}, *worse* for {counts['worse']} and *unclear* for "
        f"{counts['unclear']}."
    ) + (f"\nToo few finished seeds leave {counts[None]} without a verdict." if counts[None] else "")


@functools.cache
def peer_reruns() -> dict[str, Any]:
    return dict(json.loads((RESULTS / "peers.json").read_text())["reruns"])


def peer_scores() -> str:
    rows = [
        [name, peer["library"], "; ".join(map(report.format_score, peer["scores"]))]
        for name, peer in peer_reruns().items()
    ]
    return report.table(("recipe", "library", "each seed, from 0"), rows)


def hardware(outcomes: list[RecipeResult]) -> str:
    """Return a sentence for each set of package versions, with the CPUs that ran it."""
    shown = ("tensorflow", "numpy", "gymnasium", "mujoco", "box2d")
    cpus = collections.defaultdict(set)
    for seed in (seed for outcome in outcomes for seed in outcome.seeds):
        versions = ", ".join(f"{name} {version}" for name, version in seed.versions.items() if name in shown)
        cpus[versions].add(seed.cpu)
    return "\n\n".join(f"Runs with {key} were made on {'; '.join(sorted(cpus[key]))}." for key in sorted(cpus))
