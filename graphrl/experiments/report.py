"""A recipe's result as a table row, a chart and a Markdown report."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes

from graphrl.experiments import charts, curves
from graphrl.experiments.escaping import escape_markdown
from graphrl.experiments.recipe_result import RecipeResult, curve_kind
from graphrl.experiments.recipes import Published
from graphrl.experiments.statistics import Estimate, estimate
from graphrl.experiments.verdict import MIN_SEEDS, margin, seeds_reaching
from graphrl.store import files

HEADER = ("recipe", "published", "graphrl (95% interval)", "each seed", "verdict")


def format_score(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 1000 else 1 if abs(value) >= 10 else 2}f}"


def format_estimate(ours: Estimate) -> str:
    mean, low, high = map(format_score, ours)
    return f"{mean} ({low} to {high})" if math.isfinite(ours.low) else mean


def format_published(published: Published) -> str:
    if published.mean is None:
        return "none"
    if published.spread is None or published.spread_over != "seeds":
        return format_score(published.mean)
    return f"{format_score(published.mean)} ± {format_score(published.spread)}"


def verdict_text(result: RecipeResult) -> str:
    if result.early_point:
        return f"{result.verdict} at step {result.early_point.step:,}"
    if result.verdict:
        return result.verdict
    if any(seed.failed for seed in result.seeds):
        return "none: a seed failed"
    if not result.finished:
        return f"unfinished, at step {max(seed.steps for seed in result.seeds):,}" if result.seeds else "not run"
    return "none: " + ("no figure" if result.recipe.published.mean is None else f"fewer than {MIN_SEEDS} seeds")


def _env_names(result: RecipeResult) -> str:
    envs = dict.fromkeys(seed.original_env or result.recipe.settings().env for seed in result.seeds)
    return " and ".join(envs)


def cells(result: RecipeResult) -> list[str]:
    """Return a recipe's row of the table whose columns are `HEADER`."""
    recipe, scores = result.recipe, result.scores
    ours = format_estimate(estimate(scores)) if scores else ""
    each = "; ".join(_seed_scores(result)) if scores or any(seed.failed for seed in result.seeds) else ""
    reaching = seeds_reaching(scores, result.published) if result.verdict else None
    share = "" if reaching is None else f"; {reaching} of {len(scores)} seeds reach it"
    return [recipe.name, format_published(result.published), ours, each, verdict_text(result) + share]


def _seed_scores(result: RecipeResult) -> list[str]:
    """Return each seed's score as text, or why it has none."""
    scores = dict(zip((seed.seed for seed in result.scored), map(format_score, result.scores), strict=True))
    return [scores.get(seed.seed, "failed" if seed.failed else "unfinished") for seed in result.seeds]


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Format a Markdown table."""
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows))


def draw(axes: Axes, result: RecipeResult) -> None:
    """Draw the learning curves. The scores get an axis of their own, since they may be another kind of return."""
    recipe, published, kind = result.recipe, result.published, curve_kind(result.recipe)
    seeds = [seed for seed in result.seeds if seed.curve]
    lines = [curves.extended_to(seed.as_curve, seed.steps) if kind == "training" else seed.as_curve for seed in seeds]
    for line in lines:
        axes.plot(*line, color="C0", linewidth=0.5, alpha=0.35)
    if lines:
        label = "mean over seeds, with its 95% interval" if len(lines) > 1 else "one seed"
        charts.draw_band(axes, curves.aggregate(lines), len(lines), label)
    points = [point for point in published.curve if point[0] <= max(seed.steps for seed in result.seeds)]
    if points and kind == recipe.protocol.returns:
        steps, means, spreads = zip(*points, strict=True)
        axes.errorbar(steps, means, spreads, fmt="s", color="C3", markersize=3, capsize=2, label="published curve")
    gap = " " if result.verdict else "\n"  # The reason for a missing verdict is too long for one line.
    verdict = verdict_text(result).replace("none: ", "no verdict, ")
    axes.set_title(f"{recipe.name}:{gap}{verdict}\n{_env_names(result)}", fontsize=10)
    axes.set(xlabel="steps", ylabel=f"{kind} return")
    _draw_scores(axes.inset_axes((1.03, 0, 0.13, 1), sharey=axes), result)
    ends = [] if published.mean is None else [published.mean + side * margin(published) for side in (-1, 1)]
    charts.set_y_limits(axes, lines, *result.scores, *ends)


def _draw_scores(axes: Axes, result: RecipeResult) -> None:
    published, scores = result.published, result.scores
    if published.mean is not None:
        tolerance = margin(published)
        axes.axhline(published.mean, color="C3", linestyle="--", label="published, with the margin")
        axes.axhspan(published.mean - tolerance, published.mean + tolerance, color="C3", alpha=0.1, linewidth=0)
    if scores:
        axes.plot([0.3] * len(scores), scores, "kx", markersize=5, label="each seed's score")
    if len(scores) > 1:
        ours = estimate(scores)
        axes.errorbar(0.7, ours.value, ours.high - ours.value, fmt="o", color="C0", markersize=4, capsize=2)
    axes.set(xlim=(0, 1), xticks=[])
    axes.tick_params(left=False, labelleft=False)
    axes.yaxis.set_label_position("right")
    axes.set_ylabel(f"score: {result.recipe.protocol.returns} return", fontsize=9)


def write(result: RecipeResult, folder: Path) -> None:
    """Write result.json, curves.png and report.md into `folder`."""
    recipe, published = result.recipe, result.published
    result.write(folder / "result.json")
    figure, (axes,) = charts.panels(1)
    draw(axes, result)
    charts.legend(figure, 2)
    charts.save(figure, folder / "curves.png")

    seeds = [
        [str(s.seed), score, f"{s.steps:,}", f"{s.minutes:g}", (s.weights_sha256 or "")[:16]]
        for s, score in zip(result.seeds, _seed_scores(result), strict=True)
    ]
    facts = [
        f"Source: {recipe.metadata.source or 'not given'}",
        f"Score: {recipe.protocol}.",
        "Too few runs have finished, so the scores are read from their curves." if result.early_point else "",
        f"Environment: {published.env or 'not given'} then, {_env_names(result)} now.",
        f"Runs behind the published figure: {published.seeds}." if published.seeds else "",
        f"Its deviation over {published.spread_over}: {format_score(published.spread)}." if published.spread else "",
        f"Margin: {format_score(margin(published))}." if published.mean is not None else "",
        *(f"Seed {seed.seed} is not exact: its manifest.json says why." for seed in result.seeds if not seed.exact),
    ]
    parts = [
        f"# {escape_markdown(recipe.name)}",
        table(HEADER, [[escape_markdown(recipe.name), *cells(result)[1:]]]),
        "![Learning curves](curves.png)",
        "The band and the table both give Student's 95% interval of the mean." if len(result.seeds) > 1 else "",
        "\n".join(f"- {fact}" for fact in facts if fact),
        "## Seeds",
        table(("seed", "score", "steps", "minutes", "weights"), seeds),
        "## Known differences",
        "\n".join(f"- {difference}" for difference in recipe.metadata.differences) or "The recipe names none.",
    ]
    files.write_text(folder / "report.md", "\n\n".join(filter(None, parts)) + "\n")
