"""The files that Stable-Baselines and its Zoos save beside an agent: its configs, and VecNormalize's statistics."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from graphrl.core.errors import shorten
from graphrl.importers import known_keys, normalizers, zoo_entries
from graphrl.importers.agent import ForeignAgent
from graphrl.store.limits import UnreadableError

_NORMALIZER_PATTERN = r"_?vec_?normalize"
_CONFIGS = ("config.yml", "args.yml", "env_kwargs.yml")  # The Zoo writes the last one when it uploads an agent.
_STANDARD_NAMES = (*_CONFIGS, "vecnormalize.pkl", "vec_normalize.pkl", "obs_rms.pkl", "ret_rms.pkl")
_LIBRARY_CALLBACKS = ("stable_baselines3.", "rl_zoo3.callbacks.", "utils.callbacks.")  # They log, save or stop.


def is_sidecar(path: Path) -> bool:
    is_named_so = path.name in _STANDARD_NAMES or re.search(f"{_NORMALIZER_PATTERN}|replay_buffer", path.name)
    return bool(is_named_so) or _holds_normalizer(path)


def _holds_normalizer(path: Path) -> bool:
    """Return whether a .pkl file holds a VecNormalize. A pickle begins with the name of its object's class."""
    if path.suffix != ".pkl" or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(rb"\x80.{1,90}\.vec_normalize.{1,6}VecNormalize", file.read(200), re.DOTALL))


def read(agent: ForeignAgent, file: Path, *, normalize: bool) -> None:
    """Load the Zoo's configs into `agent`, and VecNormalize's statistics if `normalize` allows."""
    paths, certain = _find(file)
    configs = {path.name: path for path in paths if path.suffix == ".yml"}
    agent.files += configs.values()
    config, args, env_kwargs = (zoo_entries.read_saved(configs[name]) if name in configs else {} for name in _CONFIGS)
    agent.config = config | (args.get("hyperparams") or {})  # The Zoo has merged them, but config.yml may be missing.
    if kwargs := env_kwargs or args.get("env_kwargs"):  # The command line's replace the config's.
        agent.config["env_kwargs"] = kwargs
    is_zoos = bool(config.keys() & {"policy", "n_timesteps"})  # A training script may have a config.yml of its own.
    _check_keys(agent, args, is_zoos=is_zoos)
    agent.env_id = _env_id(file, args, configs.get("config.yml"))
    agent.env_packages = [str(name) for name in args.get("gym_packages") or ()]
    if normalize:
        # A run that continues another one takes over its normalizer, whatever its config says.
        is_config_complete = (is_zoos or "normalize" in config) and not args.get("trained_agent")
        pickles = [path for path in paths if path.suffix == ".pkl"]
        normalizers.read(agent, pickles, is_certain=certain, is_config_complete=is_config_complete)


def _check_keys(agent: ForeignAgent, args: dict[str, Any], *, is_zoos: bool) -> None:
    """Raise on a part of the config that may describe the environment and cannot be read. Warn about the rest."""
    config = agent.config
    # A key that the agent has saved too is an argument of a subclass, and is reported with its attributes.
    known = known_keys.CONFIG | set(agent.hyperparameters)
    if is_zoos and (names := known_keys.unknown(config, known)):
        raise UnreadableError(
            f"its config.yml has {names}, which neither Zoo writes. If that does not change the environment, remove "
            "it. Otherwise remove it, and pass its equivalent with --set"
        )
    for key in sorted(known_keys.CONFIG_READ - {"callback"}):
        if zoo_entries.holds_object(config.get(key), classes_too=key == "env_kwargs"):
            raise UnreadableError(
                f"its {key} holds a Python object, and graphrl runs no code from a file. Remove it from config.yml "
                "and args.yml, and name an environment that supplies it"
            )
    if not isinstance(config.get("env_kwargs"), dict | None):
        raise UnreadableError("its env_kwargs are not a mapping of names to values")
    agent.assumed += known_keys.warnings("Its config.yml", config, known)
    agent.assumed += known_keys.warnings("Its args.yml", args, known_keys.ARGS)
    callbacks = config.get("callback") or []
    for callback in callbacks if isinstance(callbacks, list) else [callbacks]:
        name = str(next(iter(callback), "") if isinstance(callback, dict) else callback)
        if not name.startswith(_LIBRARY_CALLBACKS):
            agent.assumed.append(f"Its callback {shorten(name)} is assumed to have left the environment unchanged.")


def _env_id(file: Path, args: dict[str, Any], config: Path | None) -> str | None:
    """Return the id that the agent was trained on, if the files say. A Zoo names the agent and a folder after it."""
    if args.get("env"):
        return str(args["env"])
    if config and config.parent != file.parent and re.search(r"-v\d+$", config.parent.name):
        return config.parent.name
    game = re.search(r"[A-Za-z]+NoFrameskip-v\d|ALE-[A-Za-z\d]+-v5", file.stem)
    return game[0] if game else None


def _find(file: Path) -> tuple[list[Path], bool]:
    """Find the agent's sidecar files, and report whether they certainly belong to it."""

    def sidecars_in(folder: Path) -> list[Path]:
        return [folder / name for name in _STANDARD_NAMES if (folder / name).is_file()]

    siblings = sorted(file.parent.iterdir())
    # A Zoo's run has a subfolder named after the environment, which is also the name of the final agent.
    zoo_folders = [p for p in siblings if (p / "config.yml").is_file() and not p.with_name(f"{p.name}.pkl").exists()]
    agents = [p.stem for p in siblings if p.suffix in (".zip", ".pkl") and not is_sidecar(p)]
    in_zoo_run = len(zoo_folders) == 1 and (len(agents) == 1 or file.stem.startswith(("best_model", "rl_model")))
    own = sidecars_in(file.with_name(file.stem)) or (sidecars_in(zoo_folders[0]) if in_zoo_run else [])
    paths = own or sidecars_in(file.parent)
    configs = [path for path in paths if path.suffix == ".yml"]
    # CheckpointCallback writes rl_model_vecnormalize_9_steps.pkl beside rl_model_9_steps.zip.
    owners = {p: re.sub(_NORMALIZER_PATTERN, "", p.stem) for p in siblings if p.suffix == ".pkl" and p != file}
    if by_name := [path for path, owner in owners.items() if owner == file.stem]:
        return [*by_name, *configs], True
    if paths == configs:  # No normalizer has a standard name, so look for one by its content.
        others = [path for path, owner in owners.items() if owner not in agents and _holds_normalizer(path)]
        return [*others, *configs], len(agents) == 1
    return paths, bool(own) or len(agents) == 1
