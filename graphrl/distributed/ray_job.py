"""What a program that `ray job submit` started must know about its job, and ask of it."""

from __future__ import annotations

import functools
import json
import logging
import os
import re
from pathlib import Path
from typing import Any

from graphrl.core.errors import InputError
from graphrl.distributed import cluster

STOP_WAIT_VARIABLE, STOP_WAIT_SECONDS = "RAY_JOB_STOP_WAIT_TIME_S", 300

# Ray unpacks a job's --working-dir here. The path changes with any uploaded file, and with each start of the cluster.
_UPLOAD = re.compile(r"^/.*/runtime_resources/working_dir_files/[^/]+")

log = logging.getLogger("graphrl")


def working_dir() -> Path | None:
    """Return Ray's temporary copy of the job's --working-dir, or None if this process does not run in one."""
    found = cluster.job_address() and _UPLOAD.match(str(Path.cwd()))
    return Path(found[0]) if found else None


def in_working_dir(path: str) -> str:
    """Translate a path within any job's working directory to this job's. Other paths are returned unchanged."""
    current = working_dir()
    return _UPLOAD.sub(lambda _: str(current), path) if current else path


@functools.cache
def is_on_head() -> bool:
    """Return whether this job runs on the head node, as it does unless it asked for resources."""
    with cluster.connected(None, 0):
        import ray

        api: Any = ray
        here = api.get_runtime_context().get_node_id()
        return any(node["NodeID"] == here and "node:__internal_head__" in node["Resources"] for node in api.nodes())


@functools.cache
def allow_time_to_save() -> None:
    """Make `ray job stop` wait for this job's last checkpoint. By default it kills the job 3 seconds after SIGTERM.

    Each job has its own supervisor actor, which reads the time to wait from its environment once it is told to stop.
    """
    if not cluster.job_address() or STOP_WAIT_VARIABLE in os.environ:
        return
    import ray

    api: Any = ray
    variables = {STOP_WAIT_VARIABLE: str(STOP_WAIT_SECONDS)}
    try:
        job = json.loads(os.environ[cluster.RAY_JOB_VARIABLE])["metadata"]["job_submission_id"]
        with cluster.connected(None, 0):
            supervisor = api.get_actor(f"_ray_internal_job_actor_{job}", namespace="SUPERVISOR_ACTOR_RAY_NAMESPACE")
            # The supervisor may lack graphrl, so the function refers to nothing of this module.
            api.get(supervisor.__ray_call__.remote(lambda _: os.environ.update(variables)), timeout=60)
    except (KeyError, ValueError, InputError, api.exceptions.RayError):  # Ray does not promise these names.
        log.warning(
            "ray job stop will give this job only 3 seconds to save. To give it more, set %s in the env_vars of its "
            "runtime environment.",
            STOP_WAIT_VARIABLE,
        )
