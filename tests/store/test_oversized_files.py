"""Archives and JSON that would expand beyond their limits are refused."""

import io
import zipfile

import pytest

from graphrl.store import limits


def test_archives_and_json_that_would_expand_too_far_are_refused_unread():
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("data", b"{}," * 30_000_000)
    with pytest.raises(limits.UnreadableError, match="times its size"):
        limits.unzipped(packed.getvalue())
    with pytest.raises(limits.UnreadableError, match="1,000,000 values"):
        limits.read_json(b"[" + b"{}," * 600_000 + b"0]")
