"""A standing TCP connection between the driver and one worker. It carries what a checkpoint can hold, and no pickle.

The worker listens until the driver has connected, and no longer. Each side then shows its half of a secret that has
come through Ray, and that serves for this one connection. A message is two lengths, a tree in JSON, and its arrays.
"""

from __future__ import annotations

import contextlib
import hmac
import json
import secrets
import selectors
import socket
import struct
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrl.core.errors import RunError, byte_size
from graphrl.store import archive

MAX_BYTES, MAX_TREE_BYTES = 1 << 32, 1 << 28
CONNECT_SECONDS = 10
POLL_SECONDS = 0.25

_LENGTHS, _HALF, _ALIGNMENT, _JOINED_BELOW = struct.Struct("<QQ"), 32, 16, 1 << 18

Message = list[Any]  # Its pieces, as buffers.


class BrokenError(Exception):
    """The connection has ended, or what came over it was no message."""


def encode(value: Any) -> Message:
    tree, arrays = archive.split(value)
    layout, pieces, size = {}, [], 0
    for name, array in arrays.items():
        kind = (
            archive.split({"": np.lib.format.dtype_to_descr(array.dtype)})[0] if array.dtype.names else array.dtype.str
        )
        layout[name] = size, kind, array.shape
        content = array.tobytes() if array.nbytes < _JOINED_BELOW else array.ravel().view(np.uint8).data
        pieces += [content, bytes(-len(content) % _ALIGNMENT)]
        size += len(content) + len(pieces[-1])
    text = json.dumps([tree, layout]).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    if size > MAX_BYTES or len(text) > MAX_TREE_BYTES:
        raise RunError(
            f"A message of {byte_size(size + len(text))} is too large to travel. Lower rollout_steps, block_steps or "
            "num_envs, or keep the environment's state in arrays."
        )
    pieces = [_LENGTHS.pack(len(text), size), text, *pieces]
    return [b"".join(pieces)] if size < _JOINED_BELOW else pieces


def _decode(body: np.ndarray, tree_bytes: int) -> Any:
    tree, layout = json.loads(body[:tree_bytes].tobytes())

    def load(name: str) -> np.ndarray:
        start, kind, shape = layout[name]
        dtype = np.dtype(kind) if isinstance(kind, str) else np.lib.format.descr_to_dtype(archive.join(kind, load)[""])
        if dtype.hasobject:
            raise ValueError("Python objects")
        return np.ndarray(shape, dtype, body, tree_bytes + start)

    return archive.join(tree, load)


class Connection:
    """While it waits, it calls `meanwhile` a few times a second, which may raise."""

    def __init__(self, connected: socket.socket) -> None:
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected.settimeout(POLL_SECONDS)
        self.socket, self._lengths = connected, bytearray(_LENGTHS.size)
        self.is_midway = False  # Part of a message has been read.

    def send(self, message: Message, meanwhile: Callable[[], None] = lambda: None) -> None:
        for piece in message:
            self._move(self.socket.send, memoryview(piece), meanwhile)

    def receive(self, meanwhile: Callable[[], None] = lambda: None) -> Any:
        self._move(self.socket.recv_into, memoryview(self._lengths), meanwhile)
        self.is_midway = True
        tree_bytes, array_bytes = _LENGTHS.unpack(self._lengths)
        if tree_bytes > MAX_TREE_BYTES or array_bytes > MAX_BYTES:
            raise BrokenError("sent a message that is too large")
        body = np.empty(tree_bytes + array_bytes, np.uint8)
        self._move(self.socket.recv_into, body.data, meanwhile)
        self.is_midway = False
        try:
            return _decode(body, tree_bytes)
        except (ValueError, TypeError, LookupError, RecursionError):
            raise BrokenError("sent a damaged message") from None

    @staticmethod
    def _move(call: Callable[[Any], int], rest: memoryview, meanwhile: Callable[[], None]) -> None:
        while rest:
            try:
                count = call(rest)
            except OSError as error:
                if error.errno or not isinstance(error, TimeoutError):
                    raise BrokenError("died") from None
                meanwhile()
                continue
            if not count:
                raise BrokenError("died")
            rest = rest[count:]

    def close(self) -> None:
        self.socket.close()


class Listener:
    """The worker's end, before the driver has come."""

    def __init__(self, host: str) -> None:
        self._listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        self.address, self.secret = self._listener.getsockname()[:2], secrets.token_bytes(2 * _HALF)

    def admit(self) -> Connection | None:
        """The first to show the secret, if one does in time. Others are read side by side, so none can hold it up."""
        deadline = time.monotonic() + CONNECT_SECONDS
        with self._listener, selectors.DefaultSelector() as selector, contextlib.ExitStack() as callers:
            selector.register(self._listener, selectors.EVENT_READ)
            while time.monotonic() < deadline:
                for key, _ in selector.select(POLL_SECONDS):
                    caller: Any = key.fileobj
                    if caller is self._listener:
                        with contextlib.suppress(OSError):
                            selector.register(callers.enter_context(caller.accept()[0]), selectors.EVENT_READ, b"")
                        continue
                    selector.unregister(caller)
                    with contextlib.suppress(OSError):
                        shown = key.data + caller.recv(_HALF - len(key.data))
                        if hmac.compare_digest(shown, self.secret[:_HALF]):
                            caller.sendall(self.secret[_HALF:])
                            return Connection(caller.dup())
                        if len(key.data) < len(shown) < _HALF:
                            selector.register(caller, selectors.EVENT_READ, shown)
                            continue
                    caller.close()
        return None


def enter(address: tuple[str, int], secret: bytes) -> Connection:
    """The driver's side of `Listener.admit`. Raises an OSError if there is no way through."""
    with socket.create_connection(address, CONNECT_SECONDS) as connected:
        connected.sendall(secret[:_HALF])
        shown = b""
        while len(shown) < _HALF and (more := connected.recv(_HALF - len(shown))):
            shown += more
        if not hmac.compare_digest(shown, secret[_HALF:]):
            raise ConnectionError("something else answered")
        return Connection(connected.dup())
