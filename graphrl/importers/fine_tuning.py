"""The hyperparameters with which `init_from` goes on training an imported agent."""

from __future__ import annotations

from typing import Any

from graphrl.algorithms import registry
from graphrl.config.fields import Flag, fields_of
from graphrl.core.errors import InputError
from graphrl.importers import known_keys, zoo_entries, zoo_settings
from graphrl.importers.agent import ForeignAgent

LEARNING_STARTS, MIN_BUFFER_SIZE = 1000, 50_000

_UNUSED_BY_DDPG = {"target_policy_noise", "param_noise_adaption_interval"}  # Every DDPG agent saves one of them.


def settings_for(agent: ForeignAgent, algo: str) -> dict[str, Any]:
    """Return fine-tuning defaults: the original hyperparameters if they translate, and a tenth of the rate."""
    fields = fields_of(registry.find(algo).settings_class)
    values = {
        key: field.default for key, field in fields.items() if key == "learning_rate" or _is_schedule(field.default)
    }
    values |= agent.training_settings | _translated_hyperparameters(agent, algo)
    excluded = {*registry.built_in_keys(Flag.NETWORK | Flag.ENV), "total_timesteps"}
    values = {key: value for key, value in values.items() if key in fields and key not in excluded}
    for key, value in values.items():
        schedule = value if _is_schedule(value) else None
        if key.endswith("learning_rate"):  # At the full rate, a new optimizer's first steps can undo a trained policy.
            values[key] = (schedule[0][1] if schedule else value) / 10
        elif schedule:  # Its last value, or half its first if it ends at 0.
            values[key] = schedule[-1][1] or schedule[0][1] / 2
    if "learning_starts" in fields:
        values["learning_starts"] = LEARNING_STARTS
        values["buffer_size"] = max(values.get("buffer_size", 0), MIN_BUFFER_SIZE)
        for key in ("random_steps", "use_sde_at_warmup"):  # With init_from, the policy acts from the first step.
            values.pop(key, None)
    return values


def _is_schedule(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], list)


def _translated_hyperparameters(agent: ForeignAgent, algo: str) -> dict[str, Any]:
    """Convert the hyperparameters of a Stable-Baselines agent, and note in `left_behind` those that are lost."""
    if agent.library not in zoo_settings.ZOOS:
        return {}
    entry = zoo_entries.from_saved_attributes(agent.hyperparameters)
    entry |= {key: v for key, v in agent.config.items() if not zoo_entries.holds_object(v, classes_too=True)}
    keys = known_keys.HYPERPARAMETERS - (_UNUSED_BY_DDPG if algo == "ddpg" else set())
    entry = {key: value for key, value in entry.items() if key in keys}
    only_gamma = {"gamma": entry["gamma"]} if "gamma" in entry else {}
    if algo == registry.POLICY_ONLY:
        return only_gamma
    if zoo_settings.ALGORITHMS.get(agent.algorithm.removeprefix("qr")) != algo:
        agent.left_behind.append(f"the hyperparameters of {agent.algorithm}, apart from gamma")
        return only_gamma
    try:
        translation = zoo_settings.Translation(zoo_settings.ZOOS[agent.library], algo, entry)
    except InputError as error:
        agent.left_behind.append(f"its hyperparameters apart from gamma, because {str(error).partition('. ')[0]}")
        return only_gamma
    functions = [
        key for key in zoo_entries.SCHEDULES if agent.hyperparameters.get(key) is not None and key not in entry
    ]
    agent.left_behind += [f"the function of {key}, which gets the library's default" for key in functions]
    agent.left_behind += [f"a part of its training: {feature}" for feature in translation.unsupported]
    return translation.values
