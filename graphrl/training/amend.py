"""The changes that a resumed run may make to its settings."""

import dataclasses
import logging
from typing import Any

from graphrl.config.fields import Flag, keys_with, plain
from graphrl.config.layers import Layer, build
from graphrl.config.settings import Settings
from graphrl.core.errors import InputError
from graphrl.core.schedules import Schedule

log = logging.getLogger("graphrl")


def amend(settings: Settings, changes: Layer, step: int, edited: Settings | None = None) -> Settings:
    """New schedules are joined to the old ones, so that the amended settings still describe the run from step 0.

    `edited` are those of config.yaml, whose differences from the run's `settings` count as changes too.
    """
    edited = edited or settings
    wanted = build(type(edited), [Layer("config.yaml", edited.plain()), changes])
    amended: dict[str, Any] = {}
    resumable = keys_with(Flag.RESUMABLE, type(settings))
    for key in wanted.plain():
        old, new = vars(settings)[key], vars(wanted)[key]
        if old == new:
            continue
        if key in resumable:
            amended[key] = new
        elif isinstance(new, Schedule):
            amended[key] = _joined(key, old or settings.learning_rate, new, step, wanted.total_timesteps)
        elif old != vars(edited)[key]:
            raise InputError(
                f"config.yaml has been edited, and {key} cannot change in the middle of a run. Set it back to "
                f"{plain(old)}, or start a new run from this one with init_from."
            )
        else:
            raise InputError(
                f"{key} cannot change in the middle of a run. Schedules can, and so can {', '.join(resumable)}. "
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


def warn_of_spent_schedules(settings: Settings) -> None:
    """A finished run's config has its schedules in steps, which a larger total does not stretch."""
    for key, schedule in _spent(settings, settings.total_timesteps - 1).items():
        if schedule.last_step < settings.total_timesteps:
            log.warning(
                "%s is 0 from step %s on, so the rest of the %s steps will change next to nothing. To stretch it over "
                "the run, give it as [[0, %g], [100%%, 0]].",
                key, f"{schedule.last_step:,}", f"{settings.total_timesteps:,}", schedule.points[0][1],
            )  # fmt: skip


def _spent(settings: Settings, step: int) -> dict[str, Schedule]:
    """Those that have fallen to 0 for good. At that rate nothing is learned, and at that clip range next to nothing."""
    schedules = {key: vars(settings)[key] for key in settings.plain() if key.endswith(("learning_rate", "clip_range"))}
    return {
        key: schedule
        for key, schedule in schedules.items()
        if schedule
        and _top(schedule)
        and not schedule(step + 1)
        and not any(v for at, v in schedule.points if at > step)
    }


def _top(schedule: Schedule) -> float:
    return max(value for _, value in schedule.points)


def _refuse_spent_schedules(settings: Settings, old_end: int) -> None:
    cures = {
        key: f"--set {key}={_top(schedule) / (2 if key == 'clip_range' else 10):g}"
        for key, schedule in _spent(settings, old_end).items()
    }
    if cures:
        raise InputError(
            f"{' and '.join(cures)} fell to 0 by step {old_end:,}, so training on would change nothing. "
            f"Give the added steps new values, such as {' '.join(cures.values())}."
        )
