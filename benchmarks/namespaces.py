"""Train PPO on a Ray cluster of three network namespaces, over slow links that fail. It needs root, on Linux.

    python benchmarks/namespaces.py

The head offers no CPU, and each of the two other nodes offers two. No namespace has a route to anywhere else. Each
link is a pair of TUN devices, between which this script carries the packets, 1 ms late in each direction.
"""

import contextlib
import fcntl
import os
import queue
import secrets
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import faults

from graphrl.distributed import cluster_cleanup
from graphrl.distributed.cluster import local_environment
from graphrl.store.folder import RunFolder

HEAD, DELAY_SECONDS, CUT_SECONDS = "192.0.2.1", 0.001, 8
SETTINGS = f"{faults.COMMON} {faults.RUNS['ppo'][0]} total_timesteps=12000"
RAY = [str(Path(sys.executable).with_name("ray")), "start"]


def shell(commands: str, *prefix: str) -> None:
    subprocess.run([*prefix, "sh", "-ec", commands], check=True)


class Node:
    """A network namespace, and its link to the head node's."""

    def __init__(self, number: int, stack: contextlib.ExitStack) -> None:
        self.address, self.is_cut = f"192.0.2.{number}", False
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(subprocess.Popen(["unshare", "-n", "sh", "-c", "echo; cat"], **pipes))
        assert holder.stdout and holder.stdout.readline()
        self.inside = "nsenter", f"--net=/proc/{holder.pid}/ns/net"
        near, far = f"near{number}", f"far{number}"
        ends = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(2)]
        for end, name in zip(ends, (near, far), strict=True):
            fcntl.ioctl(end, 0x400454CA, struct.pack("16sH", name.encode(), 0x1001))  # TUNSETIFF: bare IP packets.
        shell(f"ip link set {far} netns {holder.pid}; ip address add {HEAD} peer {self.address} dev {near}")
        shell(f"ip link set {near} up mtu 60000")
        shell(
            f"ip link set lo up; ip address add {self.address}/24 dev {far}; ip link set {far} up mtu 60000",
            *self.inside,
        )
        for source, target in (ends, ends[::-1]):
            packets = queue.SimpleQueue[tuple[float, bytes]]()
            threading.Thread(target=self._receive, args=(source, packets), daemon=True).start()
            threading.Thread(target=self._deliver, args=(packets, target), daemon=True).start()

    def _receive(self, source: int, packets: queue.SimpleQueue[tuple[float, bytes]]) -> None:
        with contextlib.suppress(OSError):
            while packet := os.read(source, 65536):
                if not self.is_cut:
                    packets.put((time.monotonic() + DELAY_SECONDS, packet))

    def _deliver(self, packets: queue.SimpleQueue[tuple[float, bytes]], target: int) -> None:
        while True:
            due, packet = packets.get()
            time.sleep(max(0, due - time.monotonic()))
            with contextlib.suppress(OSError):
                os.write(target, packet)


def main() -> None:
    shell("ip link set lo up; echo 1 > /proc/sys/net/ipv4/ip_forward")
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)))
        os.environ |= local_environment(scratch) | {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "RAY_TMPDIR": str(scratch),
        }
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32), "SPT_NOENV": "1"}
        nodes = [Node(number, stack) for number in (2, 3)]

        def start(address: str, prefix: tuple[str, ...], *options: str) -> None:
            stack.callback(cluster_cleanup.clean_up, mark := str(scratch / address))
            command = [*prefix, *RAY, f"--node-ip-address={address}", *options]
            subprocess.run(
                command,
                env=os.environ | {cluster_cleanup.CLUSTER_VARIABLE: mark},
                check=True,
                stdout=subprocess.DEVNULL,
            )

        start(HEAD, (), "--head", "--port=6379", "--num-cpus=0", "--include-dashboard=false")
        for node in nodes:
            start(node.address, node.inside, f"--address={HEAD}:6379", "--num-cpus=2")

        def cut() -> None:
            nodes[0].is_cut = True
            time.sleep(CUT_SECONDS)
            nodes[0].is_cut = False

        def lose() -> None:
            nodes[1].is_cut = True  # The link goes first, so that no connection is closed cleanly.
            cluster_cleanup.clean_up(str(scratch / nodes[1].address))

        faults.Job(f"{SETTINGS} worker_backend=in_process", scratch / "unbroken", scratch).end(0)
        events: dict[str, Callable[[], None]] = {"delay": lambda: None, "cut": cut, "loss": lose}
        for name, event in events.items():
            job = faults.Job(SETTINGS, scratch / name, scratch, f"--address={HEAD}:6379")
            stack.callback(job.kill)
            job.reach(3000)
            event()
            warnings = [line for line in job.end(0).splitlines() if line.startswith("warning")]
            found = faults.differences(job.folder, scratch / "unbroken")
            seconds = RunFolder(job.folder).summary()["wall_time"]
            print(f"{name}: {seconds:.0f} s, warnings: {warnings}, differences from a local run: {found}", flush=True)
            faults.require(not found, "the results differ")


if __name__ == "__main__":
    if sys.argv[1:] != ["--inside"]:
        os.execvp("unshare", ["unshare", "-n", sys.executable, __file__, "--inside"])
    faults.require(not subprocess.check_output(["ip", "route"]), "this is not a fresh namespace")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    main()
