"""The files that Stable-Baselines and its Zoos save beside an agent: VecNormalize's statistics, and config.yml."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.importers import unpickling, zoo_entries
from graphrl.importers.agent import ForeignAgent, Statistics
from graphrl.store import limits
from graphrl.store.limits import UnreadableError

_NORMALIZER_PATTERN = r"_?vec_?normalize"
_STANDARD_NAMES = ("config.yml", "vecnormalize.pkl", "vec_normalize.pkl", "obs_rms.pkl", "ret_rms.pkl")


def is_sidecar(path: Path) -> bool:
    return path.name in _STANDARD_NAMES or bool(re.search(f"{_NORMALIZER_PATTERN}|replay_buffer", path.name))


def read(agent: ForeignAgent, file: Path, *, normalize: bool) -> None:
    """Load the Zoo's config into `agent`, and VecNormalize's statistics if `normalize` allows."""
    paths, certain = _find(file)
    configs = [path for path in paths if path.suffix == ".yml"]
    config = agent.config = zoo_entries.read_yaml(configs[0]) if configs else {}
    flags = zoo_entries.vec_normalize_kwargs(config.get("normalize", False) if configs else True)
    if not normalize or agent.was_normalized is False or not (flags["norm_obs"] or flags["norm_reward"]):
        agent.files += configs
        return
    agent.files += paths
    pickles = {path.stem: unpickling.loads(limits.read_file(path)) for path in paths if path.suffix == ".pkl"}
    # Newer versions pickle the whole VecNormalize, and older ones only its obs_rms and ret_rms.
    normalizers = [value for name, value in pickles.items() if not name.endswith("_rms")]
    state = normalizers[0].state if normalizers else flags | pickles
    if state.get("norm_obs") and not state.get("obs_rms") and (config or agent.was_normalized):
        raise UnreadableError(
            "it was trained under VecNormalize, but no vecnormalize.pkl or obs_rms.pkl is beside it. Put that there, "
            "or if only its rewards were normalized, add --set normalize_obs=false"
        )
    _load_statistics(agent, state)
    if pickles and not (certain or agent.was_normalized):
        agent.assumed.append(
            "Its folder has several agents and one normalizer, which is assumed to be this agent's. If it had none, "
            "add --set normalize_obs=false."
        )


def _find(file: Path) -> tuple[list[Path], bool]:
    """Find the agent's sidecar files, and report whether they certainly belong to it."""

    def sidecars_in(folder: Path) -> list[Path]:
        return [folder / name for name in _STANDARD_NAMES if (folder / name).is_file()]

    siblings = sorted(file.parent.iterdir())
    # A Zoo's run has a subfolder named after the environment, which is also the name of the final agent.
    zoo_folders = [p for p in siblings if (p / "config.yml").is_file() and not p.with_name(f"{p.name}.pkl").exists()]
    is_only_agent = sum(p.suffix in (".zip", ".pkl") and not is_sidecar(p) for p in siblings) == 1
    in_zoo_run = len(zoo_folders) == 1 and (is_only_agent or file.stem.startswith(("best_model", "rl_model")))
    own = sidecars_in(file.with_name(file.stem)) or (sidecars_in(zoo_folders[0]) if in_zoo_run else [])
    paths = own or sidecars_in(file.parent)
    # CheckpointCallback writes rl_model_vecnormalize_9_steps.pkl beside rl_model_9_steps.zip.
    pickles = [p for p in siblings if p.suffix == ".pkl" and p != file]
    if by_name := [p for p in pickles if re.sub(_NORMALIZER_PATTERN, "", p.stem) == file.stem]:
        return [*by_name, *(path for path in paths if path.suffix == ".yml")], True
    return paths, bool(own) or is_only_agent


def _load_statistics(agent: ForeignAgent, state: dict[str, Any]) -> None:
    """Copy the statistics and the clipping range from the attributes of a VecNormalize."""

    def statistics(rms: Any) -> Statistics:
        mean, variance = (np.asarray(rms.state[name], np.float64) for name in ("mean", "var"))
        return Statistics(mean, np.sqrt(variance + float(state.get("epsilon", 1e-8))), float(rms.state["count"]))

    if state.get("norm_obs") and (obs_rms := state.get("obs_rms")):
        if agent.statistics:
            raise UnreadableError("it normalizes its observations twice, and graphrl can do so only once")
        by_key = obs_rms if isinstance(obs_rms, dict) else {"": obs_rms}
        agent.statistics = {key: statistics(rms) for key, rms in by_key.items()}
        limit = min(float(state.get("clip_obs", 10)), agent.settings.get("obs_clip", np.inf), 1e30)
        agent.settings["obs_clip"] = None if limit == 10 else limit
    if state.get("norm_reward") and state.get("ret_rms"):
        agent.return_statistics = statistics(state["ret_rms"])
