"""Choosing which resources to request from a Ray cluster, given what it has and whether it can grow.

These functions must be called inside `cluster.connected`.
"""

from __future__ import annotations

import importlib
import json
import logging
from collections.abc import Mapping
from typing import Any

from graphrl.core.errors import InputError

Resources = Mapping[str, float]

MIN_CPU = 0.001  # Requesting this much keeps a worker off a machine that offers no CPU, as a head node often does.

log = logging.getLogger("graphrl")


def ray_options(needs: Resources) -> dict[str, Any]:
    """Return `needs` as keyword arguments of `ray.remote`."""
    custom = dict(needs)
    cpus, gpus, memory = custom.pop("CPU", 1), custom.pop("GPU", 0), custom.pop("memory", None)
    return {"num_cpus": cpus, "num_gpus": gpus, "memory": memory, "resources": custom}


def for_workers(count: int, requested: Resources) -> Resources:
    """Return the resources to ask for each of `count` workers, given the user's `worker_resources`.

    Workers that do not fit wait for room. If the user requested nothing and the cluster cannot grow, they share CPUs.
    """
    needs, free = {"CPU": 1, **requested}, _ray().available_resources()
    if all(count * amount <= free.get(name, 0) + 1e-6 for name, amount in needs.items()):
        return needs
    can_grow = has_autoscaler()
    if not can_grow and not requested:
        log.warning("The cluster has %d free CPUs for %d workers, so they will share.", free.get("CPU", 0), count)
        return {"CPU": MIN_CPU if free.get("CPU", 0) >= count * MIN_CPU else 0}
    if not can_grow and sum(_capacity(machine, needs) for machine in _machines()) < count:
        raise InputError(
            f"The cluster has no room for {count} workers with {_format(needs)} each, and no autoscaler. Lower "
            "workers or worker_resources, or add machines."
        )
    log.warning("The cluster has no room for %d workers with %s each yet, so the run waits.", count, _format(needs))
    return needs


def unscheduled_message(needs: Resources, seconds: float) -> str:
    return (
        f"Ray found no machine for a worker with {_format(needs)} within {seconds:g} seconds. Lower workers or "
        "worker_resources, or look at the cluster with: ray status"
    )


def for_task(needs: Resources) -> Resources:
    """Cap `needs` at what the best machine has, GPUs first, because Ray would never grant more.

    If no machine has a CPU yet, the CPUs are requested anyway, so that an autoscaler adds a machine.
    """
    offers = [{name: min(amount, machine.get(name, 0)) for name, amount in needs.items()} for machine in _machines()]
    best = max(offers, key=lambda offer: (offer["GPU"], offer["CPU"]))
    return best | {"CPU": needs["CPU"]} if not best["CPU"] and has_autoscaler() else best


def has_autoscaler() -> bool:
    # Ray has no public API for this, but only the nodes of an autoscaler have named types.
    head = importlib.import_module("ray._raylet").GcsClient(address=_ray().get_runtime_context().gcs_address)
    if any(node.node_type_name for node in head.get_all_node_info().values()):
        return True
    status = json.loads(head.internal_kv_get(b"__autoscaling_status", None) or "{}")  # Autoscaler v1 reports here.
    return any(not kind.startswith("node_") for kind in status.get("autoscaler_report", {}).get("active_nodes", ()))


def _ray() -> Any:
    import ray

    return ray


def _machines() -> list[Resources]:
    return [node["Resources"] for node in _ray().nodes() if node["Alive"]]


def _capacity(machine: Resources, needs: Resources) -> float:
    """Return how many workers with these `needs` fit on an idle machine."""
    return min(((machine.get(name, 0) + 1e-6) // amount for name, amount in needs.items() if amount), default=1e9)


def _format(needs: Resources) -> str:
    return "{" + ", ".join(f"{name}: {amount:g}" for name, amount in needs.items()) + "}"
