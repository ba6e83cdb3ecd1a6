"""The changes that a resumed run may make to its settings."""

import dataclasses
import logging
from typing import Any

from graphrl.config.layers import Layer, build
from graphrl.config.settings import Settings
from graphrl.errors import InputError
from graphrl.schedules import Schedule

log = logging.getLogger("graphrl")

# These leave the weights' course as it is, apart from the device and env_python, which the manifest records.
FREE = (
    "total_timesteps", "device", "log_freq", "tensorboard", "eval_freq", "eval_episodes",
    "checkpoint_freq", "checkpoint_minutes", "checkpoint_replay", "restore_env",
    "worker_backend", "worker_timeout", "worker_restarts", "dataset", "env_processes", "inter_op_threads",
    "env_python", "log_info",
)  # fmt: skip


def amend(settings: Settings, changes: Layer, step: int) -> Settings:
    """New schedules are joined to the old ones, so that the amended settings still describe the run from step 0."""
    wanted = build(type(settings), [Layer("config.yaml", settings.plain()), changes])
    amended: dict[str, Any] = {}
    for key in wanted.plain():
        old, new = vars(settings)[key], vars(wanted)[key]
        if old == new:
            continue
        if key in FREE:
            amended[key] = new
        elif isinstance(new, Schedule):
            amended[key] = _joined(key, old or settings.learning_rate, new, step, wanted.total_timesteps)
        else:
            raise InputError(
                f"{key} cannot change in the middle of a run. Schedules can, and so can {', '.join(FREE)}. "
                "For anything else, start a new run from this one with init_from."
            )
    result = dataclasses.replace(settings, **amended)
    if result.total_timesteps < min(step, settings.total_timesteps):
        raise InputError(f"The run is at step {step:,}, past -n {result.total_timesteps:,}. -n is the new total.")
    if result.total_timesteps > settings.total_timesteps:
        _refuse_spent_schedules(result, max(step, settings.total_timesteps))
    return result


def _joined(key: str, old: Schedule, new: Schedule, step: int, total: int) -> Schedule:
    if step < old.last_step and old.last_step >= total:
        raise InputError(
            f"The schedule of {key} runs until step {old.last_step:,}, and a new one can only follow it. "
            "Give a larger -n, or start a new run from this one with --init-from."
        )
    if step < old.last_step:
        log.warning("The new %s takes over after step %s, where the old one ends.", key, f"{old.last_step:,}")
    return old.continued_by(new, step)


def _refuse_spent_schedules(settings: Settings, old_end: int) -> None:
    """At a rate of 0 nothing is learned, and at a clip range of 0 next to nothing."""
    cures = {}
    for key in settings.plain():
        schedule = vars(settings)[key]
        if key.endswith(("learning_rate", "clip_range")) and schedule and (top := max(v for _, v in schedule.points)):
            later = [schedule(old_end + 1), *(value for step, value in schedule.points if step > old_end)]
            if not any(later):
                cures[key] = f"--set {key}={top / (2 if key == 'clip_range' else 10):g}"
    if cures:
        raise InputError(
            f"{' and '.join(cures)} fell to 0 by step {old_end:,}, so training on would change nothing. "
            f"Give the added steps new values, such as {' '.join(cures.values())}."
        )
