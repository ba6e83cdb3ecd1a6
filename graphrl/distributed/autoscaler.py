"""Finding out whether a cluster will grow. Ray has no public API for that, so this reads its autoscaler's reports."""

from __future__ import annotations

import importlib
import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

ANSWER_SECONDS = 30  # An autoscaler looks at the demand every 5 seconds.


def makes_room(bundles: Sequence[Mapping[str, float]]) -> bool:
    """Return whether an autoscaler adds machines for all these resource bundles. Call it inside `cluster.connected`.

    A KubeRay cluster of fixed size looks like one that can grow, and an autoscaler may be at its limit. So the bundles
    are requested for a few seconds, as a placement group, to see what the autoscaler does.
    """
    import ray

    api: Any = ray
    head = importlib.import_module("ray._raylet").GcsClient(address=api.get_runtime_context().gcs_address)
    if (answer := _answer_of_v1(head)) is not None:
        return answer
    group = api.util.placement_group([dict(bundle) for bundle in bundles])
    try:
        return _wait_for_answer(group, head)
    finally:
        api.util.remove_placement_group(group)


def _answer_of_v1(head: Any) -> bool | None:
    """Return whether autoscaler v1 can add machines at all, or None without its report. It reports no refusals."""
    report = json.loads(head.internal_kv_get(b"__autoscaling_status", None) or "{}").get("autoscaler_report")
    # Where it only watches machines that something else has started, it calls each one's type node_ID.
    return any(not kind.startswith("node_") for kind in report["active_nodes"]) if report else None


def _wait_for_answer(group: Any, head: Any) -> bool:
    """Wait until the autoscaler has seen a placement group, and return whether the group has room or will get it."""
    parse = importlib.import_module("ray.core.generated.autoscaler_pb2").GetClusterStatusReply.FromString

    def is_among(requests: Sequence[Any]) -> bool:
        return any(group.id.hex() in request.details for request in requests)

    requested_at, deadline = None, time.monotonic() + ANSWER_SECONDS
    while time.monotonic() < deadline:
        if group.wait(1):
            return True
        if (answer := _answer_of_v1(head)) is not None:  # A cluster that has just started had no report yet.
            return answer
        status = parse(head.get_cluster_status(timeout_s=ANSWER_SECONDS))
        demand, plan = status.cluster_resource_state, status.autoscaling_state
        if requested_at is None and is_among(demand.pending_gang_resource_requests):
            requested_at = demand.cluster_resource_state_version
        if requested_at is not None and plan.last_seen_cluster_resource_state_version > requested_at:
            if is_among(plan.infeasible_gang_resource_requests):
                return False
            # The machines may have joined already, a moment ago.
            return bool(plan.pending_instance_requests or plan.pending_instances or group.wait(2))
    return False  # On a fixed KubeRay cluster, the monitor that stands in for an autoscaler may never report.
