"""Setting environment variables for a while, for libraries that take some options in no other way."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence


@contextlib.contextmanager
def environment(variables: Mapping[str, str], also_restore: Sequence[str] = ()) -> Iterator[None]:
    """Set environment variables for the duration of the block."""
    before = {name: os.environ.get(name) for name in (*variables, *also_restore)}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
