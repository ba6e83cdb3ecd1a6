"""Making a run's folder of another library's agent."""

from __future__ import annotations

import contextlib
import dataclasses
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
from graphrl.importers import adapt_weights, agent_files, zoo_entries, zoo_settings
from graphrl.importers.agent import ForeignAgent, Statistics
from graphrl.importers.translating import LIBRARIES
from graphrl.inference.restored import RestoredAgent
from graphrl.store.folder import PathLike, RunFolder
from graphrl.store.limits import UnreadableError
from graphrl.store.results import Run, summary_of

FIRST_REPLAY_STEPS, SMALLEST_REPLAY = 1000, 50_000
MAX_FRAMES = 1000

_FREE_TO_SET = ("activation", "stream_activation", "obs_clip", "temperature", "normalize_obs")
_ZOOS = {library: short for short, library in LIBRARIES.items()}

log = logging.getLogger("graphrl")


def import_agent(path: PathLike, env: str | EnvFunction, out: PathLike | None = None, **settings: Any) -> Run:
    """Make a run of an agent of Stable-Baselines 2 or 3, OpenAI Baselines or Spinning Up. Nothing in its files is run.

    Args:
        path: The agent's file, or the folder that holds it.
        env: The environment's name, or a function that makes it.
        out: The new run's folder. By default it is one under `runs/`.
        **settings: Settings of the environment, or an `activation` that the file does not record.
    """
    return run_import(path, env, out, [Layer("import_agent()", settings)])


def run_import(path: PathLike, env: str | EnvFunction, out: PathLike | None, layers: Sequence[Layer]) -> Run:
    if not (isinstance(env, str) or callable(env)):
        raise InputError("env must be a name, or a function that makes an environment.")
    backend.prepare()
    name, function = (FUNCTION, env) if callable(env) else (env, None)
    file = agent_files.locate(Path(path).expanduser(), name.rpartition(":")[2])
    with refusing(file):
        found = agent_files.read(file, normalize=not _turns_normalizer_off(layers))
        surroundings = Layer(f"the files of {file.name}", {"env": name, **_surroundings(found, name)}, lenient=True)
    if not _sets(layers, "wrappers"):
        _refuse_foreign_wrappers(file, surroundings.values.get("wrappers", ()))
    of_env = [
        Layer(one.origin, {k: v for k, v in one.values.items() if k.split(".")[0] in common_keys(Flag.ENV)})
        for one in layers
    ]
    specs = read_specs(EnvSource.for_training(build(OnlineSettings, [surroundings, *of_env]), function))
    with refusing(file, "Name its own environment, and give that the agent's wrappers and arguments with --set."):
        fitted = adapt_weights.fit(found.agent, specs)
    cls = registry.find_agent(fitted.settings["algo"])
    for layer in layers:
        for key in (
            key
            for key in layer.values
            if key.split(".")[0] in {*keys_with(Flag.NETWORK, cls.settings_class), "env"} - {*_FREE_TO_SET}
        ):
            raise InputError(f"{layer.origin}: {key} cannot be set here, because the agent's file or --env decides it.")
    specs = dataclasses.replace(specs, action=specs.action.for_agent(unit=cls.unit_actions))
    state = {"specs": specs.plain(), "steps": 0, "model": fitted.variables, "normalizer": fitted.normalizer}
    own = [_course(found, fitted.settings["algo"]), fitted.settings]
    with refusing(file):
        known = {key: value for key, value in surroundings.values.items() if key in fields_of(cls.settings_class)}
        below = [
            dataclasses.replace(surroundings, values=known),
            *(Layer(f"the file {file.name}", values, lenient=True) for values in own),
        ]
        build(cls.settings_class, below)
    settings = build(cls.settings_class, [*below, *layers])
    with refusing(file):
        sha256 = _try_out(settings, specs, state)
    assumed = [text for text in found.agent.assumed if "activation" not in text or not _sets(layers, "activation")]
    for text in assumed:
        log.warning("%s%s", text, " If it was another, give it with --set activation=NAME." * ("activation" in text))
    record = {"library": found.agent.library, "algorithm": found.agent.algorithm, "sha256": found.hashes()}
    record |= {"left_behind": found.agent.left_behind, "assumed": assumed}
    return _write(out, settings, state, record, sha256)


def _turns_normalizer_off(layers: Sequence[Layer]) -> bool:
    return any(str(layer.values.get("normalize_obs")).lower() in ("false", "0") for layer in layers)


def _sets(layers: Sequence[Layer], key: str) -> bool:
    return any(key in layer.values for layer in layers)


@contextlib.contextmanager
def refusing(file: Path, cure: str = "See docs/importing.md for what can be imported.") -> Iterator[None]:
    """A file may hold anything where the readers expect a dict, a shape or a number, so any error is the file's."""
    try:
        with np.errstate(all="ignore"):
            yield
    except UnreadableError as error:
        raise InputError(f"Cannot import {file}: {error}. {cure}") from None
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {str(error)[:200]}".split())
        raise InputError(
            f"Cannot import {file}: it is damaged, or not as its library writes it ({cause}). Copy or save it again."
        ) from None


