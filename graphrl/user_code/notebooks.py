"""Saving a class or function from a notebook or a main script to a file, so that a run can keep a copy of it.

The file holds the definition, and the imports, constants, functions and classes that it uses. A pickle would be
simpler, but would open only under the same version of Python.
"""

import ast
import dis
import functools
import hashlib
import inspect
import linecache
import logging
import os
import pickle
import re
import symtable
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from graphrl.core.errors import InputError, quoted
from graphrl.user_code import references
from graphrl.user_code.import_isolation import USER_PREFIX

FILE = "cells.py"

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_IMPLICIT_CLASS_ATTRIBUTES = ("__dict__", "__weakref__", "__module__", "__slotnames__", "__parameters__", "_abc_impl")


class UnsavableError(Exception):
    """An object cannot be saved to a file. The message is a clause that gives the reason."""


def save(obj: Any) -> str:
    """Save the object and return FILE.py:Name. Equal code gets the same path, so sweeps and resumes recognize it."""
    if "." in obj.__qualname__:
        raise UnsavableError("it is defined inside a function or a class")
    module = _ModuleBuilder()
    module.add(obj.__name__, obj)
    text = "\n\n\n".join(['"""Saved by graphrl from a notebook or a script."""', *module.statements()]) + "\n"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "graphrl").expanduser()
    file = cache / hashlib.sha256(text.encode()).hexdigest()[:12] / FILE
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        # Another process may be reading the file, so replace it atomically.
        with tempfile.NamedTemporaryFile("wb", dir=file.parent, delete=False) as draft:
            draft.write(text.encode())
        Path(draft.name).replace(file)
        copies = vars(references.import_file(file))
    except (OSError, InputError) as error:
        raise UnsavableError(str(error).rstrip(".")) from None
    for name, value in module.values.items():
        if not (value is copies.get(name) if name in module.imported else _matches(value, copies.get(name))):
            raise UnsavableError(f"{name} is no longer what its source says")
    return f"{file}:{obj.__name__}"


class _ModuleBuilder:
    """Collects the statements of `__main__` that an object depends on."""

    def __init__(self) -> None:
        self._main = vars(sys.modules["__main__"])
        cells = self._main.get("_ih") or [_read_source(self._main.get("__file__", ""))]  # `_ih` is IPython's history.
        self._nodes = [node for cell in cells for node in _top_level(cell)]
        self._imports = [ast.unparse(node) for node in self._nodes if getattr(node, "module", "") == "__future__"]
        self._definitions: list[str] = []
        self.values: dict[str, Any] = {}
        self.imported: set[str] = set()

    def statements(self) -> list[str]:
        imports = "\n".join(dict.fromkeys(self._imports))
        return [imports, *self._definitions] if imports else self._definitions

    def add(self, name: str, value: Any) -> None:
        if name in self.values:
            return
        self.values[name] = value
        if isinstance(value, type | FunctionType) and value.__module__ == "__main__":
            self._define(name, value)
        elif (literal := _literal(value)) is not None:
            if "_numpy." in literal:
                self._imports.append("import numpy as _numpy")
            self._definitions.append(f"{name} = {literal}")
        elif self._import(name):
            self.imported.add(name)
        else:
            raise UnsavableError(f"it uses {name}, which is neither plain data nor imported nor defined in a cell")

    def _import(self, name: str) -> bool:
        """Add the import statements that bind `name`, and return whether there are any."""
        imports = [node for node in self._nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        found = [(node, alias) for node in imports for alias in node.names if _bound_by(alias) == name]
        found = found or [(node, alias) for node in imports for alias in node.names if alias.name == "*"]
        for node, alias in found:
            if alias.name == "*" and not hasattr(sys.modules.get(getattr(node, "module", "")), name):
                continue
            is_submodule = isinstance(node, ast.Import) and not alias.asname
            if is_submodule or alias.name == "*" or alias is found[-1][1]:
                origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
                self._imports.append(f"{origin}import {name if alias.name == '*' else ast.unparse(alias)}")
        return bool(found)

    def _define(self, name: str, value: Any) -> None:
        own = [
            node
            for code in (function.__code__ for function in _functions(value))
            for node in _top_level(_read_source(code.co_filename))
            if any(getattr(part, "lineno", 0) == code.co_firstlineno for part in ast.walk(node))
        ]
        for nodes in (own, self._nodes):
            if found := [node for node in nodes if isinstance(node, _DEFINITIONS) and node.name == value.__name__]:
                break
        else:
            raise UnsavableError(f"the source of {name} cannot be found")
        source = ast.unparse(found[-1])
        for used in sorted(set(_global_names(symtable.symtable(source, FILE, "exec")))):
            if used in self._main and used != value.__name__ and not used.startswith("__"):
                self.add(used, self._main[used])
        self._definitions.append(source if name == value.__name__ else f"{source}\n{name} = {value.__name__}")


def _read_source(file: str) -> str:
    return "".join(linecache.getlines(file))


def _top_level(text: str) -> list[ast.stmt]:
    """Return the statements in module scope, including those under an `if`, a `with` or a `try`."""

    def within(node: ast.AST) -> Iterator[ast.stmt]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.stmt):
                yield child
            if not isinstance(child, (*_DEFINITIONS, ast.expr)):
                yield from within(child)

    try:
        return list(within(ast.parse(text)))
    except SyntaxError:  # A cell that never ran.
        return []


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_referenced() and symbol.is_global())
    for child in table.get_children():
        yield from _global_names(child)


