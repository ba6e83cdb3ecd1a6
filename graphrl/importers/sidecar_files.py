"""What Stable-Baselines and its Zoos save beside an agent: the normalizer's statistics, and the config."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.importers import unpickling, zoo_entries
from graphrl.importers.agent import ForeignAgent, Statistics
from graphrl.store import limits
from graphrl.store.limits import UnreadableError

_NORMALIZER = r"_?vec_?normalize"
_USUAL = ("config.yml", "vecnormalize.pkl", "vec_normalize.pkl", "obs_rms.pkl", "ret_rms.pkl")


def is_no_agent(path: Path) -> bool:
    return path.name in _USUAL or bool(re.search(f"{_NORMALIZER}|replay_buffer", path.name))


def read(agent: ForeignAgent, file: Path, *, normalize: bool) -> tuple[list[Path], dict[str, Any]]:
    """Gives the agent its statistics, unless told not to `normalize`. Returns the files that count, and the config."""
    paths, are_its_own = _find(file)
    config = next((zoo_entries.read_saved(path) for path in paths if path.suffix == ".yml"), None)
    wanted = zoo_entries.normalization(True if config is None else config.get("normalize", False))
    if not normalize or agent.was_normalized is False or not (wanted["norm_obs"] or wanted["norm_reward"]):
        return [path for path in paths if path.suffix == ".yml"], config or {}
    pickled = {path.stem: unpickling.loads(limits.read_file(path)) for path in paths if path.suffix == ".pkl"}
    wholes = [one for name, one in pickled.items() if not name.endswith("_rms")]
    state = wholes[0].state if wholes else wanted | pickled
    if state.get("norm_obs") and not state.get("obs_rms") and (config or agent.was_normalized):
        raise UnreadableError(
            "it was trained under VecNormalize, but no vecnormalize.pkl or obs_rms.pkl is beside it. Put that there, "
            "or if only its rewards were normalized, add --set normalize_obs=false"
        )
    _take_statistics(agent, state)
    if pickled and not (are_its_own or agent.was_normalized):
        agent.assumed.append(
            "Its folder has several agents and one normalizer, which is taken to be its own. If it had none, add "
            "--set normalize_obs=false."
        )
    return paths, config or {}


def _find(file: Path) -> tuple[list[Path], bool]:
    """Also tells whether they can be no other agent's."""

    def usual_in(folder: Path) -> list[Path]:
        return [path for name in _USUAL if (path := folder / name).is_file()]

    beside = sorted(file.parent.iterdir())
    # As in rl_model_vecnormalize_9_steps.pkl, which CheckpointCallback writes beside rl_model_9_steps.zip.
    named = [p for p in beside if p.suffix == ".pkl" and p != file and re.sub(_NORMALIZER, "", p.stem) == file.stem]
    # A Zoo's run has a folder with the environment's name, which is also the final agent's.
    runs = [p for p in beside if (p / "config.yml").is_file() and not p.with_name(f"{p.name}.pkl").exists()]
    is_alone = sum(p.suffix in (".zip", ".pkl") and not is_no_agent(p) for p in beside) == 1
    of_run = len(runs) == 1 and (is_alone or file.stem.startswith(("best_model", "rl_model")))
    own = usual_in(file.with_name(file.stem)) or (usual_in(runs[0]) if of_run else [])
    if named:
        return [*named, *(path for path in own or usual_in(file.parent) if path.suffix == ".yml")], True
    return own or usual_in(file.parent), bool(own) or is_alone


def _take_statistics(agent: ForeignAgent, state: dict[str, Any]) -> None:
    """From the attributes of a VecNormalize."""

    def statistics(running: Any) -> Statistics:
        mean, variance = (np.asarray(running.state[name], np.float64) for name in ("mean", "var"))
        return Statistics(mean, np.sqrt(variance + float(state.get("epsilon", 1e-8))), float(running.state["count"]))

    if state.get("norm_obs") and (running := state.get("obs_rms")):
        if agent.statistics:
            raise UnreadableError("it normalizes its observations twice, and graphrl once")
        by_key = running if isinstance(running, dict) else {"": running}
        agent.statistics = {key: statistics(one) for key, one in by_key.items()}
        limit = min(float(state.get("clip_obs", 10)), agent.settings.get("obs_clip", np.inf), 1e30)
        agent.settings["obs_clip"] = None if limit == 10 else limit
    if state.get("norm_reward") and state.get("ret_rms"):
        agent.return_statistics = statistics(state["ret_rms"])
