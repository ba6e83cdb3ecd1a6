"""Reading and writing config YAML: `1e-4` is a number, a repeated key is an error, and no tag builds an object."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from graphrl.config.foreign_names import TRANSLATE_HINT
from graphrl.core.errors import InputError, quoted

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES, CHARACTERS_PER_VALUE = 20_000, 100  # A long text counts as several values.

_TAG = "tag:yaml.org,2002:"
# These replace YAML 1.1's rules, under which 1e-4 is text, 010 is eight and 1:30 is ninety.
_SCALARS = {
    "null": r"~|null|Null|NULL|None|",
    "bool": r"(?i:true|false|yes|no|on|off)",
    "int": r"[-+]?\d[\d_]*+",
    "float": r"[-+]?(\d[\d_]*+\.?[\d_]*+|\.\d[\d_]*)([eE][-+]?\d+)?|[-+]?\.(inf|Inf|INF|nan|NaN|NAN)",
    "merge": r"<<",
}
_PLAIN_TAGS = ("null", "bool", "float", "str", "seq", "map")
_RESOLVERS = {None: [(_TAG + tag, re.compile(f"(?:{pattern})$")) for tag, pattern in _SCALARS.items()]}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[Any] = _RESOLVERS  # type: ignore[misc]
    yaml_constructors: ClassVar[Any] = {
        **{_TAG + tag: yaml.SafeLoader.yaml_constructors[_TAG + tag] for tag in _PLAIN_TAGS},
        _TAG + "int": lambda loader, node: int(node.value.replace("_", "")),
        None: lambda loader, node: loader.refuse_tag(node),
    }

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        if isinstance(text, bytes):  # A file pasted from a web page may be indented with no-break spaces.
            self.buffer = self.buffer.replace("\N{NO-BREAK SPACE}", " ")
        self.depth = self.values = 0
        self.sizes: dict[int, int] = {}

    def refuse(self, problem: str, where: Any) -> None:
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=where.start_mark)

    def refuse_tag(self, node: Any) -> Any:
        cure = f"It marks an RL Zoo's config.yml. {TRANSLATE_HINT}" if "OrderedDict" in node.tag else "Use plain values"
        self.refuse(f"the tag {node.tag} is not allowed. {cure}", node)

    def fetch_flow_collection_start(self, TokenClass: Any) -> None:  # noqa: N803
        if self.flow_level > MAX_DEPTH:  # The scanner looks far ahead of the composer's own check.
            raise yaml.MarkedYAMLError(problem="the values are nested too deeply", problem_mark=self.get_mark())
        super().fetch_flow_collection_start(TokenClass)

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before = self.peek_event(), self.values  # type: ignore[no-untyped-call]
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.refuse("the values are nested too deeply", event)
        node = super().compose_node(parent, index)
        self.depth -= 1
        # An alias counts as everything that it expands to, and a cycle as infinite.
        if isinstance(event, yaml.AliasEvent):
            self.values += self.sizes.get(id(node), MAX_VALUES)
        else:
            self.values += 1 + len(getattr(event, "value", "")) // CHARACTERS_PER_VALUE
            self.sizes[id(node)] = self.values - before
        if self.values > MAX_VALUES:
            self.refuse(f"there are more than {MAX_VALUES:,} values, counting what aliases stand for", event)
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                self.refuse(f"{quoted(key.value)} is set twice. Remove one of the two", key)
            seen.add(str(key.value))
        return node


class ZooLoader(_Loader):
    """Reads the Python tags in an RL Zoo config as plain values, still without building any object."""

    def refuse_tag(self, node: Any) -> Any:
        if node.tag == _TAG + "python/object/apply:collections.OrderedDict":
            (pairs,) = self.construct_sequence(node, deep=True) or [[]]
            return dict(pairs)
        if node.tag == _TAG + "python/tuple":
            return self.construct_sequence(node, deep=True)
        if node.tag.startswith(_TAG + "python/name:"):
            return node.tag.partition("python/name:")[2]
        return super().refuse_tag(node)


class _Dumper(yaml.SafeDumper):
    yaml_implicit_resolvers: ClassVar[Any] = {  # type: ignore[misc]
        **yaml.SafeDumper.yaml_implicit_resolvers,  # Quote text that either set of rules would read as another type.
        **_RESOLVERS,
    }

    def ignore_aliases(self, data: Any) -> bool:
        return True


def parse_text(text: str | bytes, origin: str, loader: type[_Loader] = _Loader) -> Any:
    """Parse YAML, or raise an InputError that names `origin` and the line."""
    try:
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        has_lines = isinstance(text, bytes) or "\n" in text
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark and has_lines else ""
        problem = "a tab is not allowed here. Use spaces" if "'\\t'" in str(error.problem) else error.problem
        raise InputError(f"{origin}{line}: {problem}.") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{origin} is not plain text at position {error.position:,}. Save it as UTF-8.") from None
    except (yaml.YAMLError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{origin} is not valid YAML: {str(error).splitlines()[0]}.") from None


def read_file(path: Path, loader: type[_Loader] = _Loader) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, which is too large for a config. Check that it is the file you meant.")
    values = parse_text(data, str(path), loader)
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold lines of the form 'key: value', with a space after the colon.")
    return {str(key): value for key, value in (values or {}).items()}


def dump(values: dict[str, Any]) -> str:
    """Return YAML with one setting per line, which `read_file` reads back unchanged."""
    lines = (
        yaml.dump({key: value}, Dumper=_Dumper, default_flow_style=True, sort_keys=False, width=MAX_BYTES)
        for key, value in values.items()
    )
    return "".join(line.strip()[1:-1] + "\n" for line in lines)
