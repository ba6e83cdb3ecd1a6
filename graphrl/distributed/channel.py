"""A persistent TCP connection to a worker. It carries what a checkpoint can hold, never a pickle.

The worker listens only until the driver, or its parent in the tree, has connected. Each side authenticates with its
half of a one-time secret, which came through Ray. Where Ray uses TLS, so does the connection from then on, with Ray's
certificates. Every message has three parts:

    header   the byte counts of the other two parts
    JSON     the value with its arrays replaced by names, and each array's offset, dtype and shape
    arrays   their raw bytes, aligned so that the receiver can use them without a copy
"""

from __future__ import annotations

import contextlib
import hmac
import json
import os
import secrets
import select
import selectors
import socket
import ssl
import struct
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from graphrl.core.errors import RunError, format_bytes
from graphrl.store import archive

MAX_ARRAY_BYTES, MAX_JSON_BYTES = 1 << 32, 1 << 28
CONNECT_SECONDS = 10
POLL_SECONDS = 0.25
SPIN_SECONDS = 0.005 if os.name == "posix" else 0

_HEADER = struct.Struct("<QQ")
_ALIGNMENT = 16
_HALF_SECRET_BYTES = 32
_SMALL_BYTES = 1 << 18  # Below this size, copying a message into one buffer costs less than several system calls.

Message = list[Any]  # Buffers, which are sent one after the other.
Endpoint = tuple[tuple[str, int], bytes]  # A listener's address and secret.


class ChannelError(Exception):
    """The connection has ended, or carried an invalid message."""


def encode(value: Any) -> Message:
    tree, arrays = archive.split(value)
    layout, buffers, size = {}, [], 0
    for name, array in arrays.items():
        dtype: Any = array.dtype.str
        if array.dtype.names:  # The description of a structured dtype has tuples, which plain JSON would lose.
            dtype, _ = archive.split({"": dtype_to_descr(array.dtype)})
        layout[name] = size, dtype, array.shape
        content = array.tobytes() if array.nbytes < _SMALL_BYTES else array.ravel().view(np.uint8).data
        padding = bytes(-len(content) % _ALIGNMENT)
        buffers += [content, padding]
        size += len(content) + len(padding)
    text = json.dumps([tree, layout]).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    if size > MAX_ARRAY_BYTES or len(text) > MAX_JSON_BYTES:
        raise RunError(
            f"A message of {format_bytes(size + len(text))} is too large to send. Lower rollout_steps, block_steps or "
            "num_envs, or keep the environment's state in arrays."
        )
    buffers = [_HEADER.pack(len(text), size), text, *buffers]
    return [b"".join(buffers)] if size < _SMALL_BYTES else buffers


def _decode(body: np.ndarray, json_bytes: int) -> Any:
    tree, layout = json.loads(body[:json_bytes].tobytes())

    def load(name: str) -> np.ndarray:
        offset, dtype, shape = layout[name]
        dtype = np.dtype(dtype) if isinstance(dtype, str) else descr_to_dtype(archive.join(dtype, load)[""])
        if dtype.hasobject:
            raise ValueError("an array of Python objects would hold raw pointers")
        return np.ndarray(shape, dtype, body, json_bytes + offset)

    return archive.join(tree, load)


class Connection:
    """One end of the channel. While blocked, it calls `while_waiting` every `POLL_SECONDS`, which may raise."""

    def __init__(self, connected: socket.socket) -> None:
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected.settimeout(POLL_SECONDS)
        self.socket, self._header = connected, bytearray(_HEADER.size)
        self.is_mid_message = False  # If `receive` raises while this is set, the connection cannot be read again.
        self.bytes_moved = 0  # In both directions.

    def send(self, message: Message, while_waiting: Callable[[], None] = lambda: None) -> None:
        for buffer in message:
            _transfer(self.socket.send, memoryview(buffer), while_waiting)
            self.bytes_moved += len(buffer)

    def receive(self, while_waiting: Callable[[], None] = lambda: None) -> Any:
        _transfer(self.socket.recv_into, memoryview(self._header), while_waiting)
        self.is_mid_message = True
        json_bytes, array_bytes = _HEADER.unpack(self._header)
        if json_bytes > MAX_JSON_BYTES or array_bytes > MAX_ARRAY_BYTES:
            raise ChannelError("sent a message that is too large")
        body = np.empty(json_bytes + array_bytes, np.uint8)
        _transfer(self.socket.recv_into, body.data, while_waiting)
        self.is_mid_message = False
        self.bytes_moved += _HEADER.size + len(body)
        try:
            return _decode(body, json_bytes)
        except (ValueError, TypeError, LookupError, RecursionError):
            raise ChannelError("sent a damaged message") from None

    def close(self) -> None:
        self.socket.close()


