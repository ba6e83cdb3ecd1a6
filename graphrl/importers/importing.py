"""Importing another library's agent as a run folder."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import logging
import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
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
from graphrl.core.errors import InputError, shorten
from graphrl.core.specs import Specs
from graphrl.core.state import State
from graphrl.envs.source import FUNCTION, EnvFunction, EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.envs.vector.backends import Description, describe
from graphrl.importers import (
    adapt_weights,
    agent_files,
    dopamine,
    env_settings,
    fine_tuning,
    spaces,
    zoo_wrappers,
)
from graphrl.importers.agent import ForeignAgent
from graphrl.importers.zoo_wrappers import Wrapper
from graphrl.inference.restored import RestoredAgent
from graphrl.store.folder import PathLike
from graphrl.store.limits import UnreadableError
from graphrl.store.results import Run, to_summary
from graphrl.training import job_folders

_OVERRIDABLE = {"activation", "stream_activation", "obs_clip", "temperature", "normalize_obs"}  # Of network settings.
_TRAINING_ONLY_SCOPES = ("main/temperature/", "main/normalizer/return/", "main/critic/q2/", "main/critic/v/")
_SPACES_HINT = "Name the environment that it was trained in, and pass the same wrappers and arguments with --set."
_UNKNOWN_NORMALIZER = (
    "Whether it was trained under VecNormalize is unknown. Its files have no normalizer, so none is assumed. If it "
    "scores less than it did, that is the likely cause."
)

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
    own_wrappers = _own_wrappers(layers)
    with as_input_error(file):
        normalize = str(given.get("normalize_obs")).lower() not in ("false", "0")
        agent = dopamine.read(file, name) if checkpoint else agent_files.read(file, normalize=normalize)
        env_values = {"env": name, "action_masks": agent.needs_masks}
        env_values |= _env_settings(agent, name, function, own_wrappers)
    layers = [_merged_with_files(layer, env_values) for layer in layers]
    env_layer = Layer(f"the files of {file.name}", env_values, lenient=True)
    source = _env_source(env_layer, layers, function)
    with _blaming_files(agent):
        specs, unstacked = read_specs(source), _describe_unstacked(source)
    if agent.time_limit and agent.time_limit < (unstacked.limit or math.inf):
        env_values["max_episode_steps"] = agent.time_limit
    if agent.needs_masks:
        _require_masks(file, specs, turned_off=str(given.get("action_masks")).lower() in ("false", "0"))
    with as_input_error(file, _SPACES_HINT):
        weights = agent.adapt(specs) if isinstance(agent, dopamine.DopamineAgent) else adapt_weights.adapt(agent, specs)
        if agent.observation_space:
            agent.assumed += spaces.compare_bounds(agent.observation_space, unstacked.observation_space)

    algo = weights.settings["algo"]
    cls = registry.find_agent(algo)
    _reject_network_settings(layers, cls.settings_class)
    known = {key: value for key, value in env_values.items() if key in fields_of(cls.settings_class)}
    file_layers = [dataclasses.replace(env_layer, values=known)]
    with as_input_error(file):
        for values in (fine_tuning.settings_for(agent, algo), weights.settings):
            file_layers.append(Layer(f"the file {file.name}", values, lenient=True))
        build(cls.settings_class, file_layers)  # An error without the user's layers is the file's fault.
    settings = build(cls.settings_class, [*file_layers, *layers])
    if agent.needs_activation and "activation" in settings.plain() and "activation" not in given:
        raise InputError(
            f"Cannot import {file}: it has a policy class of its own, and does not record that class's activation. "
            f"Name it with --set activation=NAME. The library's default is {settings.activation}."
        )

    specs = dataclasses.replace(specs, action=specs.action.for_agent(unit=cls.unit_actions))
    state = {"specs": specs.plain(), "steps": 0, "model": weights.variables, "normalizer": weights.normalizer}
    with as_input_error(file):
        sha256 = _check_against_graph(settings, state)
    if agent.may_lack_normalizer and "normalize_obs" not in given and any(part.kind == "real" for part in specs.obs):
        agent.assumed.append(_UNKNOWN_NORMALIZER)
    assumed = [text for text in agent.assumed if " activation" not in text or "activation" not in given]
    for text in assumed:
        log.warning("%s%s", text, " If it was another, pass --set activation=NAME." if " activation" in text else "")
    hashes = {source.name: hashlib.sha256(source.read_bytes()).hexdigest() for source in agent.files}
    record = {"library": agent.library, "algorithm": agent.algorithm, "sha256": hashes}
    record |= {"left_behind": agent.left_behind, "assumed": assumed}
    if (returns := agent.training_returns) and np.isfinite(returns).all():
        record["last_episodes"] = {"count": len(returns), "mean_return": float(np.mean(returns))}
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


def _env_settings(
    agent: ForeignAgent, env: str, function: EnvFunction | None, own_wrappers: list[Wrapper] | None
) -> dict[str, Any]:
    """Return the settings that reproduce the environment and the wrappers that the agent was trained with."""
    if isinstance(agent, dopamine.DopamineAgent):
        return agent.env_settings()
    return env_settings.from_files(agent, env, function, own_wrappers)


def _own_wrappers(layers: Sequence[Layer]) -> list[Wrapper] | None:
    """Return the wrappers that the user has set, or None if the files decide."""
    own = [
        Layer(layer.origin, {"wrappers": layer.values["wrappers"]}) for layer in layers if "wrappers" in layer.values
    ]
    return [Wrapper(*pair) for pair in named_wrappers(build(OnlineSettings, own).wrappers)] if own else None


def _merged_with_files(layer: Layer, env_values: dict[str, Any]) -> Layer:
    """Add the files' `env_kwargs` to a user's, unless those are empty. `env_values` has the user's wrappers already."""
    values = {key: value for key, value in layer.values.items() if key != "wrappers" or key not in env_values}
    if (kwargs := values.get("env_kwargs")) and isinstance(kwargs, Mapping):
        values["env_kwargs"] = {**env_values.get("env_kwargs", {}), **kwargs}
    return dataclasses.replace(layer, values=values)


