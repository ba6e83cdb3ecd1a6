"""What to ask a Ray cluster for, given what it has and whether it can grow. Call these once it has been joined."""

from __future__ import annotations

import importlib
import json
import logging
from collections.abc import Mapping
from typing import Any

from graphrl.core.errors import InputError

Resources = Mapping[str, float]

SLIVER = 0.001  # Of a CPU. It keeps a worker off a machine that offers none, as a head often does.

log = logging.getLogger("graphrl")


def options(needs: Resources) -> dict[str, Any]:
    """As the arguments of `ray.remote`."""
    named = {"num_cpus": needs.get("CPU", 1), "num_gpus": needs.get("GPU", 0), "memory": needs.get("memory")}
    return named | {
        "resources": {name: amount for name, amount in needs.items() if name not in ("CPU", "GPU", "memory")}
    }


def for_workers(count: int, wished: Resources) -> Resources:
    """Each one's. Workers that do not fit wait for room, unless they have asked for nothing and none will come."""
    import ray

    cluster: Any = ray
    needs, free = {"CPU": 1, **wished}, cluster.available_resources()
    if all(count * amount <= free.get(name, 0) + 1e-6 for name, amount in needs.items()):
        return needs
    if not (grows := can_grow()) and not wished:
        log.warning("The cluster has %d free CPUs for %d workers, so they will share.", free.get("CPU", 0), count)
        return {"CPU": SLIVER if free.get("CPU", 0) >= count * SLIVER else 0}
    if not grows and sum(_room(node, needs) for node in _machines()) < count:
        raise InputError(
            f"The cluster has no room for {count} workers with {_spelled(needs)} each, and no autoscaler. Lower "
            "workers or worker_resources, or add machines."
        )
    log.warning("The cluster has no room for %d workers with %s each yet, so the run waits.", count, _spelled(needs))
    return needs


def why_unplaced(needs: Resources, seconds: float) -> str:
    return (
        f"A worker with {_spelled(needs)} found no machine within {seconds:g} seconds. Lower workers or "
        "worker_resources, or look at the cluster with: ray status"
    )


def for_task(needs: Resources) -> Resources:
    """As much of it as one machine has, GPUs first, since more would never be granted. An autoscaler may bring CPUs."""
    offers = [{name: min(amount, node.get(name, 0)) for name, amount in needs.items()} for node in _machines()]
    offer = max(offers, key=lambda one: (one["GPU"], one["CPU"]))
    return offer | {"CPU": needs["CPU"]} if not offer["CPU"] and can_grow() else offer


def can_grow() -> bool:
    """Whether an autoscaler runs the cluster. Ray has no public way to ask, but only its nodes have named types."""
    import ray

    cluster: Any = ray
    head = importlib.import_module("ray._raylet").GcsClient(address=cluster.get_runtime_context().gcs_address)
    if any(node.node_type_name for node in head.get_all_node_info().values()):
        return True
    status = json.loads(head.internal_kv_get(b"__autoscaling_status", None) or "{}")  # Of the first autoscaler.
    return any(not kind.startswith("node_") for kind in status.get("autoscaler_report", {}).get("active_nodes", ()))


def _machines() -> list[Resources]:
    import ray

    cluster: Any = ray
    return [node["Resources"] for node in cluster.nodes() if node["Alive"]]


def _room(machine: Resources, needs: Resources) -> float:
    return min(((machine.get(name, 0) + 1e-6) // amount for name, amount in needs.items() if amount), default=1e9)


def _spelled(needs: Resources) -> str:
    return ", ".join(f"{name}: {amount:g}" for name, amount in needs.items()).join("{}")