def spin(*connections: Connection) -> None:
    """Busy-wait briefly for a message. A core that has slept wakes late and with cold caches, which can take several
    times as long as a small network's gradient."""
    if SPIN_SECONDS:
        poll, deadline = select.poll(), time.perf_counter() + SPIN_SECONDS
        for connection in connections:
            poll.register(connection.socket, select.POLLIN)
        while not poll.poll(0) and time.perf_counter() < deadline:
            os.sched_yield()


def _transfer(send_or_receive: Callable[[Any], int], buffer: memoryview, while_waiting: Callable[[], None]) -> None:
    """Repeat a socket call until it has sent or filled the whole buffer."""
    while buffer:
        try:
            count = send_or_receive(buffer)
        except OSError as error:
            if error.errno or not isinstance(error, TimeoutError):  # Only the socket's own timeout has no errno.
                raise ChannelError("died") from None
            while_waiting()
            continue
        if not count:
            raise ChannelError("died")
        buffer = buffer[count:]


class Listener:
    """A worker's open port, before the other side has connected."""

    def __init__(self, host: str) -> None:
        self._server = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        self.address, self.secret = self._server.getsockname()[:2], secrets.token_bytes(2 * _HALF_SECRET_BYTES)

    @property
    def endpoint(self) -> Endpoint:
        return self.address, self.secret

    def close(self) -> None:
        self._server.close()

    def accept(self) -> Connection | None:
        """Return a connection to the first client that sends the secret, or None after a timeout. Close the port.

        All clients are read concurrently, so a silent one cannot delay the driver.
        """
        deadline = time.monotonic() + CONNECT_SECONDS
        with self._server, selectors.DefaultSelector() as selector, contextlib.ExitStack() as clients:
            selector.register(self._server, selectors.EVENT_READ)
            while time.monotonic() < deadline:
                for key, _ in selector.select(POLL_SECONDS):
                    if key.fileobj is self._server:
                        with contextlib.suppress(OSError):
                            client, _ = self._server.accept()
                            selector.register(clients.enter_context(client), selectors.EVENT_READ, (client, b""))
                        continue
                    client, earlier = selector.unregister(key.fileobj).data
                    with contextlib.suppress(OSError):
                        received = earlier + client.recv(_HALF_SECRET_BYTES - len(earlier))
                        if hmac.compare_digest(received, self.secret[:_HALF_SECRET_BYTES]):
                            client.sendall(self.secret[_HALF_SECRET_BYTES:])
                            return _secured(client.dup(), None)  # A duplicate, because all `clients` are closed.
                        if len(earlier) < len(received) < _HALF_SECRET_BYTES:  # The rest may still come.
                            selector.register(client, selectors.EVENT_READ, (client, received))
                            continue
                    client.close()
        return None


def connect(address: tuple[str, int], secret: bytes) -> Connection:
    """Connect to a worker's `Listener`. Raise an `OSError` if it is unreachable or lacks the secret."""
    with socket.create_connection(address, CONNECT_SECONDS) as connected, connected.makefile("rb") as reader:
        connected.sendall(secret[:_HALF_SECRET_BYTES])
        if not hmac.compare_digest(reader.read(_HALF_SECRET_BYTES), secret[_HALF_SECRET_BYTES:]):
            raise ConnectionError("another program answered on the worker's port")
        return _secured(connected.dup(), address[0])


def _secured(connected: socket.socket, server: str | None) -> Connection:
    """Return the connection, under mutual TLS if Ray has it on. The client passes the `server`'s IP address."""
    if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
        return Connection(connected)
    with connected:  # Wrapping detaches it, so this closes it only after an error.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT if server else ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_cert_chain(os.environ["RAY_TLS_SERVER_CERT"], os.environ["RAY_TLS_SERVER_KEY"])
        context.load_verify_locations(os.environ["RAY_TLS_CA_CERT"])
        if not server:
            context.num_tickets = 0  # A ticket would make the client's socket readable without a message.
        connected.settimeout(CONNECT_SECONDS)
        return Connection(context.wrap_socket(connected, server_side=not server, server_hostname=server))
