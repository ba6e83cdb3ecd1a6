"""Config files: their version, and the other files that their settings refer to."""

from __future__ import annotations

from pathlib import Path

from graphrl.config.layers import Layer
from graphrl.config.named_files import Values, with_paths
from graphrl.config.yaml_files import dump, read_file
from graphrl.store import files
from graphrl.store.migrations import CONFIG


def upgraded(values: Values, origin: object) -> Values:
    """A config's content in the newest format. One that does not state its `format` has the first."""
    settings = {key: value for key, value in values.items() if key != "format"}
    return CONFIG.upgrade(settings, values.get("format", 1), origin)


def read(path: Path) -> Values:
    return upgraded(read_file(path), path)


def write(path: Path, values: Values) -> None:
    files.write_text(path, dump({"format": CONFIG.version, **values}))


def read_layer(path: Path) -> Layer:
    """A config file's settings. The files that they name are looked for beside it first."""
    return layer_of(read_file(path), path)


def layer_of(content: Values, path: Path) -> Layer:
    """What `read_layer` would give if the file had this content."""
    values = with_paths(upgraded(content, path), path.parent, str)
    if isinstance(python := values.get("env_python"), str) and "/" in python and (path.parent / python).exists():
        values["env_python"] = str(path.parent / python)
    return Layer(str(path), values)
