"""Starting and resuming runs."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import numbers
from collections.abc import Sequence
from typing import Any

from graphrl import backend, catalog
from graphrl.config.layers import Layer
from graphrl.config.settings import Settings
from graphrl.envs.source import FUNCTION, EnvFunction
from graphrl.errors import InputError
from graphrl.loops.base import Loop
from graphrl.results import Callback, Run
from graphrl.state import State
from graphrl.store import manifest
from graphrl.store.folder import PathLike, RunFolder
from graphrl.training import warm_start
from graphrl.training.amend import amend
from graphrl.training.driver import Driver
from graphrl.training.plan import Plan, make_plan

log = logging.getLogger("graphrl")

_THREADS_NOT_FIXED = (
    "TensorFlow had run before graphrl could fix its thread pools. Train first, or set "
    "TF_OVERRIDE_GLOBAL_THREADPOOL=1 before importing it."
)


def start(
    settings: Settings,
    *,
    out: PathLike | None = None,
    stop_at: int | None = None,
    env_function: EnvFunction | None = None,
    address: str | None = None,
    callbacks: Sequence[Callback] = (),
) -> Run:
    _check_stop(stop_at, 0)
    backend.prepare()  # Before the environment's code, which may use TensorFlow, and before the manifest.
    plan = make_plan(settings, env_function, address)
    with RunFolder.create(out, settings) as folder:
        return _drive(folder, _begin(folder, plan), None, stop_at, callbacks)


def lay_out(settings: Settings, out: PathLike) -> None:
    """Make the folder of a run at step 0, for `resume` to take up. It loads no TensorFlow."""
    plan = make_plan(settings)
    with RunFolder.create(out, settings) as folder:
        _begin(folder, plan)


def _begin(folder: RunFolder, plan: Plan[Settings]) -> Plan[Settings]:
    plan = dataclasses.replace(plan, settings=warm_start.keep_copies(plan.settings, folder))
    folder.begin(plan.settings, plan.trial.conditions)
    return plan


def resume(
    path: PathLike,
    changes: Layer,
    *,
    stop_at: int | None = None,
    env_function: EnvFunction | None = None,
    address: str | None = None,
    callbacks: Sequence[Callback] = (),
) -> Run:
    folder = RunFolder.open(path)
    folder.refuse_if_imported()
    backend.prepare()
    with folder.locked():
        checkpoint = folder.checkpoints.newest()
        if checkpoint is None and folder.summary().get("status") in ("finished", "paused"):
            raise InputError(
                f"The checkpoints of {path} are gone. Restore them, or repeat the run with --config {path}."
            )
        step = checkpoint["steps"] if checkpoint else 0
        _check_stop(stop_at, step)
        plan = make_plan(amend(catalog.stored_settings(folder.read_config()), changes, step), env_function, address)
        if checkpoint and plan.specs.from_plain(checkpoint["specs"]) != plan.specs:
            raise InputError(f"The spaces of {plan.settings.env} have changed since the checkpoint. Change them back.")
        if step >= plan.settings.total_timesteps:
            log.warning("The run has reached its total of %s steps. To train on, give a larger -n.", f"{step:,}")
        replaced = env_function and plan.settings.env != FUNCTION and plan.settings.run_options.acts
        doubts = [f"A function took the place of the run's environment, {plan.settings.env}."] if replaced else []
        return _drive(folder, plan, checkpoint, stop_at, callbacks, resumed=True, doubts=doubts)


def _check_stop(stop_at: Any, step: int) -> None:
    if not isinstance(stop_at, numbers.Real | None):
        raise InputError(f"stop_at is {stop_at!r}, but must be a number of steps.")
    if stop_at is not None and stop_at <= step:
        raise InputError(f"--stop-at is {stop_at:,}, but the run is at step {step:,}. Name a later step.")


def _drive(
    folder: RunFolder,
    plan: Plan[Settings],
    checkpoint: State | None,
    stop_at: int | None,
    callbacks: Sequence[Callback],
    *,
    resumed: bool = False,
    doubts: Sequence[str] = (),
) -> Run:
    with contextlib.closing(plan.build_loop()) as loop:
        for warning in (
            *(loop.model.host.warnings if loop.model.host else ()),
            *loop.model.algorithm.building_warnings(),
        ):
            log.warning("%s", warning)
        if checkpoint is None:
            warm_start.apply(loop)
        driver = Driver(folder, plan, loop, [*plan.callbacks(), *callbacks])
        driver.restore(checkpoint)
        if checkpoint:
            checkpoint.clear()  # Lets go of the file, whose space would stay taken after it is pruned.
        if resumed:
            folder.write_config(plan.settings.plain())
        loop.inexact += doubts
        _update_manifest(folder, plan, loop, resumed=resumed)
        run = driver.run(stop_at)
    driver.signals.pass_on()
    return run


def _update_manifest(folder: RunFolder, plan: Plan[Settings], loop: Loop, *, resumed: bool) -> None:
    record, now = folder.manifest(), manifest.conditions(plan.settings, plan.trial.conditions, loop.model.device)
    if loop.steps == 0:
        record |= now | {"exact": True, "inexact_because": []}
    known = [entry["reason"] for entry in record["inexact_because"]]
    loop.inexact += [doubt for doubt in (plan.trial.doubt, *loop.model.doubts) if doubt and doubt not in known]
    if not backend.prepare():
        loop.inexact.append(_THREADS_NOT_FIXED)
    if changed := manifest.differences(record, now):
        loop.inexact.append(f"The conditions have changed: {'; '.join(changed)}.")
    if loop.steps >= loop.model.settings.total_timesteps:  # Nothing more will be trained.
        loop.inexact.clear()
    if resumed:
        record["resumes"].append({"step": loop.steps, **manifest.invocation()})
    folder.write_manifest(record)
