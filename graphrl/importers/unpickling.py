"""Reading pickles without running them. No other module unpickles another library's file.

A pickle is a program: it names functions and calls them. Here a name only becomes a `Name` and a call only a `Call`,
which are inert records. Nothing that a file names is imported or called. Arrays are built from their bytes.
"""

from __future__ import annotations

import io
import math
import pickle
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from graphrl.store.limits import MAX_DEPTH, MAX_OPCODES, UnreadableError, array_from


@dataclass(eq=False, repr=False)
class Name:
    """A reference to a class or function, as `module.name`."""

    path: str

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]


@dataclass(eq=False, repr=False)
class Call:
    """A call that was not made, with the state, dict entries and list items that the pickle gave to its result."""

    callee: Any
    args: Any
    state: Any = None
    entries: dict[Any, Any] = field(default_factory=dict)
    items: list[Any] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The name of the class or function that it would have called."""
        return self.callee.name if isinstance(self.callee, Name) else ""


def loads(stream: bytes | io.BytesIO, persistent: Callable[[Any], Any] | None = None) -> Any:
    """Read a pickle as plain values, arrays, `Name`s and `Call`s. `persistent` resolves PyTorch's persistent ids."""
    unpickler = _Unpickler(io.BytesIO(stream) if isinstance(stream, bytes) else stream, persistent)
    return _resolve(unpickler.load(), {}, 0)


class _Opcodes(dict[int, Callable[[Any], None]]):
    """The handler of each opcode. The unpickler looks one up for every step, so the steps are counted here."""

    _steps = 0

    def __getitem__(self, code: int) -> Callable[[Any], None]:
        self._steps += 1
        if self._steps > MAX_OPCODES:
            raise UnreadableError(f"its pickle has more than the limit of {MAX_OPCODES:,} steps")
        if not (handler := self.get(code)):
            raise UnreadableError("it is not a pickle, or it is damaged")
        return handler


class _Unpickler(pickle._Unpickler):
    """The standard library's pure-Python unpickler, with each opcode that would call something building a record."""

    stack: list[Any]
    memo: dict[int, Any]
    read: Callable[[int], bytes]
    pop_mark: Callable[[], list[Any]]
    _OVERRIDES: ClassVar[dict[bytes, str]] = {
        pickle.REDUCE: "_call", pickle.NEWOBJ: "_call", pickle.NEWOBJ_EX: "_call_with_keywords", pickle.BUILD: "_build",
        pickle.APPEND: "_append", pickle.APPENDS: "_appends", pickle.ADDITEMS: "_appends", pickle.SETITEM: "_setitem",
        pickle.SETITEMS: "_setitems", pickle.DICT: "_dict", pickle.EMPTY_SET: "load_empty_list",
        pickle.FROZENSET: "load_list", pickle.BYTEARRAY8: "load_binbytes8", pickle.PUT: "_put",
    }  # fmt: skip

    def __init__(self, file: io.BytesIO, persistent: Callable[[Any], Any] | None) -> None:
        super().__init__(file, encoding="latin1")
        self._file, self._persistent = file, persistent
        # The EXT opcodes are left out, because they look up objects in copyreg's registry.
        handlers = {code: f for code, f in pickle._Unpickler.dispatch.items() if "ext" not in f.__name__}
        handlers |= {code[0]: getattr(type(self), name) for code, name in self._OVERRIDES.items()}
        self.dispatch = _Opcodes(handlers)  # type: ignore[misc]

    def find_class(self, module: str, name: str) -> Name:
        return Name(f"{module[:200]}.{name[:200]}")

    def persistent_load(self, pid: Any) -> Any:
        if self._persistent is None:
            raise UnreadableError("its pickle refers to data outside it")
        return self._persistent(pid)

    def _instantiate(self, callee: Any, args: Any) -> None:
        self.stack.append(Call(callee, tuple(args)))

    def _call(self) -> None:
        args = self.stack.pop()
        self.stack[-1] = call = Call(self.stack[-1], args)
        match call.name, args:  # cloudpickle fills in a function or class by a call whose result the pickle drops.
            case "_function_setstate" | "_class_setstate", (Call() as target, state):
                target.state = state

    def _call_with_keywords(self) -> None:
        self.stack.pop()
        self._call()

    def _build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if not isinstance(target, Call):
            raise UnreadableError("it is a damaged pickle")
        target.state = state
        if target.name == "NumpyArrayWrapper":  # joblib writes the array's bytes into the stream at this point.
            dtype, shape = _dtype(state["dtype"]), state["shape"]
            if state.get("numpy_array_alignment_bytes"):
                self._file.read(self._file.read(1)[0])
            size = math.prod(size for size in shape[:8] if type(size) is int) * dtype.itemsize
            self.stack[-1] = array_from(self._file.read(size), dtype, shape, fortran=state["order"] == "F")

    def _append(self) -> None:
        self._extend([self.stack.pop()])

    def _appends(self) -> None:
        self._extend(self.pop_mark())

    def _extend(self, items: list[Any]) -> None:
        target = self.stack[-1]
        list.extend(target.items if isinstance(target, Call) else target, items)

    def _setitem(self) -> None:
        value, key = self.stack.pop(), self.stack.pop()
        self._update([key, value])

    def _setitems(self) -> None:
        self._update(self.pop_mark())

    def _dict(self) -> None:
        items = self.pop_mark()
        self.stack.append({})
        self._update(items)

    def _update(self, items: list[Any]) -> None:
        target = self.stack[-1]
        pairs = zip(map(_key, items[::2]), items[1::2], strict=True)
        dict.update(target.entries if isinstance(target, Call) else target, pairs)

    def _put(self) -> None:
        self.memo[int(self._file.readline()) % (1 << 32)] = self.stack[-1]


