"""Build the API reference from the docstrings."""

import inspect
import re
import textwrap
import types
from typing import Any

import graphrl
from graphrl import extend
from graphrl.api.analysis import Comparison
from graphrl.api.experiments import Reproduction
from graphrl.experiments.sweep import Rank, Ranking
from graphrl.inference.policy import TrainedPolicy
from graphrl.store.results import Evaluation, Run
from graphrl.training.check_env import Finding
from graphrl.training.verify import Verification

SECTIONS: dict[str, list[Any]] = {
    "Training": [graphrl.train, graphrl.resume, graphrl.verify, Verification, graphrl.check, Finding],
    "Runs": [graphrl.open_run, Run, graphrl.evaluate, Evaluation, graphrl.export, graphrl.collect],
    "Policies": [graphrl.load, TrainedPolicy],
    "Many runs": [graphrl.sweep, Ranking, Rank, graphrl.reproduce, Reproduction],
    "Plots and tables": [graphrl.plot, graphrl.compare, Comparison],
    "Other libraries": [graphrl.import_agent, graphrl.translate],
    "Errors": [graphrl.InputError, graphrl.RunError],
    "From graphrl.extend": [extend.Callback, *filter(inspect.isfunction, (getattr(extend, n) for n in extend.__all__))],
}


def page(notice: str) -> str:
    parts = [
        f"# API reference\n\n{notice}",
        "Functions are attributes of `graphrl`, except in the last section, and `__version__` is its version. "
        "[Python](python.md) shows them in use, and [Extending](extending.md) describes the base classes.",
    ]
    for title, objects in SECTIONS.items():
        parts += [f"## {title}", *(part for obj in objects for part in _entry(obj, obj.__name__, "###"))]
    return "\n\n".join(parts) + "\n"


def _entry(obj: Any, name: str, level: str) -> list[str]:
    """Return the paragraphs for a function, or for a class and its documented public members."""
    parts = [f"{level} `{name}`"]
    if inspect.isfunction(obj):
        bare = [p.replace(annotation=p.empty) for p in inspect.signature(obj).parameters.values() if p.name != "self"]
        call = textwrap.fill(f"{obj.__name__}{inspect.Signature(bare)}", 110, subsequent_indent="    ")
        parts.append(f"```text\n{call}\n```")
    parts += map(_paragraph, (inspect.getdoc(obj) or "").split("\n\n"))
    members = vars(obj) if inspect.isclass(obj) else {}
    for key, member in members.items():
        if not key.startswith("_") and isinstance(member, property | types.FunctionType) and member.__doc__:
            parts += _entry(member, f"{name}.{key}", "####")
    return parts


def _paragraph(text: str) -> str:
    """Convert a paragraph of a docstring to Markdown, in which `Args:` and `Attributes:` become tables."""
    title, _, body = text.partition("\n")
    if title == "Returns:":
        return f"**Returns:** {' '.join(body.split())}"
    if title not in ("Args:", "Attributes:"):
        return text
    rows = (entry.partition(": ") for entry in re.split(r"\n    (?=\S)", f"\n{body}")[1:])
    head = f"| {'argument' if title == 'Args:' else 'attribute'} | meaning |\n| --- | --- |\n"
    return head + "\n".join(f"| `{name}` | {' '.join(meaning.split())} |" for name, _, meaning in rows)
