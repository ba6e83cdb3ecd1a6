"""Turning Ray's exceptions into a lost worker, or into a short error with advice."""

from graphrl.core.errors import RunError
from graphrl.distributed.worker_pool import WorkerLostError

_WORKER_LOST = {
    "OutOfMemoryError": "ran out of memory",
    "NodeDiedError": "was lost with its machine",
    **dict.fromkeys(("RayActorError", "WorkerCrashedError", "ObjectLostError"), "died"),
}
_RUN_FAILED = {
    "ActorUnschedulableError": "No machine of the cluster can run a worker. Lower worker_resources, or add a machine.",
    "LocalRayletDiedError": "Ray's raylet on this machine has ended. Resume the run.",
    "ObjectStoreFullError": "Ray's object store is full. Enlarge it, or lower rollout_steps or block_steps.",
    "OutOfDiskError": "The disk that Ray spills to is full. Free some space, and resume the run.",
    "RuntimeEnvSetupError": "Ray could not set up the job's runtime environment. Check its working_dir and packages.",
}


def translate_ray_error(error: Exception) -> Exception:
    """Return a `WorkerLostError` if replacing the worker may help, and otherwise a `RunError` with advice."""
    # Ray's versions have different exception classes, so they are matched by name.
    names, detail = {cls.__name__ for cls in type(error).__mro__}, str(error).strip()
    if getattr(error, "actor_init_failed", False):
        return RunError(f"A worker could not start. Install this version of graphrl on every machine.\n{detail}")
    for name, reason in _WORKER_LOST.items():
        if name in names:
            return WorkerLostError(reason)
    advice = next((text for name, text in _RUN_FAILED.items() if name in names), "Ray failed. Resume the run.")
    return RunError(f"{advice} Ray says: {detail.splitlines()[0] if detail else type(error).__name__}")
