"""A worker's connections to its parent and its children in the tree of `tree.py`."""

from __future__ import annotations

import multiprocessing.connection
from collections.abc import Callable, Sequence
from typing import Any

from graphrl.core.specs import Arrays
from graphrl.distributed import channel, cluster, tree


class TreeNode:
    """Passes a call down to its children, makes the call itself, and returns the sum of the results.

    It handles no failure. Whatever goes wrong, the sum is None, and the driver then calls each worker directly, which
    finds the cause. So any message from the `driver` ends a wait for another worker.
    """

    METHODS = ("open_port", "link", "unlink", "sum_subtree")  # What the driver may call.

    driver: channel.Connection

    def __init__(self, call_worker: Callable[[str, Sequence[Any]], Any]) -> None:
        self._call_worker = call_worker
        self.spins = False  # Whether to busy-wait, because the next message is about to come.
        self._parent: channel.Connection | None = None
        self._children: list[channel.Connection] = []
        self._listener: channel.Listener | None = None

    def open_port(self) -> channel.Endpoint | None:
        """Drop the old connections, and return where the parent can connect, or None if no port can be opened."""
        self.unlink()
        try:
            self._listener = channel.Listener(cluster.node_address())
        except OSError:
            return None
        return self._listener.endpoint

    def link(self, children: Sequence[channel.Endpoint], has_parent: bool) -> bool:
        """Connect to the children, and then accept the parent. Return whether that worked."""
        assert self._listener
        try:
            for endpoint in children:
                self._children.append(channel.connect(*endpoint))
            self._parent = self._listener.accept() if has_parent else None
        except OSError:
            return False
        finally:
            self._listener.close()
        return bool(self._parent) == has_parent

    def sum_subtree(self, method: str, *args: Any) -> Arrays | None:
        try:
            request = channel.encode([method, *args]) if self._children else []
            for child in self._children:
                child.send(request, self._check_driver)
            results = [self._call_worker(method, args)]
            for child in self._children:
                self.spin(child)
                results.append(child.receive(self._check_driver))
        except Exception:
            results = [None]
        if any(result is None for result in results):
            self.unlink()  # The neighbours then stop waiting too.
            return None
        return tree.add(results)

    def serve_parent(self) -> None:
        """Answer the parent's calls until the driver has sent a message."""
        while parent := self._parent:
            self.spin(parent)
            if self.driver.socket in multiprocessing.connection.wait([self.driver.socket, parent.socket]):
                return
            try:
                parent.send(channel.encode(self.sum_subtree(*parent.receive(self._check_driver))), self._check_driver)
            except channel.ChannelError:
                self.unlink()

    def spin(self, *connections: channel.Connection) -> None:
        if self.spins:
            channel.spin(self.driver, *connections)

    def _check_driver(self) -> None:
        if multiprocessing.connection.wait([self.driver.socket], 0):
            raise channel.ChannelError("was given up by the driver")

    def unlink(self) -> None:
        for connection in filter(None, [self._parent, *self._children, self._listener]):
            connection.close()
        self._parent, self._children, self._listener = None, [], None
