"""Requests and replies between a run and an environment subprocess."""

import mmap
import os
import pickle
import select
import time
from typing import Any

PICKLE_PROTOCOL = 4  # The newest that Python 3.6 reads.
_LENGTH_BYTES = 8
_SPIN_SECONDS = 0.001


class Channel:
    """One end of a connection on which the two ends send alternately.

    A message is written to a file that both ends map into memory. Only its length goes through a pipe, which wakes the
    other end. The arguments are file descriptors, which the channel then owns.
    """

    def __init__(self, incoming: int, outgoing: int, memory: int) -> None:
        self._incoming, self._outgoing, self._file = incoming, outgoing, memory
        self._memory, self._poll = mmap.mmap(memory, 0), select.poll()
        self._poll.register(incoming, select.POLLIN)
        for descriptor in (incoming, outgoing, memory):
            os.set_inheritable(descriptor, False)  # A simulator's own subprocesses would keep the pipes open.

    def send(self, message: Any) -> None:
        data = pickle.dumps(message, PICKLE_PROTOCOL)
        if len(data) > len(self._memory):
            os.ftruncate(self._file, max(2 * len(data), os.fstat(self._file).st_size))
            self._memory = mmap.mmap(self._file, 0)
        self._memory[: len(data)] = data
        os.write(self._outgoing, len(data).to_bytes(_LENGTH_BYTES, "little"))

    def wait(self, seconds: float) -> bool:
        """Return whether a message arrived, or the other end closed, within this time."""
        return bool(self._poll.poll(1000 * seconds))

    def spin(self) -> None:
        """Busy-wait up to 1 ms for a message, because waking an idle core takes as long as an environment's step."""
        deadline = time.perf_counter() + _SPIN_SECONDS
        while not self._poll.poll(0) and time.perf_counter() < deadline:
            os.sched_yield()

    def receive(self) -> Any:
        """Return the next message, or raise `EOFError` if the other end has closed."""
        length = int.from_bytes(os.read(self._incoming, _LENGTH_BYTES), "little")
        if not length:
            raise EOFError
        if length > len(self._memory):
            self._memory = mmap.mmap(self._file, 0)
        return pickle.loads(self._memory[:length])

    def close(self) -> None:
        if not self._memory.closed:
            self._memory.close()
            for descriptor in (self._incoming, self._outgoing, self._file):
                os.close(descriptor)
            self._incoming = self._outgoing = self._file = -1  # The system will reuse the numbers for other files.
