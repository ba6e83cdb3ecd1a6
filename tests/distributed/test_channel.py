"""The channel by itself, on loopback."""

import contextlib
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from graphrl import InputError, RunError
from graphrl.distributed import channel

LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
ARRAYS = arrays.arrays(arrays.scalar_dtypes() | arrays.array_dtypes(), arrays.array_shapes(min_dims=0, min_side=0))
TREES = st.recursive(
    LEAVES | ARRAYS,
    lambda part: (
        st.lists(part, max_size=3) | st.tuples(part) | st.dictionaries(st.text() | st.integers(), part, max_size=3)
    ),
    max_leaves=6,
)


@contextlib.contextmanager
def ends(before=lambda address: ()):
    """Yield the driver's and the worker's end of a connection, and its address."""
    listener = channel.Listener("127.0.0.1")
    with ThreadPoolExecutor(1) as thread, contextlib.ExitStack() as stack:
        accepted = thread.submit(listener.accept)
        for client in before(listener.address):
            stack.enter_context(client)
        driver = stack.enter_context(contextlib.closing(channel.connect(listener.address, listener.secret)))
        yield driver, stack.enter_context(contextlib.closing(accepted.result())), listener.address


def test_what_a_checkpoint_can_hold_arrives_as_it_was_sent():
    with ends() as (driver, worker, _):

        @given(TREES)
        def check(tree):
            driver.send(channel.encode([tree]))
            assert repr(worker.receive()) == repr([tree])

        check()
        large = np.arange(3_000_000.0).reshape(3, -1).T
        with ThreadPoolExecutor(1) as thread:
            thread.submit(worker.send, channel.encode([b"odd", large]))
            np.testing.assert_array_equal(driver.receive()[1], large)
    with pytest.raises(InputError, match="cannot hold the object"):
        channel.encode([object()])


def test_clients_without_the_secret_get_nothing_and_delay_nothing_and_the_port_then_closes():
    def other_clients(address):
        for text in (b"", b"half", bytes(32), b"x" * 10_000, bytes(32) + channel.encode(["close"])[0]):
            (client := socket.create_connection(address, 5)).sendall(text)
            seen.append(client)
            yield client

    seen = []
    with ends(other_clients) as (driver, worker, address):
        driver.send(channel.encode([1]))
        assert worker.receive() == [1]
        for client in seen:
            with contextlib.suppress(ConnectionResetError):
                assert client.recv(100) == b""
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address, 5)


def test_the_driver_does_not_talk_to_a_server_without_the_secret():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as thread:
        answered = thread.submit(lambda: (caller := server.accept()[0], caller.sendall(bytes(32)))[0])
        with pytest.raises(OSError, match="another program"):
            channel.connect(server.getsockname(), b"s" * 64)
        answered.result().close()


def framed(text, arrays=b""):
    return struct.pack("<QQ", len(text), len(arrays)) + text + arrays


@pytest.mark.parametrize(
    ("sent", "why"),
    [
        (channel.encode([np.zeros(9)])[0][:-1], "died"),
        (struct.pack("<QQ", 8, 1 << 40), "too large"),
        (framed(b"nonsense"), "damaged"),
        (framed(b'[{"$array": "a"}, {"a": [0, "|O", [1]]}]', bytes(8)), "damaged"),
        (framed(b'[{"$array": "a"}, {"a": [0, "<f4", [3]]}]', bytes(8)), "damaged"),
    ],
    ids=["truncated", "oversized", "no JSON", "objects", "too few bytes"],
)
def test_a_bad_message_breaks_the_connection(sent, why):
    with ends() as (driver, worker, _), pytest.raises(channel.ChannelError, match=why):
        worker.send([sent])
        worker.close()
        driver.receive()


def test_an_oversized_message_is_not_sent(monkeypatch):
    monkeypatch.setattr(channel, "MAX_ARRAY_BYTES", 100)
    with pytest.raises(RunError, match="too large to send"):
        channel.encode([np.zeros(100)])


def test_under_rays_tls_nothing_is_readable_on_the_wire(monkeypatch, tls_variables):
    for name, value in tls_variables().items():
        monkeypatch.setenv(name, value)
    with ends() as (driver, worker, _), ThreadPoolExecutor(1) as thread:
        driver.send(channel.encode(["in confidence"]))
        wire = socket.socket.recv(worker.socket, 1000, socket.MSG_PEEK)
        assert len(wire) > 40 and b"confidence" not in wire and worker.receive() == ["in confidence"]
        thread.submit(worker.send, channel.encode([large := np.arange(1_000_000.0)]))
        np.testing.assert_array_equal(driver.receive()[0], large)


def test_a_certificate_from_another_authority_is_refused(monkeypatch, tls_variables):
    for name, value in (tls_variables("mine") | {"RAY_TLS_CA_CERT": tls_variables("other")["RAY_TLS_CA_CERT"]}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(channel, "CONNECT_SECONDS", 1)
    with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"), ends():
        pass
