"""Workers as Ray actors.

Ray starts, places, monitors and kills the actors. A round trip through Ray takes milliseconds, so calls go over a
direct TCP connection (`channel.py`), and through Ray only if that is blocked. Every wait wakes a few times a second,
to notice a signal, a timeout, a dead worker or the end of Ray itself.

A sum over a large team goes through connections between the workers (`tree_node.py`). If that fails in any way, the
driver calls each worker itself, and adds the results in the same order.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import logging
import multiprocessing.connection
import sys
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphrl.config.settings import OnlineSettings
from graphrl.core.errors import RunError
from graphrl.core.specs import Arrays
from graphrl.distributed import channel, cluster, placement, tree
from graphrl.distributed.ray_errors import translate_ray_error
from graphrl.distributed.worker import MakeWorker
from graphrl.distributed.worker_actor import ERRORS, Reply, WorkerActor
from graphrl.distributed.worker_pool import Args, WorkerLostError, WorkerPool
from graphrl.loops.base import StoppedError
from graphrl.user_code.shipping import Shipment

START_SECONDS = 600  # Many workers on few cores import TensorFlow slowly, and an autoscaler's machines boot slowly.
CLOSE_SECONDS = 5
SETTLE_SECONDS = 0.3  # A worker's death may be the first sign of a signal to the whole job, or of Ray's own end.
LATE_REPLY_SECONDS = 1  # The time to read a reply that came before its deadline, but is requested after it.
MAX_TREE_FAILURES = 3  # After this many in a row, the workers are taken to be unable to reach each other.

log = logging.getLogger("graphrl")


class _WorkerTimeoutError(WorkerLostError):
    pass


@dataclass
class _Actor:
    """The driver's view of one `WorkerActor`."""

    handle: Any
    listening: Any  # Ray's reference to the result of `listen`, until the driver has read it.
    host: str = ""  # From that result, like the next.
    endpoint: channel.Endpoint | str = ""  # A string says why the actor could not listen.
    has_index: bool = False
    serving: Any = None  # Ray's reference to the call of `serve`, which fails if the actor dies.
    connection: channel.Connection | None = None
    unanswered: collections.deque[_Call] = field(default_factory=collections.deque)  # On the channel, oldest first.
    lost: str = ""  # Why the actor cannot be called any more.


class _Call:
    """A call that has been sent to an actor."""

    def __init__(self, actor: _Actor, timeout: float) -> None:
        self.actor, self.timeout, self.deadline = actor, timeout, time.monotonic() + timeout
        self.watched: Collection[_Actor] = [actor]  # The actors without which no reply will come.
        self.reference: Any = None  # Set if the call went through Ray.
        self.reply: Reply | None = None  # Set once the reply has come over the channel.