def _env_source(file_layer: Layer, user_layers: Sequence[Layer], function: EnvFunction | None) -> EnvSource:
    """Return the environment's source. The user's other settings are left out, since the algorithm is not known yet."""
    env_layers = [
        Layer(layer.origin, {key: v for key, v in layer.values.items() if key.split(".")[0] in common_keys(Flag.ENV)})
        for layer in user_layers
    ]
    return EnvSource.for_training(build(OnlineSettings, [file_layer, *env_layers]), function)


def _describe_unstacked(source: EnvSource) -> Description:
    """Describe the environment without its outermost frame stack, whose blank frames widen the bounds."""
    is_stacked = source.wrappers and source.wrappers[-1][0] == zoo_wrappers.JOIN_FRAMES
    return describe(dataclasses.replace(source, wrappers=source.wrappers[:-1]) if is_stacked else source)


@contextlib.contextmanager
def _blaming_files(agent: ForeignAgent) -> Iterator[None]:
    """Add to an error from making the environment what the files say about it, since the user did not set that."""
    try:
        yield
    except InputError as error:
        said = {key: agent.config.get(key) for key in ("env_kwargs", "env_wrapper", "frame_stack")}
        said |= {"env": agent.env_id, "gym_packages": agent.env_packages}
        if not (facts := "; ".join(f"{key}: {shorten(str(value))}" for key, value in said.items() if value)):
            raise
        cure = "--set overrides env_kwargs and wrappers, and --env MODULE:ID imports a package"
        raise InputError(f"{error} The agent's files have {facts}. {cure}.") from error.__cause__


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


def _reject_network_settings(layers: Sequence[Layer], settings_class: type[AgentSettings]) -> None:
    fixed = {*keys_with(Flag.NETWORK, settings_class), "env"} - _OVERRIDABLE
    for layer in layers:
        if keys := [key for key in layer.values if key.split(".")[0] in fixed]:
            raise InputError(
                f"{layer.origin}: {keys[0]} cannot be set here, because the agent's file or --env decides it."
            )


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
    with job_folders.create(out, settings) as folder:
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
