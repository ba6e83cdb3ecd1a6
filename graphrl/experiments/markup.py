"""Captioned tables as plain text, Markdown and LaTeX. Whatever a cell holds comes out as that text."""

from __future__ import annotations

import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphrl.experiments import report
from graphrl.experiments.escaping import escape_latex, escape_markdown

_LATEX_ROWS, _LATEX_COLUMNS = 36, 5


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # The others hold numbers.


def as_text(tables: Sequence[Table], notes: Sequence[str]) -> str:
    parts = [f"{textwrap.fill(caption, 120)}\n{report.text_table(header, rows)}" for caption, header, rows, _ in tables]
    return "\n\n".join(filter(None, [*parts, "\n".join(f"Note: {note}" for note in notes)]))


def as_markdown(tables: Sequence[Table], notes: Sequence[str]) -> str:
    parts = []
    for table in tables:
        header, *rows = ([*map(escape_markdown, row)] for row in (table.header, *table.rows))
        parts += [escape_markdown(table.caption), report.table(header, rows)]
    return "\n\n".join([*parts, *(f"Note: {escape_markdown(note)}" for note in notes)]) + "\n"


def as_latex(tables: Sequence[Table], notes: Sequence[str]) -> str:
    """Return floats to `\\input` into a paper. A table that is wider than the text is scaled down."""
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in (part for whole in tables for part in _fitted_to_pages(whole)):
        header, *rows = (" & ".join(map(escape_latex, row)) + r" \\" for row in (table.header, *table.rows))
        lines += [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{escape_latex(table.caption)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{('l' * table.text_columns).ljust(len(table.header), 'r')}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
            "",
        ]
    # The notes go inside the last float, or LaTeX would move the tables away from them.
    lines[-2:-2] = [rf"\par\smallskip\raggedright\footnotesize Note: {escape_latex(note)}" for note in notes]
    return "\n".join(lines)


def _fitted_to_pages(table: Table) -> Iterator[Table]:
    """Split a table, because a float cannot break across pages, and a wide one would shrink until it is illegible."""
    count = len(table.header) - 1
    width = math.ceil(count / math.ceil(count / _LATEX_COLUMNS))
    for left, top in itertools.product(range(1, count + 1, width), range(0, len(table.rows), _LATEX_ROWS)):
        cells = (table.header, *table.rows[top : top + _LATEX_ROWS])
        header, *rows = ([row[0], *row[left : left + width]] for row in cells)
        yield Table("Continued." if top or left > 1 else table.caption, header, rows, table.text_columns)