class RayWorkerPool(WorkerPool):
    def __init__(self, make_worker: MakeWorker, settings: OnlineSettings, address: str | None) -> None:
        super().__init__(settings)
        self._shipment = Shipment.pack(make_worker)
        self._actors: dict[int, _Actor] = {}
        self._channel_blocked = self._is_linked = False
        self._tree_failures = 0
        self._last_encoded: tuple[Args | None, str, channel.Message] = None, "", []
        requested = settings.worker_resources
        with contextlib.ExitStack() as on_failure:
            on_failure.enter_context(cluster.connected(address, self.size, requested))
            import ray  # It reads the variables that `connected` sets, so it cannot be imported earlier.

            self._ray: Any = ray
            self._health, self._resources = cluster.HealthCheck(), placement.for_workers(self.size, requested)
            options = placement.ray_options(self._resources)
            self._actor_class = self._ray.remote(scheduling_strategy="SPREAD", **options)(WorkerActor)
            self._cluster = on_failure.pop_all()

    def check(self, *, refresh: bool = False) -> None:
        super().check()
        if component := self._health.dead_component(refresh=refresh):
            raise RunError(f"Ray's {component} has ended, and the workers with it. Resume the run.")

    def _spawn(self, index: int) -> None:
        if index in self._actors:
            self._kill(self._actors[index])
        handle = self._actor_class.remote(self._shipment, bool(self._resources.get("GPU")))
        self._actors[index], self._is_linked = _Actor(handle, handle.listen.remote()), False

    def _spawn_all(self) -> None:
        """Number the workers machine by machine, so that most neighbours in the tree share one."""
        super()._spawn_all()
        for actor in self._actors.values():
            self._wait_until_started(actor)
        self._actors = dict(enumerate(sorted(self._actors.values(), key=lambda actor: actor.host)))

    def sum(self, method: str, *args: Any) -> Arrays:
        if self.size <= tree.FAN_OUT or self._channel_blocked or self._tree_failures >= MAX_TREE_FAILURES:
            return super().sum(method, *args)
        with contextlib.suppress(WorkerLostError):
            self._is_linked = self._is_linked or self._link()
            heads = [subtree[0] for subtree in tree.subtrees(range(self.size))]
            if self._is_linked and (sums := self._ask("sum_subtree", dict.fromkeys(heads, (method, *args)))):
                self._tree_failures = 0
                return tree.add(sums)

        self._is_linked, actors = False, dict(self._actors)
        self.call_all("unlink")  # This drops the calls that are still on their way, and replaces any lost worker.
        total = super().sum(method, *args)
        self._tree_failures += all(actors[index] is actor for index, actor in self._actors.items())
        if self._tree_failures == MAX_TREE_FAILURES:
            log.warning(
                "The workers cannot connect to each other, so the learner sums all their gradients, which is slower. "
                "Let their machines reach each other on all TCP ports."
            )
        return total

    def _link(self) -> bool:
        """Connect each worker to its children in the tree, and return whether that worked."""
        if not (endpoints := self._ask("open_port", dict.fromkeys(range(self.size), ()))):
            return False
        children = dict(tree.children(range(self.size)))
        has_parent = {child for own in children.values() for child in own}
        links = {index: ([endpoints[child] for child in own], index in has_parent) for index, own in children.items()}
        return all(self._ask("link", links) or [False])

    def _ask(self, method: str, args: dict[int, Args]) -> list[Any] | None:
        """Call a method of `TreeNode`. Return the results, or None if one of them is None. No worker is replaced."""
        results, calls = [], [self._submit(index, method, own_args) for index, own_args in args.items()]
        for call in calls:
            call.watched = self._actors.values()
            error, result = self._reply(call)
            if error or result is None:
                return None
            results.append(result)
        return results

    def _submit(self, index: int, method: str, args: Args) -> _Call:
        """Send a call. If the worker turns out to be lost, `_result` reports that."""
        actor, timeout = self._actors[index], self.settings.worker_timeout
        if not actor.has_index and not actor.lost:
            try:
                self._connect(actor, index)
            except WorkerLostError as error:
                actor.lost = str(error)
        call = _Call(actor, max(timeout, START_SECONDS) if method == "restore" else timeout)  # Includes the start-up.
        if actor.lost or self._health.dead_component():
            actor.lost = actor.lost or "died"
        elif actor.connection:
            if self._last_encoded[0] is not args or self._last_encoded[1] != method:  # Workers often get the same.
                self._last_encoded = args, method, channel.encode([method, *args])
            actor.unanswered.append(call)
            try:
                actor.connection.send(self._last_encoded[2], lambda: self._check_call(call))
            except (channel.ChannelError, WorkerLostError, StoppedError, RunError) as error:
                actor.lost = str(error) or "died"  # Half a message leaves the connection unusable.
        else:
            call.reference = actor.handle.call.remote(method, *args)
        return call

    def _result(self, handle: _Call) -> Any:
        try:
            error, content = self._reply(handle)
        except WorkerLostError:
            time.sleep(SETTLE_SECONDS)
            self.check(refresh=True)
            raise
        if error:
            raise ERRORS[error](content)
        return content

    def _reply(self, call: _Call) -> Reply:
        """Wait for a call's reply. Replies come in the order of the calls, so earlier ones are stored on the way."""
        self.check()
        actor = call.actor
        call.deadline = max(call.deadline, time.monotonic() + LATE_REPLY_SECONDS)
        while call.reply is None:
            if actor.lost:
                raise WorkerLostError(actor.lost)
            if not actor.connection:
                return list(self._ray_get(call.reference, lambda: self._check_call(call)))
            try:
                reply = actor.connection.receive(lambda: self._check_call(call))
            except channel.ChannelError as error:
                actor.lost = str(error)
            except BaseException:
                actor.lost = "died" if actor.connection.is_mid_message else ""
                raise
            else:
                actor.unanswered.popleft().reply = reply
        return call.reply

    def first_finished(self, workers: Sequence[int]) -> int:
        calls: list[_Call] = [self._records[index].pending for index in workers]
        sockets = [call.actor.connection.socket for call in calls if call.actor.connection]
        references = [call.reference or call.actor.serving for call in calls]
        # No single wait covers both sockets and Ray. If calls went both ways, alternate quickly between the two.
        socket_seconds = channel.POLL_SECONDS if len(sockets) == len(calls) else 0.002
        while True:
            self.check()
            readable = multiprocessing.connection.wait(sockets, 0)
            for index, call in zip(workers, calls, strict=True):
                has_reply = call.reply or (call.actor.connection and call.actor.connection.socket in readable)
                if has_reply or call.actor.lost or call.deadline <= time.monotonic():
                    return index
            if sockets and multiprocessing.connection.wait(sockets, socket_seconds):
                continue
            done, _ = self._ray.wait(references, timeout=0 if sockets else channel.POLL_SECONDS, fetch_local=False)
            if done:
                return workers[references.index(done[0])]

    def _wait_until_started(self, actor: _Actor) -> None:
        call = _Call(actor, START_SECONDS)
        try:
            if actor.listening:
                actor.host, actor.endpoint = self._ray_get(actor.listening, lambda: self._check_call(call))
        except _WorkerTimeoutError:
            raise RunError(placement.unscheduled_message(self._resources, START_SECONDS)) from None
        except WorkerLostError as error:
            actor.lost = str(error)
        actor.listening = None

    def _connect(self, actor: _Actor, index: int) -> None:
        """Give an actor its index, and open the channel to it. If that fails, use Ray's calls from now on."""
        self._wait_until_started(actor)
        if actor.lost:
            return
        actor.handle.set_index.remote(index, sum(other.host == actor.host for other in self._actors.values()))
        actor.has_index = True
        if self._channel_blocked:
            return
        try:
            if isinstance(actor.endpoint, str):
                raise OSError(actor.endpoint)
            actor.serving = actor.handle.serve.remote()
            actor.connection = channel.connect(*actor.endpoint)
        except OSError as error:
            call = _Call(actor, 60)  # This call raises if the cause is the actor's death, and not a firewall.
            self._ray_get(actor.handle.__ray_ready__.remote(), lambda: self._check_call(call))
            self._channel_blocked = True
            log.warning(
                "Cannot connect directly to a worker (%s), so calls go through Ray, which is slower. Let this "
                "machine reach the workers' machines on all TCP ports.",
                error,
            )

    def _check_call(self, call: _Call) -> None:
        """Raise if a call's reply is no longer worth waiting for."""
        self.check()
        if time.monotonic() > call.deadline:
            raise _WorkerTimeoutError(f"gave no answer for {call.timeout:g} seconds")
        # A machine that vanishes leaves its connections open and silent, but Ray notices.
        serving = [actor.serving for actor in call.watched if actor.connection]
        if serving and (ended := self._ray.wait(serving, timeout=0, fetch_local=False)[0]):
            self._ray_get(ended[0], self.check)  # This raises Ray's own reason, if it has one.
            raise WorkerLostError("died")

    def _ray_get(self, reference: Any, while_waiting: Callable[[], None]) -> Any:
        while True:
            while_waiting()
            try:
                # An array that stayed in the object store could not be released once the raylet has died, so copy it.
                return copy.deepcopy(self._ray.get(reference, timeout=channel.POLL_SECONDS))
            except self._ray.exceptions.GetTimeoutError:
                continue
            except self._ray.exceptions.RayError as error:
                raise translate_ray_error(error) from None

    def close(self) -> None:
        """Let the workers close their environments, then kill them and leave the cluster.

        A worker that is still collecting finishes first. A stopped or failed run waits only `CLOSE_SECONDS` for that.
        """
        check_run, deadline, has_failed = self.check_run, time.monotonic() + CLOSE_SECONDS, bool(sys.exception())

        def check_after_deadline() -> None:
            if time.monotonic() > deadline:
                check_run()
                if has_failed:
                    raise StoppedError

        self.check_run = check_after_deadline
        with self._cluster:
            with contextlib.suppress(StoppedError, RunError):
                self.check(refresh=True)
                started = [index for index, actor in self._actors.items() if actor.has_index]
                for call in [self._submit(index, "close", ()) for index in started]:
                    with contextlib.suppress(WorkerLostError):
                        self._reply(call)
            for actor in self._actors.values():
                self._kill(actor)

    def _kill(self, actor: _Actor) -> None:
        if actor.connection:
            actor.connection.close()
        if not self._health.dead_component(refresh=True):  # A call to a dead Ray would block.
            self._ray.kill(actor.handle)
