"""Keeping users' text, such as labels and file names, from being read as Markdown or LaTeX."""

import re
import unicodedata

_LATEX = {
    **{char: "\\" + char for char in "#$%&_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # After a row's end, these would be its arguments.
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}",
}  # fmt: skip
_GREEK = re.compile(
    r"GREEK (SMALL LETTER (?!OMICRON)\w+|CAPITAL LETTER (GAMMA|DELTA|THETA|LAMDA|XI|PI|SIGMA|UPSILON|PHI|PSI|OMEGA))"
)


def escape_markdown(text: str) -> str:
    """Escape markup, HTML, formulas and links. An underscore within a word means nothing, and stays readable."""
    return re.sub(r"[\\`*\[\]<>|&$~@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[#+=-]", r"\\\g<0>", text)


def escape_latex(text: str) -> str:
    text = re.sub(r"([-',])(?=\1)", r"\1{}", "".join(map(_latex_character, text)))  # Two would form a ligature.
    return re.sub(r"(?<![^ (])-(?=\d)", "$-$", text)


def _latex_character(char: str) -> str:
    """Escape a character. pdfLaTeX has the Greek letters, which settings are often named by, only as symbols."""
    if _GREEK.fullmatch(name := unicodedata.name(char, "")) and name.count(" ") == 3:
        letter = name.split()[-1].replace("LAMDA", "LAMBDA")
        return rf"\ensuremath{{\{letter.title() if char.isupper() else letter.lower()}}}"
    return _LATEX.get(char, char)
