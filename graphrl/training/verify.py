"""Verifying a run by training it again and comparing the hashes of its weights."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass

from graphrl.algorithms import registry
from graphrl.config.layers import Layer
from graphrl.config.settings import Settings
from graphrl.core import backend
from graphrl.core.errors import InputError
from graphrl.distributed.pipelining import NOT_REPEATABLE
from graphrl.envs.source import EnvFunction
from graphrl.loops.base import Loop
from graphrl.store import manifest
from graphrl.store.folder import PathLike, RunFolder
from graphrl.store.logs import read_rows
from graphrl.training import warm_start
from graphrl.training.amend import amend
from graphrl.training.plan import Plan, make_plan

_UNSEEDED = (
    "two repeats differ from each other too, so the environment or your code depends on something that no seed "
    "controls, such as the clock or a generator of its own"
)


@dataclass(frozen=True)
class Verification:
    """The result of `verify`.

    Attributes:
        identical: Whether the weights were the same at every recorded step.
        step: The last step that was compared. If the weights differed, it is the first step at which they did.
        compared: How many hashes were compared. It is 0 for a run that cannot be repeated.
        causes: Possible causes of a difference, such as a changed library version.
    """

    identical: bool
    step: int
    compared: int
    causes: tuple[str, ...]


def verify(
    path: PathLike,
    *,
    stop_at: int | None = None,
    device: str | None = None,
    dataset: PathLike | None = None,
    env_function: EnvFunction | None = None,
    address: str | None = None,
    on_match: Callable[[int, int], None] = lambda step, last_step: None,
) -> Verification:
    """Train again from config.yaml, writing nothing, and compare the weights at each step in hashes.csv."""
    folder = RunFolder.open(path)
    folder.refuse_if_imported()
    hashes = _recorded_hashes(folder, stop_at)
    backend.prepare()
    settings = registry.stored_settings(folder.read_config())
    if getattr(settings, "worker_mode", None) == "free_running":
        return Verification(False, 0, 0, (NOT_REPEATABLE,))
    moved = {key: value for key, value in {"device": device, "dataset": dataset}.items() if value}
    plan = make_plan(amend(settings, Layer("verify", moved), 0), env_function, address, rules=folder.input_rules)
    with contextlib.closing(plan.build_loop()) as loop:
        warm_start.apply(loop)
        for step, sha256 in hashes:
            if (found := _hash_at(loop, step)) != sha256:
                causes = _known_causes(folder, plan, loop)
                break
            on_match(step, hashes[-1][0])
        else:
            return Verification(True, hashes[-1][0], len(hashes), ())
    if not causes:  # A second repeat shows whether the run is random in itself.
        with contextlib.closing(plan.build_loop()) as loop:
            warm_start.apply(loop)
            if _hash_at(loop, step) != found:
                causes.append(_UNSEEDED)
    return Verification(False, step, hashes.index((step, sha256)) + 1, tuple(causes))


def _hash_at(loop: Loop, step: int) -> str:
    while loop.steps < step:
        loop.advance()
    return loop.model.weights_sha256()


def _known_causes(folder: RunFolder, plan: Plan[Settings], loop: Loop) -> list[str]:
    record = folder.manifest()
    causes = manifest.differences(record, plan.conditions(loop))
    causes += [f"{name} has been edited" for name in folder.edited_files()]
    recorded = {entry["reason"]: f"at step {entry['step']:,}: {entry['reason']}" for entry in record["inexact_because"]}
    causes += [*recorded.values(), *plan.unrecorded_inexact_reasons(loop, record)]
    saved = folder.checkpoints.newest(["data_sha256"]) if loop.data_sha256 else None
    if saved and saved["data_sha256"] != loop.data_sha256:
        causes.append("the dataset has changed")
    return causes


def _recorded_hashes(folder: RunFolder, stop_at: int | None) -> list[tuple[int, str]]:
    """Return (step, hash) from hashes.csv, up to the first step at or after `stop_at`."""
    path, hashes = folder.path / "hashes.csv", []
    for row in read_rows(path):
        if not re.fullmatch("[0-9a-f]{64}", row.get("weights_sha256", "")):
            raise InputError(f"{path} is damaged at step {row['step']}. Restore it from a copy of the run.")
        hashes.append((int(row["step"]), row["weights_sha256"]))
        if stop_at is not None and hashes[-1][0] >= stop_at:
            break
    if not any(step for step, _ in hashes):
        raise InputError(f"{path} records no trained weights yet, so there is nothing to compare. Resume the run.")
    return hashes