def _surroundings(found: agent_files.Found, env: str) -> dict[str, Any]:
    """The settings that make the environment what the agent saw."""
    agent, config = found.agent, found.config
    cnns = next(iter(agent.cnns.values())) if ids.extra_of(env.rpartition(":")[2]) == "atari" else {}
    values = zoo_settings.environment(config.get("env_wrapper") or [zoo_settings.ATARI_WRAPPER] * bool(cnns), env)
    if values.get("atari_preprocessing") and cnns:
        return values | {"frame_stack": cnns[""][0].kernel.shape[2]}
    if (count := int(config.get("frame_stack") or 1)) > 1:
        if count > MAX_FRAMES:
            raise UnreadableError(f"its frame_stack is {count:,}, and the limit is {MAX_FRAMES:,}")
        arguments: dict[str, Any] = {"count": count}
        if own := agent.statistics.get(""):  # It normalizes first, so that a blank frame stands for the mean.
            arguments["blank"] = own.mean.tolist()
            agent.statistics[""] = Statistics(np.tile(own.mean, count), np.tile(own.std, count), own.count)
        values["wrappers"] = [*values.get("wrappers", ()), {"graphrl.wrappers:JoinFrames": arguments}]
    return values


def _refuse_foreign_wrappers(file: Path, wrappers: Sequence[Any]) -> None:
    """To follow a file's word on which module to import would be to run what it says."""
    for name, _ in named_wrappers(wrappers):
        if not name.startswith("graphrl.wrappers:"):
            raise InputError(
                f"Cannot import {file}: its config.yml names the wrapper {name}, and graphrl imports no code on a "
                f"file's word. Give its wrappers yourself, as in --set 'wrappers=[{name}]', or none with wrappers=[]."
            )


def _course(found: agent_files.Found, algo: str) -> dict[str, Any]:
    """The settings for training on: those that it was trained with, made gentle."""
    agent: ForeignAgent = found.agent
    given = {key: value for key, value in zoo_entries.plain(agent.hyperparameters).items() if key != "policy_kwargs"}
    given |= {
        key: value for key, value in found.config.items() if key not in ("policy_kwargs", "policy", "env_wrapper")
    }
    values = {"gamma": given["gamma"]} if "gamma" in given else {}
    zoo, known = _ZOOS.get(agent.library), fields_of(registry.find(algo).settings_class)
    if zoo and zoo_settings.ALGORITHMS.get(agent.algorithm) == algo:
        with contextlib.suppress(InputError):
            values = {
                "learning_rate": known["learning_rate"].default,
                **zoo_settings.Translation(zoo, algo, given).values,
            }
    values = {
        key: value
        for key, value in values.items()
        if key in known and key not in registry.built_in_keys(Flag.NETWORK | Flag.ENV)
    }
    values.pop("total_timesteps", None)
    for key, value in values.items():
        points = value if isinstance(value, list) and value and isinstance(value[0], list) else None
        if key.endswith("learning_rate"):  # At the full rate, a new optimizer's first steps can undo a trained policy.
            values[key] = (points[0][1] if points else value) / 10
        elif points:
            values[key] = points[-1][1] or points[0][1] / 2
    if "learning_starts" in known:
        values["learning_starts"] = FIRST_REPLAY_STEPS
        values["buffer_size"] = max(values.get("buffer_size", 0), SMALLEST_REPLAY)
        values.pop("random_steps", None)
    return values


def _try_out(settings: AgentSettings, specs: Specs, state: State) -> str:
    """The arrays must be exactly the variables of graphrl's networks. Returns the hash of their weights."""
    try:
        agent = RestoredAgent(settings, state)
    except InputError as error:
        raise UnreadableError(f"its layers do not fit together: {str(error).partition('. ')[0]}") from None
    with contextlib.closing(agent):
        unread = [name for name in state["model"] if name not in agent.model.variables]
        if unread := [name for name in unread if not name.startswith(_FOR_LEARNING)]:
            raise UnreadableError(f"its layers do not fit together: nothing reads {unread[0]}")
        return agent.model.weights_sha256()


_FOR_LEARNING = ("main/temperature/", "main/normalizer/return/", "main/critic/q2/", "main/critic/v/")


def _write(out: PathLike | None, settings: AgentSettings, state: State, record: dict[str, Any], sha256: str) -> Run:
    with RunFolder.create(out, settings) as folder:
        try:
            folder.checkpoints.save(state)
            folder.checkpoints.save_best(state)
            folder.begin(settings, {})
            reason = {"step": 0, "reason": "It was imported."}
            folder.write_manifest(folder.manifest() | {"imported": record, "exact": False, "inexact_because": [reason]})
            run = Run(folder.path, "imported", 0, 0, None, None, sha256, False, 0.0, {})
            folder.write_summary(summary_of(run))
        except Exception as error:
            shutil.rmtree(folder.checkpoints.folder, ignore_errors=True)  # So that the folder goes too.
            raise InputError(f"Cannot write {folder.path}: {error}. Pick another --out.") from None
    return run
