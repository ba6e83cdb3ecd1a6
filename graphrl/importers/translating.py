"""Translating an entry of an RL Zoo's hyperparameters, or one of Dopamine's gin files, into a graphrl config."""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import Any

from graphrl.algorithms import registry
from graphrl.config import named_files
from graphrl.config.fields import fields_of, why_no_effect
from graphrl.config.layers import Layer, build
from graphrl.config.yaml_files import dump
from graphrl.core.errors import InputError
from graphrl.importers import dopamine_settings, gin, zoo_entries
from graphrl.importers.zoo_settings import ALGORITHMS, ZOOS, Translation
from graphrl.store import files
from graphrl.store.folder import PathLike
from graphrl.store.migrations import CONFIG
from graphrl.user_code import trust

_DOPAMINE = "dopamine"


def translate(
    path: PathLike,
    to: PathLike,
    *,
    library: str,
    algo: str | None = None,
    env: str | None = None,
    accept_loss: bool = False,
    trust_code: bool = False,
) -> Path:
    """Write a config from another library's hyperparameters. Comments at its top list what differs from the original.

    Args:
        path: One of an RL Zoo's hyperparameter files, a saved `config.yml`, or a gin file.
        to: The config to write.
        library: `sb2`, `sb3` or `dopamine`.
        algo: The library's name of the algorithm, such as `ppo2`. A gin file may name it instead.
        env: The environment, which also picks the file's entry. A gin file may name it instead.
        accept_loss: Leave out the features that graphrl lacks, instead of refusing the entry.
        trust_code: Keep wrappers from other packages, which training with the config will import.

    Returns:
        The config's path.
    """
    if library not in (*ZOOS.values(), _DOPAMINE):
        raise InputError(f"library is {library!r}, but must be {', '.join(ZOOS.values())} or {_DOPAMINE}.")
    with trust.granted(trust_code):
        text = config_text(Path(path).expanduser(), library, algo, env, accept_loss=accept_loss)
    target = Path(to).expanduser()
    if target.exists():
        raise InputError(f"{target} exists already. Pick another --to, or remove it.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        files.write_text(target, text)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Pick another --to.") from None
    return target


def config_text(path: Path, library: str, algorithm: str | None, env: str | None, *, accept_loss: bool = False) -> str:
    """Return the text of the config that `translate` writes."""
    if library == _DOPAMINE:
        return _from_gin(path, algorithm, env, accept_loss)
    if path.suffix == ".gin":
        raise InputError(f"{path} is a gin file. Translate it with --from {_DOPAMINE}.")
    if not (algorithm and env):
        raise InputError("A Zoo's file names neither the algorithm nor the environment. Pass --algo and --env.")
    name, entry = zoo_entries.read_entry(path, env)
    if "her" in (algorithm.lower(), path.stem) and "model_class" in entry:  # HER wraps another algorithm.
        algorithm, entry = str(entry["model_class"]), {"n_sampled_goal": 4, **entry}
    if (algo := ALGORITHMS.get(algorithm.lower())) is None:
        raise InputError(f"graphrl cannot translate {algorithm}. It has {', '.join(sorted(set(ALGORITHMS.values())))}.")
    if ALGORITHMS.get(path.stem, algo) != algo:
        raise InputError(f"{path} is for {path.stem}, and --algo is {algorithm}. Name the file of that algorithm.")
    origin = f"{path.name}'s entry {name}" if name else path.name
    try:
        translation = Translation(library, algo, entry, env)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    full_name = next(full_name for full_name, short in ZOOS.items() if short == library)
    title = f"Translated from {origin}, on the preset {algo}/{library}: the defaults of {full_name}."
    return _as_text({"algo": algo, "env": env, **translation.values}, translation, origin, title, accept_loss)


def _from_gin(path: Path, algorithm: str | None, env: str | None, accept_loss: bool) -> str:
    bindings = gin.read(path)
    if not bindings:
        raise InputError(f"{path} has no bindings. Name a gin file such as Dopamine's dqn.gin.")
    try:
        translation = dopamine_settings.Translation(bindings, algorithm, env)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    title = f"Translated from {path.name}, on the defaults of Dopamine's {translation.agent_name} agent."
    return _as_text(translation.values, translation, path.name, title, accept_loss)


def _as_text(
    values: dict[str, Any],
    translation: Translation | dopamine_settings.Translation,
    origin: str,
    title: str,
    accept_loss: bool,
) -> str:
    """Check a translation's settings, and return them below comments with its title and its notes."""
    if translation.unsupported and not accept_loss:
        raise InputError(
            f"{origin} cannot be translated without changing the algorithm: {'; '.join(translation.unsupported)}. "
            "To leave that out, add --accept-loss."
        )
    cls = registry.find(values["algo"]).settings_class
    settings, fields = build(cls, [Layer(origin, values, lenient=True)]), fields_of(cls)
    trust.check(named_files.code_names(settings.plain(), ["wrappers"]), origin)
    values = {key: values[key] for key in fields if key in values and not why_no_effect(key, fields, vars(settings))}
    comments = [title, *translation.notes, *(f"LEFT OUT: {feature}." for feature in translation.unsupported)]
    head = "".join(textwrap.fill(text, 120, initial_indent="# ", subsequent_indent="#   ") + "\n" for text in comments)
    return head + dump({"format": CONFIG.version, "standalone": True, **values})
