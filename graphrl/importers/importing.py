"""Importing another library's agent as a run folder."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.algorithms import registry
from graphrl.config.fields import Flag, fields_of, keys_with
from graphrl.config.layers import Layer, build
from graphrl.config.settings import AgentSettings, OnlineSettings
from graphrl.config.training import common_keys
from graphrl.config.wrappers import named_wrappers
from graphrl.core import backend
from graphrl.core.errors import InputError
from graphrl.core.specs import Specs
from graphrl.core.state import State
from graphrl.envs import ids
from graphrl.envs.source import FUNCTION, EnvFunction, EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.importers import adapt_weights, agent_files, dopamine, zoo_entries, zoo_settings
from graphrl.importers.agent import ForeignAgent, Statistics
from graphrl.inference.restored import RestoredAgent
from graphrl.store.folder import PathLike, RunFolder
from graphrl.store.limits import UnreadableError
from graphrl.store.results import Run, to_summary

FINE_TUNING_LEARNING_STARTS, MIN_BUFFER_SIZE = 1000, 50_000
MAX_FRAME_STACK = 1000

_OVERRIDABLE = {"activation", "stream_activation", "obs_clip", "temperature", "normalize_obs"}  # Of network settings.
_TRAINING_ONLY_SCOPES = ("main/temperature/", "main/normalizer/return/", "main/critic/q2/", "main/critic/v/")
_SPACES_HINT = "Name the environment that it was trained in, and pass the same wrappers and arguments with --set."

log = logging.getLogger("graphrl")


def import_agent(path: PathLike, env: str | EnvFunction, out: PathLike | None = None, **settings: Any) -> Run:
    """Import an agent of Stable-Baselines 2 or 3, Baselines, Spinning Up or Dopamine as a run. None of its code is run.

    Args:
        path: The agent's file, or the folder that holds it.
        env: The environment's name, or a function that makes it.
        out: The new run's folder. By default it is one under `runs/`.
        **settings: Settings of the environment, or an `activation` that the file does not record.
    """
    return run_import(path, env, out, [Layer("import_agent()", settings)])


def run_import(path: PathLike, env: str | EnvFunction, out: PathLike | None, layers: Sequence[Layer]) -> Run:
    """Import an agent. `layers` hold the user's settings, which override those from the files."""
    if not (isinstance(env, str) or callable(env)):
        raise InputError("env must be a name, or a function that makes an environment.")
    backend.prepare()
    name, function = (FUNCTION, env) if callable(env) else (env, None)
    checkpoint = dopamine.locate(Path(path).expanduser())
    file = checkpoint or agent_files.locate(Path(path).expanduser(), name.rpartition(":")[2])
    given = {key: value for layer in layers for key, value in layer.values.items()}
    with as_input_error(file):
        normalize = str(given.get("normalize_obs")).lower() not in ("false", "0")
        agent = dopamine.read(file, name) if checkpoint else agent_files.read(file, normalize=normalize)
        env_values = {"env": name, "action_masks": agent.needs_masks, **_env_settings(agent, name)}
    if "wrappers" not in given:
        _reject_third_party_wrappers(file, env_values.get("wrappers", ()))
    env_layer = Layer(f"the files of {file.name}", env_values, lenient=True)
    specs = _read_env_specs(env_layer, layers, function)
    if agent.needs_masks:
        _require_masks(file, specs, turned_off=str(given.get("action_masks")).lower() in ("false", "0"))
    with as_input_error(file, _SPACES_HINT):
        weights = agent.adapt(specs) if isinstance(agent, dopamine.DopamineAgent) else adapt_weights.adapt(agent, specs)

    algo = weights.settings["algo"]
    cls = registry.find_agent(algo)
    _reject_network_settings(layers, cls.settings_class)
    known = {key: value for key, value in env_values.items() if key in fields_of(cls.settings_class)}
    file_layers = [dataclasses.replace(env_layer, values=known)]
    with as_input_error(file):
        for values in (_fine_tuning_settings(agent, algo), weights.settings):
            file_layers.append(Layer(f"the file {file.name}", values, lenient=True))
        build(cls.settings_class, file_layers)  # An error without the user's layers is the file's fault.
    settings = build(cls.settings_class, [*file_layers, *layers])

    specs = dataclasses.replace(specs, action=specs.action.for_agent(unit=cls.unit_actions))
    state = {"specs": specs.plain(), "steps": 0, "model": weights.variables, "normalizer": weights.normalizer}
    with as_input_error(file):
        sha256 = _check_against_graph(settings, state)
    assumed = [text for text in agent.assumed if "activation" not in text or "activation" not in given]
    for text in assumed:
        log.warning("%s%s", text, " If it was another, pass --set activation=NAME." if "activation" in text else "")
    hashes = {source.name: hashlib.sha256(source.read_bytes()).hexdigest() for source in agent.files}
    record = {"library": agent.library, "algorithm": agent.algorithm, "sha256": hashes}
    record |= {"left_behind": agent.left_behind, "assumed": assumed}
    return _write_run(out, settings, state, record, sha256)


