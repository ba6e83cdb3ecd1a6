"""Choosing which resources to request from a Ray cluster, given what it has and whether it can grow.

These functions must be called inside `cluster.connected`.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from graphrl.core.errors import InputError
from graphrl.distributed import autoscaler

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
    can_grow = autoscaler.makes_room([needs] * count)
    if not can_grow and not requested:
        log.warning("The cluster has %d free CPUs for %d workers, so they will share.", free.get("CPU", 0), count)
        has_cpu = free.get("CPU", 0) >= count * MIN_CPU or autoscaler.makes_room([{"CPU": MIN_CPU}] * count)
        return {"CPU": MIN_CPU if has_cpu else 0}
    if not can_grow and sum(_capacity(machine, needs) for machine in _machines()) < count:
        raise InputError(
            f"The cluster has no room for {count} workers with {_format(needs)} each, and will not grow that far. "
            "Lower workers or worker_resources, or add machines."
        )
    log.warning("The cluster has no room for %d workers with %s each yet, so the run waits.", count, _format(needs))
    return needs


def unscheduled_message(needs: Resources, seconds: float) -> str:
    return (
        f"Ray found no machine for a worker with {_format(needs)} within {seconds:g} seconds. Lower workers or "
        "worker_resources, or look at the cluster with: ray status"
    )


def for_run(needs: Resources) -> Resources:
    """Return the CPUs and GPUs to ask for a whole run. Ray would never grant more than one machine has.

    If no machine has the `needs`, and an autoscaler adds none, they are capped at what the best one has, GPUs first.
    """
    offers = [{name: min(amount, machine.get(name, 0)) for name, amount in needs.items()} for machine in _machines()]
    best = max(offers, key=lambda offer: (offer["GPU"], offer["CPU"]))
    if best == needs or autoscaler.makes_room([needs]):
        return needs
    if not best["CPU"]:  # Only a head node is there, which is not meant for work.
        smaller = ({"CPU": cpus, "GPU": 0} for cpus in dict.fromkeys([needs["CPU"], 1]))
        return next((one for one in smaller if one != needs and autoscaler.makes_room([one])), best)
    return best


def total_cpus() -> float:
    return float(_ray().cluster_resources().get("CPU", 0))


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