def _key(key: Any) -> Any:
    """Replace any dict key that is not simple. Hashing a nested tuple or a crafted integer can take unbounded time."""
    simple = isinstance(key, str | bytes | None) or (isinstance(key, int) and key.bit_length() < 60)
    return key if simple else object()


def _resolve(value: Any, done: dict[int, tuple[Any, Any]], depth: int) -> Any:
    """Apply `_evaluate` to every call in `value`. `done` has the results by id, so a shared object is visited once."""
    if not isinstance(value, list | tuple | dict | Call):
        return value
    if id(value) not in done:
        if depth > MAX_DEPTH:
            raise UnreadableError(f"its pickle is nested deeper than the limit of {MAX_DEPTH} levels")
        done[id(value)] = value, None  # A cyclic reference resolves to None.
        if isinstance(value, Call):
            result = _evaluate(Call(*(_resolve(part, done, depth + 1) for part in vars(value).values())))
        elif isinstance(value, dict):
            result = {key: _resolve(item, done, depth + 1) for key, item in value.items()}
        else:
            result = type(value)(_resolve(item, done, depth + 1) for item in value)
        done[id(value)] = value, result
    return done[id(value)][1]


def _evaluate(call: Call) -> Any:
    """Return the array, number, bytes or dict that a call stands for, or else the call itself."""
    match call.name, call.args, call.state:
        case "encode", (str(text), "latin1"), _:
            return text.encode("latin1")
        case "bytes" | "bytearray", (), _:
            return b""
        case "_reconstruct", _, (_, shape, dtype, fortran, bytes() | str() as content) if _is_numeric(dtype):
            content = content.encode("latin1") if isinstance(content, str) else content
            return array_from(content, _dtype(dtype), shape, fortran=fortran is True)
        case "_frombuffer", (bytes(content), dtype, shape, order), _ if _is_numeric(dtype):
            return array_from(content, _dtype(dtype), shape, fortran=order == "F")
        case "_frombuffer", (bytes(content), dtype, shape, "K", axes), _ if _is_numeric(dtype):  # A transposed array.
            return array_from(content, _dtype(dtype), shape).transpose(axes)
        case "scalar", (dtype, bytes(content)), _ if _is_numeric(dtype):
            return array_from(content, _dtype(dtype), ())
        case "_reconstruct_array", (callee, args, state, _), _:  # JAX wraps what NumPy pickles.
            return _evaluate(Call(callee, args, state))
        case ("FrozenDict", (dict(entries),), _) | ("FrozenDict", _, {"_dict": dict(entries)}):  # Flax's.
            return entries
        case "OrderedDict", (), _:
            return call.entries
        case "OrderedDict", (list(pairs),), _:
            return {_key(key): item for key, item in pairs}
        case "_reconstructor", (Name() as cls, *_), _:  # Protocols 0 and 1 create instances this way.
            call.callee = cls
    return call


def _is_numeric(dtype: Any) -> bool:
    code = dtype.args[0] if isinstance(dtype, Call) and dtype.name == "dtype" and dtype.args else None
    return isinstance(code, str) and bool(re.fullmatch(r"b1|[iu][1248]|f[248]", code))


def _dtype(dtype: Any) -> np.dtype[Any]:
    if not _is_numeric(dtype):
        raise UnreadableError("it holds an array of something other than numbers")
    return np.dtype((">" if dtype.state[1] == ">" else "<") + dtype.args[0])


def dtype_name(dtype: Any) -> str | None:
    """Return the name of a pickled NumPy dtype, or of a scalar class such as `np.uint8`."""
    return _dtype(dtype).name if _is_numeric(dtype) else dtype.name if isinstance(dtype, Name) else None


def name_of(value: Any) -> str:
    """Return the name of a pickled class or function, even one that cloudpickle saved by value, or else ""."""
    if isinstance(value, Name):
        return value.name
    records = [value.state, *value.args] if isinstance(value, Call) else []
    states = [part for record in records for part in (record if isinstance(record, tuple) else [record])]
    names = [state.get("name") or state.get("__name__") for state in states if isinstance(state, dict)]
    return next((name for name in names if isinstance(name, str)), "")


def names_in(value: Any) -> set[str]:
    """Return the paths of all the classes and functions that an unpickled value refers to."""
    return {leaf.path for leaf in leaves(value) if isinstance(leaf, Name)}


def leaves(value: Any) -> Iterator[Any]:
    """Yield the names, texts, numbers and arrays in an unpickled value, such as the constants of a function."""
    seen, stack = set[int](), [value]
    while stack:
        item = stack.pop()
        if id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, Call | dict):
                stack += (vars(item) if isinstance(item, Call) else item).values()
            elif isinstance(item, list | tuple):
                stack += item
            else:
                yield item