@contextlib.contextmanager
def as_input_error(file: Path, hint: str = "See docs/importing.md for what can be imported.") -> Iterator[None]:
    """Report any exception as an `InputError` about `file`, since a damaged file can break a reader anywhere."""
    try:
        with np.errstate(all="ignore"):
            yield
    except UnreadableError as error:
        raise InputError(f"Cannot import {file}: {error}. {hint}") from None
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {str(error)[:200]}".split())
        raise InputError(
            f"Cannot import {file}: it is damaged, or not in its library's format ({cause}). Copy or save it again."
        ) from None


def _env_settings(agent: ForeignAgent, env: str) -> dict[str, Any]:
    """Return the settings that reproduce the wrappers and frame stacking that the agent was trained with."""
    if isinstance(agent, dopamine.DopamineAgent):
        return agent.env_settings()
    atari_cnns = next(iter(agent.cnns.values())) if ids.required_extra(env.rpartition(":")[2]) == "atari" else {}
    wrappers = agent.config.get("env_wrapper") or (zoo_settings.ATARI_WRAPPER if atari_cnns else None)
    values = zoo_settings.wrapper_settings(wrappers, env)
    if values.get("atari_preprocessing") and atari_cnns:
        return values | {"frame_stack": atari_cnns[""][0].kernel.shape[2]}
    if (count := int(agent.config.get("frame_stack") or 1)) > 1:
        if count > MAX_FRAME_STACK:
            raise UnreadableError(f"its frame_stack is {count:,}, and the limit is {MAX_FRAME_STACK:,}")
        arguments: dict[str, Any] = {"count": count}
        if stats := agent.statistics.get(""):  # The Zoo normalizes before it stacks, so a frame of zeros is the mean.
            arguments["blank"] = stats.mean.tolist()
            agent.statistics[""] = Statistics(np.tile(stats.mean, count), np.tile(stats.std, count), stats.count)
        values["wrappers"] = [*values.get("wrappers", ()), {"graphrl.wrappers:JoinFrames": arguments}]
    return values


def _read_env_specs(file_layer: Layer, user_layers: Sequence[Layer], function: EnvFunction | None) -> Specs:
    """Read the environment's specs. The user's other settings are left out, since the algorithm is not known yet."""
    env_layers = [
        Layer(layer.origin, {key: v for key, v in layer.values.items() if key.split(".")[0] in common_keys(Flag.ENV)})
        for layer in user_layers
    ]
    return read_specs(EnvSource.for_training(build(OnlineSettings, [file_layer, *env_layers]), function))


def _require_masks(file: Path, specs: Specs, *, turned_off: bool) -> None:
    """Raise unless a MaskablePPO agent gets its masks. Its logits for forbidden actions were never trained."""
    if specs.action.kind == "MultiBinary":
        raise InputError(
            f"Cannot import {file}: it masks MultiBinary actions, and graphrl masks only Discrete and MultiDiscrete "
            "ones. Train it again with MultiDiscrete actions of two choices each."
        )
    if not (specs.mask or turned_off) and specs.action.kind != "Box":
        raise InputError(
            f"Cannot import {file}: it was trained with action masks, and the environment offers none. Give it an "
            'action_masks() method or info["action_mask"], as sb3-contrib\'s ActionMasker wrapper does.'
        )


