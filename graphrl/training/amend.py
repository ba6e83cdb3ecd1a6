"""Changing the settings of a run when it is resumed."""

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
    """Return the settings with which a run continues from `step`, or raise if a change is not allowed.

    `edited` is what config.yaml holds now. Where it differs from `settings`, that counts as a change too. A new
    schedule is appended to the old one, so that the result still describes the run from step 0.
    """
    edited = edited or settings
    wanted = build(type(edited), [Layer("config.yaml", edited.plain()), changes])
    amended: dict[str, Any] = {}
    resumable = keys_with(Flag.RESUMABLE, type(settings))
    for key in wanted.plain():
        old, new = getattr(settings, key), getattr(wanted, key)
        if old == new:
            continue
        if key in resumable:
            amended[key] = new
        elif isinstance(new, Schedule):
            amended[key] = _append_schedule(key, old or settings.learning_rate, new, step, wanted.total_timesteps)
        elif old != getattr(edited, key):
            raise InputError(
                f"config.yaml has been edited, and {key} cannot change in the middle of a run. Set it back to "
                f"{plain(old)}, or start a new run from this one with init_from."
            )
        else:
            raise InputError(
                f"{key} cannot change in the middle of a run. Only schedules and these settings can: "
                f"{', '.join(resumable)}. To change anything else, start a new run from this one with init_from."
            )
    result = dataclasses.replace(settings, **amended)
    if result.total_timesteps < min(step, settings.total_timesteps):
        raise InputError(f"The run is at step {step:,}, past -n {result.total_timesteps:,}. Pass the new total as -n.")
    if result.total_timesteps > settings.total_timesteps:
        _refuse_decayed_schedules(result, max(step, settings.total_timesteps))
    return result


def warn_of_decayed_schedules(settings: Settings) -> None:
    """Warn of schedules that reach 0 early. A run's config.yaml has them in steps, so a larger total leaves them so."""
    for key, schedule in _decayed_schedules(settings, settings.total_timesteps - 1).items():
        if schedule.last_step < settings.total_timesteps:
            log.warning(
                "%s is 0 from step %s on, so the rest of the %s steps will change almost nothing. To decay it over "
                "the whole run, set it to [[0, %g], [100%%, 0]].",
                key, f"{schedule.last_step:,}", f"{settings.total_timesteps:,}", schedule.points[0][1],
            )  # fmt: skip


def _append_schedule(key: str, old: Schedule, new: Schedule, step: int, total: int) -> Schedule:
    if step < old.last_step:
        if old.last_step >= total:
            raise InputError(
                f"The schedule of {key} runs until step {old.last_step:,}, and a new one can only start after that. "
                "Pass a larger -n, or start a new run from this one with --init-from."
            )
        log.warning("The new %s takes effect after step %s, where the old schedule ends.", key, f"{old.last_step:,}")
    return old.continued_by(new, step)


def _decayed_schedules(settings: Settings, step: int) -> dict[str, Schedule]:
    """Return the learning rates and clip ranges that were positive once, and stay 0 after `step`."""
    decayed = {}
    for key in settings.plain():
        if key.endswith(("learning_rate", "clip_range")) and (schedule := getattr(settings, key)):
            later = [schedule(step + 1), *(value for at, value in schedule.points if at > step)]
            if _peak(schedule) and not any(later):
                decayed[key] = schedule
    return decayed


def _peak(schedule: Schedule) -> float:
    return max(value for _, value in schedule.points)


def _refuse_decayed_schedules(settings: Settings, old_end: int) -> None:
    if decayed := _decayed_schedules(settings, old_end):
        flags = [f"--set {key}={_peak(one) / (2 if key == 'clip_range' else 10):g}" for key, one in decayed.items()]
        raise InputError(
            f"{' and '.join(decayed)} fell to 0 by step {old_end:,}, so more training would change nothing. "
            f"Set new values for the added steps, such as {' '.join(flags)}."
        )
