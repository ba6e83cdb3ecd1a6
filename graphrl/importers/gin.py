"""Reading gin files as data. Nothing that a file imports or refers to is loaded or called."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from graphrl.core.errors import InputError, quoted

MAX_BYTES, MAX_FILES, MAX_STATEMENT = 1_000_000, 20, 10_000

_NAME = r"[A-Za-z_][A-Za-z0-9_./]*+"
_TOKEN = re.compile(
    r"""(?P<text>'''(?:\\.|[^\\])*?'''|\"""(?:\\.|[^\\])*?\"""|'(?:\\.|[^\\'\n])*+'|"(?:\\.|[^\\"\n])*+")"""
    rf"|(?P<comment>#[^\n]*+|\\\n)|(?P<macro>%{_NAME})|(?P<reference>@{_NAME})(?P<called>[ \t]*+\([ \t]*+\))?"
    r"|(?P<quote>['\"])|[\w \t]++|.",
    re.DOTALL,
)
_IMPORT = re.compile(rf"(from\s+{_NAME}\s+)?import\s+{_NAME}(\s+as\s+{_NAME})?")
_STATEMENT = re.compile(rf"({_NAME})\s*+(?:=(.*)|(:))", re.DOTALL)


class Reference(NamedTuple):
    """`@scope/module.name`, which is `called` if parentheses follow it."""

    scope: str
    name: str  # Without the module.
    called: bool

    def __repr__(self) -> str:
        return f"@{self.name}{'()' if self.called else ''}"


class Constant(NamedTuple):
    """`%module.NAME`, where no macro has that name. Its value is defined in Python code."""

    path: str

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    def __repr__(self) -> str:
        return f"%{self.path}"


class Key(NamedTuple):
    """What a binding sets. Gin lets any part of a configurable's module be left out, so the module is dropped."""

    configurable: str
    parameter: str
    scope: str = ""

    def __str__(self) -> str:
        return f"{self.scope}{'/' if self.scope else ''}{self.configurable}.{self.parameter}"


def read(path: Path) -> dict[Key, Any]:
    """Return the bindings of a file and of those that it includes, with macros expanded. The last binding wins."""
    bindings: dict[Key, Any] = {}
    macros: dict[str, Any] = {}
    for name, value in _assignments(path, []):
        scope, _, selector = name.rpartition("/")
        if "." not in selector or selector in ("macro.value", "gin.macro.value"):
            macros[scope if "." in selector else name] = value
        else:
            configurable, parameter = selector.split(".")[-2:]
            bindings[Key(configurable, parameter, scope)] = value

    def follow(value: Any) -> Any:
        for _ in range(MAX_FILES):
            if not (isinstance(value, Constant) and value.path in macros):
                return value
            value = macros[value.path]
        raise InputError(f"{path}: the macro {quoted(value)} is defined by itself or too indirectly. Give it a value.")

    def expand(value: Any) -> Any:
        """Expand a value and its entries. Going deeper would let a few lines stand for billions of values."""
        return tuple(map(follow, value)) if type(value := follow(value)) is tuple else value

    return {key: expand(value) for key, value in bindings.items()}


def _assignments(path: Path, files: list[Path]) -> Iterator[tuple[str, Any]]:
    """Yield each assignment's full name and its value. `files` collects the files that have been opened."""
    files.append(path)
    block = ""
    for line, statement in _statements(_read_text(path), path):
        where, is_indented, statement = f"{path}, line {line}", statement[0].isspace(), statement.strip()
        block = block if is_indented else ""
        if match := _STATEMENT.fullmatch(statement):
            if match[3]:  # `Name:` opens a block of indented parameters.
                block = match[1] + "."
            else:
                yield block + match[1], _parse_value(match[2], where)
        elif match := re.fullmatch(r"include\s*(['\"].*)", statement):
            if len(files) >= MAX_FILES:
                raise InputError(f"{where}: over {MAX_FILES} files are included. Check that none includes itself.")
            yield from _assignments(_included_file(_parse_value(match[1], where), path, where), files)
        elif not _IMPORT.fullmatch(statement):
            raise InputError(f"{where} is not a gin binding. Write it as in DQNAgent.gamma = 0.99, in a UTF-8 file.")


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, which is too large for gin. Check that it is the file you meant.")
    return text.replace("\N{NO-BREAK SPACE}", " ")


def _included_file(name: Any, including: Path, where: str) -> Path:
    """Find an included file. Gin looks in the working directory, which was usually a folder above the file."""
    if isinstance(name, str) and re.fullmatch(r"[^\0]{1,250}\.gin", name):
        for folder in (Path(), *including.absolute().parents):
            if (folder / name).is_file():
                return folder / name
    raise InputError(f"{where}: there is no gin file {quoted(name)} in the working directory or above {including}.")


def _statements(text: str, path: Path) -> Iterator[tuple[int, str]]:
    """Yield each statement and its first line. Comments are removed, and references are written as Python calls."""
    parts: list[str] = []
    line = first_line = 1
    depth = size = 0
    for token in _TOKEN.finditer(text + "\n"):
        line += token[0].count("\n")
        if token[0] == "\n" and depth <= 0:
            if (statement := "".join(parts)).strip():
                yield first_line, statement
            parts, first_line, depth, size = [], line, 0, 0
        elif not token["comment"]:
            depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
            size += len(token[0])
            if token["quote"]:
                raise InputError(f"{path}, line {line}: a quotation mark is not closed. Close it.")
            if size > MAX_STATEMENT:
                raise InputError(f"{path}, line {first_line} is over {MAX_STATEMENT:,} characters. Check its brackets.")
            name = token["macro"] or token["reference"]
            parts.append(f" _({name + '()' * bool(token['called'])!r}) " if name else token[0])
    if parts:
        raise InputError(f"{path}, line {first_line}: a bracket is not closed. Close it.")


def _parse_value(source: str, where: str) -> Any:
    try:
        return _literal(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError(
            f"{where}: the value is not a number, quoted text, True, False, None, a list, an @reference or a %macro. "
            "Write it as one of those."
        ) from None


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Call(ast.Name("_"), [ast.Constant(str(text))]) if re.fullmatch(rf"[%@]{_NAME}(\(\))?", text):
            scope, _, selector = text[1:].removesuffix("()").rpartition("/")
            reference = Reference(scope, selector.rpartition(".")[2], text.endswith("()"))
            return reference if text[0] == "@" else Constant(text[1:])
        case ast.List(items) | ast.Tuple(items):
            return tuple(map(_literal, items))
        case ast.Dict(keys, values) if None not in keys:
            return {_literal(key): _literal(value) for key, value in zip(keys, values, strict=True) if key}
    if isinstance(value := ast.literal_eval(node), set) or (isinstance(value, int) and value.bit_length() > 64):
        raise ValueError
    return value