def _reject_third_party_wrappers(file: Path, wrappers: Sequence[Any]) -> None:
    """Raise on a wrapper outside graphrl, because importing a module that a file names would run the file's code."""
    for name, _ in named_wrappers(wrappers):
        if not name.startswith("graphrl.wrappers:"):
            raise InputError(
                f"Cannot import {file}: its config.yml names the wrapper {name}, and graphrl imports no code that a "
                f"file names. List the wrappers yourself, as in --set 'wrappers=[{name}]', or none with wrappers=[]."
            )


def _reject_network_settings(layers: Sequence[Layer], settings_class: type[AgentSettings]) -> None:
    fixed = {*keys_with(Flag.NETWORK, settings_class), "env"} - _OVERRIDABLE
    for layer in layers:
        if keys := [key for key in layer.values if key.split(".")[0] in fixed]:
            raise InputError(
                f"{layer.origin}: {keys[0]} cannot be set here, because the agent's file or --env decides it."
            )


def _fine_tuning_settings(agent: ForeignAgent, algo: str) -> dict[str, Any]:
    """Return fine-tuning defaults: the original hyperparameters if they translate, and a tenth of the rate."""
    fields = fields_of(registry.find(algo).settings_class)
    entry = zoo_entries.from_saved_attributes(agent.hyperparameters) | agent.config
    entry = {key: value for key, value in entry.items() if key not in ("policy_kwargs", "policy", "env_wrapper")}
    values = {"learning_rate": fields["learning_rate"].default, "gamma": entry.get("gamma", fields["gamma"].default)}
    values |= agent.training_settings
    if agent.library in zoo_settings.ZOOS and zoo_settings.ALGORITHMS.get(agent.algorithm) == algo:
        with contextlib.suppress(InputError):
            values |= zoo_settings.Translation(zoo_settings.ZOOS[agent.library], algo, entry).values
    excluded = {*registry.built_in_keys(Flag.NETWORK | Flag.ENV), "total_timesteps"}
    values = {key: value for key, value in values.items() if key in fields and key not in excluded}
    for key, value in values.items():
        schedule = value if isinstance(value, list) and value and isinstance(value[0], list) else None
        if key.endswith("learning_rate"):  # At the full rate, a new optimizer's first steps can undo a trained policy.
            values[key] = (schedule[0][1] if schedule else value) / 10
        elif schedule:  # Its last value, or half its first if it ends at 0.
            values[key] = schedule[-1][1] or schedule[0][1] / 2
    if "learning_starts" in fields:
        values["learning_starts"] = FINE_TUNING_LEARNING_STARTS
        values["buffer_size"] = max(values.get("buffer_size", 0), MIN_BUFFER_SIZE)
        for key in ("random_steps", "use_sde_at_warmup"):  # With init_from, the policy acts from the first step.
            values.pop(key, None)
    return values


def _check_against_graph(settings: AgentSettings, state: State) -> str:
    """Build the networks, raise unless the arrays are exactly their variables, and return the hash of the weights."""
    try:
        agent = RestoredAgent(settings, state)
    except InputError as error:
        raise UnreadableError(f"its layers do not fit together: {str(error).partition('. ')[0]}") from None
    with contextlib.closing(agent):
        for name in state["model"]:
            if name not in agent.model.variables and not name.startswith(_TRAINING_ONLY_SCOPES):
                raise UnreadableError(f"its layers do not fit together: nothing reads {name}")
        return agent.model.weights_sha256()


def _write_run(out: PathLike | None, settings: AgentSettings, state: State, record: dict[str, Any], sha256: str) -> Run:
    with RunFolder.create(out, settings) as folder:
        try:
            folder.checkpoints.save(state)
            folder.checkpoints.save_best(state)
            folder.initialize(settings, {})
            reason = {"step": 0, "reason": "It was imported."}
            folder.write_manifest(folder.manifest() | {"imported": record, "exact": False, "inexact_because": [reason]})
            run = Run(folder.path, "imported", 0, 0, None, None, sha256, False, 0.0, {})
            folder.write_summary(to_summary(run))
        except Exception as error:
            shutil.rmtree(folder.checkpoints.folder, ignore_errors=True)  # A folder without checkpoints is removed.
            raise InputError(f"Cannot write {folder.path}: {error}. Pick another --out.") from None
    return run
