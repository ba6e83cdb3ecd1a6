"""Translating an entry of an RL Zoo's hyperparameters into a graphrl config."""

from __future__ import annotations

import textwrap
from pathlib import Path

from graphrl.algorithms import registry
from graphrl.config import named_files
from graphrl.config.fields import fields_of, why_no_effect
from graphrl.config.layers import Layer, build
from graphrl.config.yaml_files import dump
from graphrl.core.errors import InputError
from graphrl.importers import zoo_entries
from graphrl.importers.zoo_settings import ALGORITHMS, ZOOS, Translation
from graphrl.store import files
from graphrl.store.folder import PathLike
from graphrl.store.migrations import CONFIG
from graphrl.user_code import trust


def translate(
    path: PathLike,
    to: PathLike,
    *,
    library: str,
    algo: str,
    env: str,
    accept_loss: bool = False,
    trust_code: bool = False,
) -> Path:
    """Write a config from an RL Zoo's hyperparameters. Comments at its top list what differs from the original.

    Args:
        path: One of the Zoo's hyperparameter files, or a saved `config.yml`.
        to: The config to write.
        library: `sb2` or `sb3`.
        algo: The library's name of the algorithm, such as `ppo2`.
        env: The environment, which also picks the file's entry.
        accept_loss: Leave out the features that graphrl lacks, instead of refusing the entry.
        trust_code: Keep wrappers from other packages, which training with the config will import.

    Returns:
        The config's path.
    """
    if library not in ZOOS.values():
        raise InputError(f"library is {library!r}, but must be {' or '.join(ZOOS.values())}.")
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


def config_text(path: Path, library: str, algorithm: str, env: str, *, accept_loss: bool = False) -> str:
    """Return the text of the config that `translate` writes."""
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
    if translation.unsupported and not accept_loss:
        raise InputError(
            f"{origin} cannot be translated without changing the algorithm: {'; '.join(translation.unsupported)}. "
            "To leave that out, add --accept-loss."
        )
    values, cls = {"algo": algo, "env": env, **translation.values}, registry.find(algo).settings_class
    settings, fields = build(cls, [Layer(origin, values, lenient=True)]), fields_of(cls)
    trust.check(named_files.code_names(settings.plain(), ["wrappers"]), origin)
    values = {key: values[key] for key in fields if key in values and not why_no_effect(key, fields, vars(settings))}
    full_name = next(full_name for full_name, short in ZOOS.items() if short == library)
    comments = [f"Translated from {origin}, on the preset {algo}/{library}: the defaults of {full_name}."]
    comments += translation.notes + [f"LEFT OUT: {feature}." for feature in translation.unsupported]
    head = "".join(textwrap.fill(text, 120, initial_indent="# ", subsequent_indent="#   ") + "\n" for text in comments)
    return head + dump({"format": CONFIG.version, "standalone": True, **values})
