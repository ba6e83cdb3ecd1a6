"""Deciding whether an agent was trained under VecNormalize, and loading that wrapper's statistics."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from graphrl.core.specs import NORMALIZED_LIMIT
from graphrl.importers import known_keys, unpickling, zoo_entries, zoo_wrappers
from graphrl.importers.agent import ForeignAgent, Statistics
from graphrl.importers.spaces import Space
from graphrl.store import limits
from graphrl.store.limits import UnreadableError

BOUNDS_MARGIN = 0.1  # Environments overstep their own bounds, but by less than this share of the range.


def read(agent: ForeignAgent, paths: list[Path], *, is_certain: bool, is_config_complete: bool) -> None:
    """Load the statistics in `paths`, or raise if the agent needs some and has none.

    `is_certain` says that the paths belong to this agent, and `is_config_complete` that its config would name a
    normalizer. The agent's own file outweighs both.
    """
    configured = _configured(agent.config)
    if agent.was_normalized is False or (is_config_complete and not (configured or agent.was_normalized)):
        return
    whole = [path for path in paths if not path.stem.endswith("_rms")]  # Older versions save only obs_rms and ret_rms.
    if len(whole) > 1:
        raise UnreadableError(
            f"there are several normalizers beside it, such as {whole[0].name} and {whole[1].name}. Move the agent and "
            "its own into a new folder, or if it had none, add --set normalize_obs=false"
        )
    paths = whole or paths
    pickles = {path.stem: unpickling.loads(limits.read_file(path)) for path in paths}
    if whole:
        if (name := pickles[whole[0].stem].name) != "VecNormalize":
            raise UnreadableError(f"{whole[0].name} holds a {name[:80]}, and graphrl knows only VecNormalize")
        state = pickles[whole[0].stem].state
        agent.assumed += known_keys.warnings(whole[0].name, state, known_keys.VEC_NORMALIZE)
    else:
        state = (configured or zoo_entries.vec_normalize_kwargs(True)) | pickles
    if agent.has_raw_obs and not is_certain and state.get("norm_obs"):  # They are another agent's.
        return
    if state.get("norm_obs") and not state.get("obs_rms"):
        if not (configured or agent.was_normalized or pickles):
            agent.may_lack_normalizer = not (agent.has_raw_obs or agent.statistics)
            return
        raise UnreadableError(
            "it was trained under VecNormalize, but no vecnormalize.pkl or obs_rms.pkl is beside it. Put that there, "
            "or if only its rewards were normalized, add --set normalize_obs=false"
        )
    agent.files += paths
    _load_statistics(agent, state)
    if pickles and not (is_certain or agent.was_normalized):
        agent.assumed.append(
            "Its folder has several agents and one normalizer, which is assumed to be this agent's. If it had none, "
            "add --set normalize_obs=false."
        )


def _configured(config: dict[str, Any]) -> dict[str, Any] | None:
    """Return the arguments of the VecNormalize that a Zoo's config asks for, if it normalizes anything."""
    wrappers = zoo_wrappers.parse(config.get("vec_env_wrapper"), "vec_env_wrapper")
    values = [config.get("normalize"), *(w.kwargs for w in wrappers if zoo_wrappers.is_sb3_class(w, "VecNormalize"))]
    found = [kw for kw in map(zoo_entries.vec_normalize_kwargs, values) if kw["norm_obs"] or kw["norm_reward"]]
    if len(found) > 1:
        raise UnreadableError("its config.yml applies VecNormalize twice, and the Zoo saves only the outer one")
    return found[0] if found else None


def _load_statistics(agent: ForeignAgent, state: dict[str, Any]) -> None:
    """Copy the statistics and their settings from the attributes of a VecNormalize."""

    def statistics(rms: Any) -> Statistics:
        mean, variance = (np.asarray(rms.state[name], np.float64) for name in ("mean", "var"))
        return Statistics(mean, np.sqrt(variance + float(state.get("epsilon", 1e-8))), float(rms.state["count"]))

    if state.get("norm_obs") and (obs_rms := state.get("obs_rms")):
        if agent.statistics:
            raise UnreadableError("it normalizes its observations twice, and graphrl can do so only once")
        by_key = obs_rms if isinstance(obs_rms, dict) else {"": obs_rms}
        agent.statistics = {key: statistics(by_key[key]) for key in state.get("norm_obs_keys") or by_key}
        limit = min(float(state.get("clip_obs", 10)), agent.settings.get("obs_clip", np.inf), 1e30)
        agent.settings["obs_clip"] = None if limit == NORMALIZED_LIMIT else limit
    if state.get("norm_reward") and state.get("ret_rms"):
        agent.return_statistics, agent.return_gamma = statistics(state["ret_rms"]), float(state.get("gamma", 0.99))
        if (limit := float(state.get("clip_reward", 10))) != NORMALIZED_LIMIT:
            agent.left_behind.append(f"clip_reward={limit:g}, for which fine-tuning has {NORMALIZED_LIMIT:g}")


def judge_last_observations(agent: ForeignAgent, seen: Any, original: Any) -> None:
    """Decide from two observations that an off-policy agent of Stable-Baselines3 saves whether it was normalized.

    Under VecNormalize, `original` is the raw form of `seen`. Otherwise it is the observation of the step before.
    """
    assert agent.observation_space
    verdicts = []
    for key, box in agent.observation_space.leaves.items():
        pair: list[Any] = [obs.get(key) if isinstance(obs, dict) else obs for obs in (seen, original)]
        if box.kind == "Box" and not box.is_image:
            verdicts.append(_is_normalized(box, *pair) if all(isinstance(x, np.ndarray) for x in pair) else None)
    if any(verdicts):
        agent.was_normalized = True
    agent.has_raw_obs = all(verdict is False for verdict in verdicts)


def _is_normalized(box: Space, seen: np.ndarray, original: np.ndarray) -> bool | None:
    """Return None if the two observations fit either case."""
    if np.intersect1d(seen, original).any():  # No value but 0 survives normalization.
        return False
    if seen.shape != original.shape or seen.dtype != original.dtype:  # A wrapper has come between the two.
        return True
    margin = BOUNDS_MARGIN * (box.high.astype(float) - box.low)

    def fits(obs: np.ndarray) -> bool:
        rows = obs.reshape(-1, box.low.size)
        return not ((rows < box.low - margin) | (rows > box.high + margin)).any()

    return True if fits(original) and not fits(seen) else None
