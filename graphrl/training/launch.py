"""Starting and resuming runs."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from graphrl.algorithms import registry
from graphrl.config import named_files
from graphrl.config.layers import Layer
from graphrl.config.settings import OnlineSettings, Settings
from graphrl.core import backend
from graphrl.core.errors import InputError, RunError
from graphrl.core.state import State
from graphrl.distributed import ray_job
from graphrl.envs.source import FUNCTION, EnvFunction
from graphrl.loops.base import Loop
from graphrl.runtime import devices
from graphrl.store import files, manifest
from graphrl.store.folder import PathLike, RunFolder
from graphrl.store.results import Run, open_run
from graphrl.training import job_folders, requeue, warm_start
from graphrl.training.amend import amend, warn_of_decayed_schedules
from graphrl.training.callback import Callback
from graphrl.training.driver import Driver
from graphrl.training.plan import Plan, make_plan
from graphrl.user_code import trust

log = logging.getLogger("graphrl")

_THREADS_NOT_FIXED = (
    "TensorFlow created its thread pools before graphrl could size them. Train before you run any op, or set "
    "TF_OVERRIDE_GLOBAL_THREADPOOL=1 before importing TensorFlow."
)


@dataclasses.dataclass(frozen=True)
class RunOptions:
    """The arguments of one start or resume. Unlike the settings, they are not stored with the run."""

    stop_at: int | None = None
    address: str | None = None
    callbacks: Sequence[Callback] = ()
    env_function: EnvFunction | None = None


def start(settings: Settings, out: PathLike | None, options: RunOptions, *, or_resume: bool = False) -> Run:
    """Start a new run. With `or_resume`, continue the run in `out` instead, if that holds one with these settings."""
    _check_stop_at(options.stop_at, -1)  # At 0, the run only saves its initial weights.
    if or_resume and out is None:
        raise InputError("--resume needs the folder to look in. Add --out DIR.")
    out = None if out is None else job_folders.redirected(out)
    if or_resume and out is not None and RunFolder(out).config.exists():
        folder = RunFolder.open(out)
        requeue.refuse_other_settings(folder, settings)
        status, steps = folder.summary().get("status"), folder.summary().get("steps", 0)
        if status == "finished" or (status == "paused" and options.stop_at is not None and steps >= options.stop_at):
            log.warning("The run in %s is %s at step %s, so there is nothing to do.", out, status, f"{steps:,}")
            return open_run(out)
        return resume(out, Layer("--resume", {}), options, allow_past_stop=True)
    warn_of_decayed_schedules(settings)
    backend.prepare()  # Before the environment's code, which may use TensorFlow, and before the manifest.
    plan = make_plan(settings, options.env_function, options.address)
    with job_folders.create(out, settings) as folder, _explaining(files.disk_failure, folder=folder.path):
        return _run(folder, _write_initial_files(folder, plan, tuned=True), None, options, resumed=False)


def create_unstarted_run(settings: Settings, out: PathLike) -> None:
    """Create the folder of a run at step 0, which `resume` can start on any machine.

    This does not load TensorFlow. The machine that trains chooses the learner path and the thread counts.
    """
    plan = make_plan(settings)
    with RunFolder.create(out, settings) as folder:
        _write_initial_files(folder, plan, tuned=False)


def _write_initial_files(folder: RunFolder, plan: Plan[Settings], *, tuned: bool) -> Plan[Settings]:
    origins = requeue.origins(plan.settings)
    plan = dataclasses.replace(plan, settings=warm_start.copy_weights_into_run(plan.settings, folder))
    plan = plan.tuned() if tuned else plan
    folder.initialize(plan.settings, plan.determinism.conditions, origins=origins, specs=plan.specs.plain())
    return plan


def resume(path: PathLike, changes: Layer, options: RunOptions, *, allow_past_stop: bool = False) -> Run:
    """Continue a run from its newest checkpoint. One past `stop_at` is refused, unless `allow_past_stop`."""
    folder = RunFolder.open(job_folders.redirected(path))
    folder.refuse_if_imported()
    job_folders.follow_upload(folder)
    backend.prepare()
    with folder.locked(), _explaining(files.disk_failure, folder=folder.path):
        checkpoint = folder.checkpoints.newest()
        if checkpoint is None and folder.summary().get("status") in ("finished", "paused"):
            raise InputError(
                f"The checkpoints of {path} are gone. Restore them, or repeat the run with --config {path}."
            )
        step = checkpoint["steps"] if checkpoint else 0
        _check_stop_at(options.stop_at, -1 if allow_past_stop else step)
        saved = registry.stored_settings(folder.checkpoint_config(checkpoint or {}))
        settings = amend(saved, changes, step, edited=registry.stored_settings(folder.read_config()))
        plan = make_plan(settings, options.env_function, options.address, rules=folder.input_rules)
        trust.remember(named_files.code_names(plan.settings.plain()))
        for original in folder.changed_originals():
            log.warning("%s has been edited since the run began. The run continues with its own copy.", original)
        if checkpoint and plan.specs.from_plain(checkpoint["specs"]) != plan.specs:
            raise InputError(f"The spaces of {plan.settings.env} have changed since the checkpoint. Change them back.")
        if step >= plan.settings.total_timesteps:
            log.warning("The run has reached its total of %s steps. To continue, pass a larger -n.", f"{step:,}")
        return _run(folder, plan.tuned(), checkpoint, options, resumed=True)


@contextlib.contextmanager
def _explaining(explain: Callable[..., str | None], **context: Any) -> Iterator[None]:
    """Turn an error into a `RunError` if `explain(error, **context)` names its cause."""
    try:
        yield
    except Exception as error:
        if cause := explain(error, **context):
            raise RunError(cause) from None
        raise


def _check_stop_at(stop_at: int | None, step: int) -> None:
    if not isinstance(stop_at, numbers.Real | None):
        raise InputError(f"stop_at is {stop_at!r}, but must be a number of steps.")
    if stop_at is not None and stop_at <= step:
        raise InputError(f"--stop-at is {stop_at:,}, but the run is at step {max(step, 0):,}. Name a later step.")


def _run(folder: RunFolder, plan: Plan[Settings], checkpoint: State | None, options: RunOptions, resumed: bool) -> Run:
    """Build the loop, restore or warm-start it, and drive it until it stops."""
    ray_job.allow_time_to_save()
    with _explaining(devices.failure, on_gpu=plan.device != devices.CPU), contextlib.closing(plan.build_loop()) as loop:
        tf1_warnings = loop.model.interceptor.warnings if loop.model.interceptor else ()
        for warning in (*tf1_warnings, *loop.model.algorithm.building_warnings()):
            log.warning("%s", warning)
        if checkpoint is None and (initial_weights := warm_start.apply(loop)):
            folder.write_manifest(folder.manifest() | {"initial_weights": initial_weights})
        driver = Driver(folder, plan, loop, options.callbacks)
        driver.restore(checkpoint)
        if checkpoint:
            checkpoint.clear()  # Unmaps the file, which would otherwise keep its disk space after it is deleted.
        if resumed:
            folder.write_config(plan.settings.plain())
            if options.env_function and plan.settings.env != FUNCTION and isinstance(plan.settings, OnlineSettings):
                loop.inexact.append(f"A function took the place of the run's environment, {plan.settings.env}.")
        _update_manifest(folder, plan, loop, resumed=resumed)
        run = driver.run(options.stop_at)
    driver.signals.exit_if_signalled()
    return run


def _update_manifest(folder: RunFolder, plan: Plan[Settings], loop: Loop, *, resumed: bool) -> None:
    """Record this start in the manifest, and add to `loop.inexact` each reason why the run is not exact."""
    record, now = folder.manifest(), plan.conditions(loop)
    if loop.steps == 0:
        record |= now | {"exact": True, "inexact_because": []}
    loop.inexact += plan.unrecorded_inexact_reasons(loop, record)
    if not backend.prepare():
        loop.inexact.append(_THREADS_NOT_FIXED)
    if changed := manifest.differences(record, now):
        loop.inexact.append(f"The conditions have changed: {'; '.join(changed)}.")
    if loop.steps >= loop.model.settings.total_timesteps:  # Nothing more will be trained.
        loop.inexact.clear()
    if resumed:
        record["resumes"].append({"step": loop.steps, **manifest.invocation()})
    folder.write_manifest(record)
