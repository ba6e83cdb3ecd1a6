"""An outcome in words, and as a chart."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes

from graphrl.experiments import charts, curves
from graphrl.experiments.outcome import Outcome, curve_shows
from graphrl.experiments.recipes import Published
from graphrl.experiments.statistics import Estimate, estimate
from graphrl.experiments.verdict import MIN_SEEDS, margin, seeds_reaching
from graphrl.store import files

HEADER = ("recipe", "published", "graphrl (95% interval)", "each seed", "verdict")


def number(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 1000 else 1 if abs(value) >= 10 else 2}f}"


def with_interval(ours: Estimate) -> str:
    return number(ours.mean) + (f" ({number(ours.low)} to {number(ours.high)})" if math.isfinite(ours.low) else "")


def figure_of(published: Published) -> str:
    if published.mean is None:
        return "none"
    shown = published.spread is not None and published.spread_over == "seeds"
    return number(published.mean) + (f" ± {number(published.spread or 0)}" if shown else "")


def verdict_of(outcome: Outcome) -> str:
    if outcome.verdict:
        return outcome.verdict
    if any(seed.failed for seed in outcome.seeds):
        return "none: a seed failed"
    if not outcome.finished:
        return f"unfinished, at step {max(seed.steps for seed in outcome.seeds):,}" if outcome.seeds else "not run"
    return "none: " + ("no figure" if outcome.recipe.published.mean is None else f"fewer than {MIN_SEEDS} seeds")


def ran_on(outcome: Outcome) -> str:
    envs = dict.fromkeys(seed.original_env or outcome.recipe.settings().env for seed in outcome.seeds)
    return " and ".join(envs)


def cells(outcome: Outcome) -> list[str]:
    """A row under `HEADER`."""
    recipe, scores = outcome.recipe, outcome.scores
    ours = with_interval(estimate(scores)) if scores else ""
    each = "; ".join(_scores(outcome)) if scores or any(seed.failed for seed in outcome.seeds) else ""
    reaching = seeds_reaching(scores, recipe.published) if outcome.verdict else None
    share = "" if reaching is None else f"; {reaching} of {len(scores)} seeds reach it"
    return [recipe.name, figure_of(recipe.published), ours, each, verdict_of(outcome) + share]


def _scores(outcome: Outcome) -> list[str]:
    """A word or a number for every seed."""
    scores = dict(zip((seed.seed for seed in outcome.finished), map(number, outcome.scores), strict=True))
    return [scores.get(seed.seed, "failed" if seed.failed else "unfinished") for seed in outcome.seeds]


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows))


def draw(axes: Axes, outcome: Outcome) -> None:
    """The curves, and beside them the scores, which may be of another kind of return."""
    recipe, published, shown = outcome.recipe, outcome.recipe.published, curve_shows(outcome.recipe)
    lines = [curves.held(s.line, s.steps) if shown == "training" else s.line for s in outcome.seeds if s.curve]
    for line in lines:
        axes.plot(*line, color="C0", linewidth=0.5, alpha=0.35)
    if lines:
        label = "mean over seeds, with its 95% interval" if len(lines) > 1 else "one seed"
        charts.draw_band(axes, curves.join(lines), len(lines), label)
    points = [point for point in published.curve if point[0] <= max(seed.steps for seed in outcome.seeds)]
    if points and shown == recipe.protocol.returns:
        steps, means, spreads = zip(*points, strict=True)
        axes.errorbar(steps, means, spreads, fmt="s", color="C3", markersize=3, capsize=2, label="published curve")
    gap = " " if outcome.verdict else "\n"  # Why there is no verdict takes more room than a narrow panel has.
    verdict = verdict_of(outcome).replace("none: ", "no verdict, ")
    axes.set_title(f"{recipe.name}:{gap}{verdict}\n{ran_on(outcome)}", fontsize=10)
    axes.set(xlabel="steps", ylabel=f"{shown} return")
    _draw_scores(axes.inset_axes((1.03, 0, 0.13, 1), sharey=axes), outcome)
    ends = [] if published.mean is None else [published.mean + side * margin(published) for side in (-1, 1)]
    charts.frame(axes, lines, *outcome.scores, *ends)


def _draw_scores(axes: Axes, outcome: Outcome) -> None:
    published, scores = outcome.recipe.published, outcome.scores
    if published.mean is not None:
        reach = margin(published)
        axes.axhline(published.mean, color="C3", linestyle="--", label="published, with the margin")
        axes.axhspan(published.mean - reach, published.mean + reach, color="C3", alpha=0.1, linewidth=0)
    if scores:
        axes.plot([0.3] * len(scores), scores, "kx", markersize=5, label="each seed's score")
    if len(scores) > 1:
        ours = estimate(scores)
        axes.errorbar(0.7, ours.mean, ours.high - ours.mean, fmt="o", color="C0", markersize=4, capsize=2)
    axes.set(xlim=(0, 1), xticks=[])
    axes.tick_params(left=False, labelleft=False)
    axes.yaxis.set_label_position("right")
    axes.set_ylabel(f"score: {outcome.recipe.protocol.returns} return", fontsize=9)


def write(outcome: Outcome, folder: Path) -> None:
    """result.json, curves.png and report.md."""
    recipe, published = outcome.recipe, outcome.recipe.published
    outcome.write(folder / "result.json")
    figure, (axes,) = charts.panels(1)
    draw(axes, outcome)
    charts.legend(figure, 2)
    charts.save(figure, folder / "curves.png")

    seeds = [
        [str(s.seed), score, f"{s.steps:,}", f"{s.minutes:g}", (s.weights_sha256 or "")[:16]]
        for s, score in zip(outcome.seeds, _scores(outcome), strict=True)
    ]
    facts = [
        f"Source: {recipe.about.source or 'not given'}",
        f"Score: {recipe.protocol}.",
        f"Environment: {published.env or 'not given'} then, {ran_on(outcome)} now.",
        *([f"Runs behind the published figure: {published.seeds}."] if published.seeds else []),
        *([f"Its deviation over {published.spread_over}: {number(published.spread)}."] if published.spread else []),
        *([f"Margin: {number(margin(published))}."] if published.mean is not None else []),
        *(f"Seed {seed.seed} is not exact: its manifest.json says why." for seed in outcome.seeds if not seed.exact),
    ]
    parts = [
        f"# {recipe.name}",
        table(HEADER, [cells(outcome)]),
        "![Learning curves](curves.png)",
        *["The band and the table both give Student's 95% interval of the mean."] * (len(outcome.seeds) > 1),
        "\n".join(f"- {fact}" for fact in facts),
        "## Seeds",
        table(("seed", "score", "steps", "minutes", "weights"), seeds),
        "## Known differences",
        "\n".join(f"- {difference}" for difference in recipe.about.differences) or "The recipe names none.",
    ]
    files.write_text(folder / "report.md", "\n\n".join(parts) + "\n")
