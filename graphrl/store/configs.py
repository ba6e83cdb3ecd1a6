"""Reading and writing config files, with their format version."""

from pathlib import Path

from graphrl.config.layers import Layer
from graphrl.config.named_files import Values, with_paths
from graphrl.config.yaml_files import dump, read_file
from graphrl.store import files
from graphrl.store.migrations import CONFIG, UNVERSIONED


def upgraded(values: Values, origin: object) -> Values:
    """Return a config's settings in the newest format, without the key `format`."""
    settings = {key: value for key, value in values.items() if key != "format"}
    return CONFIG.upgrade(settings, values.get("format", UNVERSIONED), origin)


def read(path: Path) -> Values:
    return upgraded(read_file(path), path)


def write(path: Path, values: Values) -> None:
    files.write_text(path, dump({"format": CONFIG.version, **values}))


def read_layer(path: Path) -> Layer:
    """Read a config file as a layer. Files that it names are looked for beside it first."""
    return to_layer(read_file(path), path)


def to_layer(content: Values, path: Path) -> Layer:
    """Return the layer that `read_layer` would return if the file at `path` had this content."""
    values = with_paths(upgraded(content, path), path.parent, str)
    if isinstance(python := values.get("env_python"), str) and "/" in python and (path.parent / python).exists():
        values["env_python"] = str(path.parent / python)
    return Layer(str(path), values)
