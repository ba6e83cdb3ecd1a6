"""The changes that a resumed run may make to its settings."""

import dataclasses
from typing import Any

from graphrl.config.fields import fields_of
from graphrl.config.layers import Layer, build
from graphrl.config.settings import Settings
from graphrl.errors import InputError
from graphrl.schedules import Schedule

# These leave the weights' course as it is, apart from the device, which the manifest records.
FREE = (
    "total_timesteps", "device", "log_freq", "tensorboard", "eval_freq", "eval_episodes",
    "checkpoint_freq", "checkpoint_minutes", "checkpoint_replay", "restore_env",
    "worker_backend", "worker_timeout", "worker_restarts", "dataset", "env_processes",
)  # fmt: skip


def amend(settings: Settings, changes: Layer, step: int) -> Settings:
    """New schedules are joined to the old ones, so that the amended settings still describe the run from step 0."""
    wanted = build(type(settings), [Layer("config.yaml", settings.plain()), changes])
    amended: dict[str, Any] = {}
    for key in wanted.plain():
        old, new = getattr(settings, key), getattr(wanted, key)
        if old == new:
            continue
        if key in FREE:
            amended[key] = new
        elif isinstance(new, Schedule):
            amended[key] = (old or settings.learning_rate).continued_by(new, step)
        else:
            raise InputError(
                f"{key} cannot change in the middle of a run. Schedules can, and so can {', '.join(FREE)}. "
                "For anything else, start a new run from this one with init_from."
            )
    result = dataclasses.replace(settings, **amended)
    if result.total_timesteps < min(step, settings.total_timesteps):
        raise InputError(f"The run is at step {step:,}, past -n {result.total_timesteps:,}. -n is the new total.")
    if result.total_timesteps > settings.total_timesteps:
        _refuse_zero_rates(result, max(step, settings.total_timesteps))
    return result


def _refuse_zero_rates(settings: Settings, old_end: int) -> None:
    for key in fields_of(type(settings)):
        rate = getattr(settings, key)
        if key.endswith("learning_rate") and rate is not None and any(value for _, value in rate.points):
            later = [rate(old_end + 1), *(value for step, value in rate.points if step > old_end)]
            if not any(later):
                raise InputError(
                    f"{key} has fallen to 0 by step {old_end:,}, so training on would change nothing. "
                    f"Give the added steps a schedule, such as --set {key}={rate.points[0][1] / 10 or 1e-4:g}."
                )
