import pytest

from graphrl.core import backend
from graphrl.core.backend import tf
from graphrl.core.tf_internals import xla


@pytest.fixture
def without_xla(monkeypatch, own_graphs):
    """Build the graphs that XLA would compile, but run them as plain ops. Each compilation takes about a second."""

    def update_slice(table, block, corner):
        start, rows = corner[0], tf.shape(block, out_type=tf.int64)[0]
        return tf.concat([table[:start], block, table[start + rows :]], axis=0)

    function = tf.function
    monkeypatch.setattr(backend.load(), "function", lambda build, jit_compile, **options: function(build, **options))
    monkeypatch.setattr(xla, "dynamic_slice", tf.slice)
    monkeypatch.setattr(xla, "dynamic_update_slice", update_slice)
