"""Checking a run by repeating it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from graphrl import backend, catalog
from graphrl.config.layers import Layer
from graphrl.distributed.apex import NOT_REPEATABLE
from graphrl.envs.source import EnvFunction
from graphrl.errors import InputError
from graphrl.store import manifest
from graphrl.store.folder import PathLike, RunFolder
from graphrl.store.logs import read_rows
from graphrl.training import warm_start
from graphrl.training.amend import amend
from graphrl.training.plan import make_plan


@dataclass(frozen=True)
class Verification:
    identical: bool
    step: int  # The last step compared: where the two are not identical, the first that differs.
    compared: int  # 0 for a run that cannot be repeated.
    causes: tuple[str, ...]  # What the manifests and the run's own record offer to explain a difference.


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
    hashes = _recorded_hashes(folder, stop_at)
    backend.prepare()
    settings = catalog.stored_settings(folder.read_config())
    if not settings.run_options.repeatable:
        return Verification(False, 0, 0, (NOT_REPEATABLE,))
    places = {key: value for key, value in {"device": device, "dataset": dataset}.items() if value}
    plan = make_plan(amend(settings, Layer("verify", places), 0), env_function, address)
    with contextlib.closing(plan.build_loop()) as loop:
        warm_start.apply(loop)
        for compared, (step, sha256) in enumerate(hashes, 1):
            while loop.steps < step:
                loop.advance()
            if loop.model.weights_sha256() != sha256:
                record = folder.manifest()
                causes = manifest.differences(record, manifest.conditions(plan.settings, loop.model.device))
                causes += [f"at step {entry['step']:,}: {entry['reason']}" for entry in record["inexact_because"]]
                if loop.data_sha256 and (saved := folder.checkpoints.newest(["data_sha256"])):
                    causes += ["the dataset has changed"] * (saved["data_sha256"] != loop.data_sha256)
                return Verification(False, step, compared, tuple(causes))
            on_match(step, hashes[-1][0])
    return Verification(True, hashes[-1][0], len(hashes), ())


def _recorded_hashes(folder: RunFolder, stop_at: int | None) -> list[tuple[int, str]]:
    """Up to the first one at or after `stop_at`."""
    path, hashes = folder.path / "hashes.csv", []
    try:
        for row in read_rows(path):
            hashes.append((int(row["step"]), row["weights_sha256"]))
            if stop_at is not None and hashes[-1][0] >= stop_at:
                break
    except (KeyError, ValueError):
        raise InputError(f"{path} is damaged. Restore it from a copy of the run.") from None
    if not any(step for step, _ in hashes):
        raise InputError(f"{path} records no trained weights yet, so there is nothing to compare. Resume the run.")
    return hashes