def _literal(value: Any) -> str | None:
    """Return source code that evaluates to the value, or None if it is not plain data."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf" and np.isfinite(value).all():
        array = f"_numpy.array({value.ravel().tolist()!r}, {value.dtype.name!r}).reshape({value.shape})"
        return f"{array}[()]" if isinstance(value, np.generic) else array
    try:
        return repr(value) if _matches(value, ast.literal_eval(repr(value))) else None
    except (ValueError, SyntaxError):
        return None


def _functions(value: Any) -> list[FunctionType]:
    members = vars(value).values() if isinstance(value, type) else [value]
    return [inspect.unwrap(member) for member in members if isinstance(member, FunctionType)]


def _code_summary(code: CodeType) -> list[Any]:
    """Return the code's names, constants and operators. The rest of its bytecode varies with layout and imports."""
    operators = [(op.opname, op.arg) for op in dis.get_instructions(code) if re.search("_OP$|^UNARY", op.opname)]
    return [*code.co_names, *(x for x in code.co_consts if not isinstance(x, str) or "\n" not in x), *operators]


def _matches(live: Any, copy: Any) -> bool:
    """Return whether the saved copy matches the live object. A cell may have read a constant that changed later."""
    if isinstance(live, type) and live.__module__ == "__main__":
        members = [name for name, member in vars(live).items() if isinstance(member, FunctionType) or name[:2] != "__"]
        return isinstance(copy, type) and all(_matches(vars(live)[name], vars(copy).get(name)) for name in members)
    if type(live) is not type(copy):
        return type(live).__module__ == "__main__"  # The instance's class is compared separately.
    if isinstance(live, staticmethod | classmethod | property | functools.cached_property):
        wrapped = ("__func__", "fget", "fset", "func")
        return all(_matches(getattr(live, name, None), getattr(copy, name, None)) for name in wrapped)
    if isinstance(live, FunctionType):
        return _matches(*((f.__code__, f.__defaults__, f.__kwdefaults__) for f in (live, copy)))
    if isinstance(live, CodeType):
        return _matches(_code_summary(live), _code_summary(copy))
    if isinstance(live, list | tuple | dict):
        one, other = (list(x.items()) if isinstance(x, dict) else x for x in (live, copy))
        return len(one) == len(other) and all(map(_matches, one, other))
    if isinstance(live, int | float | str | bytes | set | np.ndarray | np.generic):
        return bool(np.array_equal(np.asarray(live), copy))
    return live is copy or not (inspect.ismodule(live) or isinstance(live, type))


def reference_to(obj: Any) -> str:
    """Return a name that settings can hold for a class or function. In this process, it loads that same object."""
    if not getattr(obj, "__name__", "").isidentifier():
        raise InputError(f"{quoted(obj)} has no name. Pass a class, or a function defined with def.")
    plain = f"{obj.__module__}:{obj.__name__}"
    is_importable = _is_importable(obj)
    if obj.__module__.startswith(USER_PREFIX) and is_importable:
        return f"{sys.modules[obj.__module__].__file__}:{obj.__name__}"
    # Everything that one factory makes has the same name, so a hash tells them apart.
    reference = plain if is_importable else f"{plain}#{hashlib.sha256(_fingerprint(obj, [])).hexdigest()[:10]}"
    if obj.__module__ == "__main__":
        try:
            reference = save(obj)
        except UnsavableError as error:
            _warn_once(f"{obj.__name__} cannot be saved with the run, because {error}. Only this program can open it.")
    if "#" in reference and not hasattr(sys.modules.get(obj.__module__), obj.__name__):
        references.register(plain, obj)  # A run without `InputRules.strict` has stored the name without its hash.
    references.register(reference, obj)
    return reference


def _is_importable(obj: Any) -> bool:
    return getattr(sys.modules.get(obj.__module__), obj.__name__, None) is obj


def _fingerprint(value: Any, ancestors: list[Any]) -> bytes:
    """Return bytes that tell apart objects of the same name, and are equal across processes where possible."""
    if any(value is outer for outer in ancestors):
        return b"itself"
    parts: Any
    if isinstance(value, type | FunctionType) and _is_importable(value):
        return f"{value.__module__}:{value.__name__}".encode()
    if isinstance(value, type):
        parts = value.__bases__, {name: x for name, x in vars(value).items() if name not in _IMPLICIT_CLASS_ATTRIBUTES}
    elif isinstance(value, FunctionType):
        captured = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
        parts = value.__code__, value.__defaults__, value.__kwdefaults__, captured
    elif isinstance(value, staticmethod | classmethod | property):
        parts = [getattr(value, name, None) for name in ("__func__", "fget")]
    elif isinstance(value, CodeType):
        parts = value.co_code, _code_summary(value)
    elif isinstance(value, list | tuple | dict):
        parts = list(value.items()) if isinstance(value, dict) else value
    else:
        try:
            return pickle.dumps(value)
        except Exception:  # Pickling can fail with any type of error.
            return str(value.__name__ if isinstance(value, ModuleType) else id(value)).encode()
    return hashlib.sha256(b"|".join(_fingerprint(part, [*ancestors, value]) for part in parts)).digest()


@functools.cache
def _warn_once(text: str) -> None:
    logging.getLogger("graphrl").warning("%s", text)
