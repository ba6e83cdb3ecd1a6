"""Every stored format, with the steps that bring an older version of it up to date.

A reader passes what it has parsed through `Format.upgrade`, so the rest of the code knows only the newest version. To
change a format, append a step to it here, and add files of the new version to tests/stored/. Steps never change once
they are released, and they spell out their names, because the code that wrote those names is gone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from graphrl.core.errors import InputError

Tree = dict[str, Any]


class Format:
    """The first step takes version 1 to version 2, and so on. A step may change its argument."""

    def __init__(self, *steps: Callable[[Tree], Tree]) -> None:
        self._steps, self.version = steps, len(steps) + 1

    def upgrade(self, content: Tree, version: object, origin: object) -> Tree:
        if not isinstance(version, int) or not 1 <= version <= self.version:
            raise InputError(
                f"{origin} has format version {version}, and this graphrl reads up to version {self.version}. "
                "Upgrade graphrl."
            )
        for step in self._steps[version - 1 :]:
            content = step(content)
        return content


class InputRules(NamedTuple):
    """How a run reads its environment and its dataset. The manifest keeps the rules that the run began with."""

    strict: bool = True  # Misreads are refused, episode ends go by any usual name, and namesakes are told apart.
    aliases: bool = True  # A dataset's fields may have other libraries' names.


TODAY = InputRules()


def _add_input_rules(manifest: Tree) -> Tree:
    """Version 1 was written by two releases that both call themselves 0.1.0. Only the later recorded `environment`."""
    is_strict = manifest.get("versions", {}).get("graphrl") != "0.1.0"
    return manifest | {"input_rules": {"strict": is_strict, "aliases": "environment" in manifest}}


def unsaved_variables(missing: Iterable[str], plain: Iterable[str]) -> set[str]:
    """Return those of the `missing` variables that a checkpoint of version 1 could not hold.

    There, each use of a user's network had its own copy of a `plain` tf.Variable, which kept its initial value. This
    is no step of CHECKPOINT, because only the built graph knows these variables.
    """
    paths = [name.partition("/")[2] for name in plain]
    return {name for name in missing if any(f"/{path}/" in f"{name}/" for path in paths)}


def _name_methods_and_keep_paths(config: Tree) -> Tree:
    """Version 1 named a keypoint method by the path of its class. Its agents acted in the session, and its
    minibatches took no notice of workers. A config that a run wrote, with all automatic choices made, keeps to both."""
    if "gamma" in config and all(config.get(key) for key in ("learner_path", "intra_op_threads", "inter_op_threads")):
        config.setdefault("acting_path", "session")
        if config.get("workers") and "rollout_steps" in config:
            config.setdefault("balance_minibatches", False)
    names = {
        "graphrl.keypoints.transporter:Transporter": "transporter",
        "graphrl.keypoints.permakey:PermaKey": "permakey",
    }
    if str(config.get("algo")) in names:
        config["algo"] = names[config["algo"]]
    return config


def _name_state_keys(state: Tree) -> Tree:
    """Version 1 stored each part under the name of its Python attribute, and gave keypoint models an action space.

    It held only the declared state of an exploration, and not the run's settings, for which config.yaml stands in.
    """

    def tracked(declared: Tree) -> Tree:
        return {"declared": declared, "own": declared, "attributes": {}, "unsaved": []}

    def rename(part: Tree, **new_names: str) -> None:
        part.update({new: part.pop(old) for old, new in new_names.items() if old in part})

    if "_frames_sha256" in state:
        del state["specs"]["action"]
    if "_explained_variance" in state:
        state["rollout_stats"] = {"explained_variance": state.pop("_explained_variance")}
        state["algorithm"], state["adder"] = tracked({}), tracked({})
    rename(state, _rng="rng", _dataset_sha256="data_sha256", _frames_sha256="data_sha256")
    rename(state, _next_burst="next_burst", _owed="updates_owed", _round="round")
    rename(state, _ages="staleness", _reported="last_report", _workers_waited="workers_waited")
    rename(state.get("learner", {}), _sums="stat_sums")
    rename(
        state.get("driver", {}),
        _evaluated_at="evaluated_at",
        _last_evaluation="last_evaluation",
        _best_return="best_return",
    )
    recorder = state.get("recorder", {})
    if recorder:
        recorder["recent_columns"] = [{} for _ in recorder["_recent"]]
        state["driver"]["last_success_rate"] = None
        del recorder["_logs"]  # The logs' sizes. Their rows' steps serve as well.
    rename(recorder, _recent="recent_episodes", _episodes="episode_count")
    rename(recorder, _hashed_at="hashed_at", _time_of_row="logged_wall_time", _clock="clock")
    for actor in [state] if "collector" in state else state.get("team", {}).get("workers", []):
        rename(actor.get("adder", {}), _open="starts", _returns="returns", _ages="lengths", _head="head")
        if "declared" not in actor.setdefault("adder", {}):
            actor["adder"] = tracked(actor["adder"])
        collector = actor["collector"]
        rename(collector, memory="recurrent_state", tally="pending_moments", _exploration="exploration", _rng="rng")
        rename(collector, _key="noise_key", _held="held_action", _hold_for="held_steps_left")
        collector["global_generators"] = None
        rename(collector["exploration"], _level="level")
        collector["exploration"] = tracked(collector["exploration"])
        for env in collector["envs"]["envs"]:
            rename(env, _seeds="seeds")
    return state


def _keep_python_environments(config: Tree) -> Tree:
    """Version 2 had only Python environments. A config that a run or an import wrote, which names every setting, keeps
    to them."""
    if {"frame_stack", "init_from", "learner_path", "intra_op_threads", "checkpoint_minutes"} <= config.keys():
        config.setdefault("env_backend", "python")
    return config


def _add_step_queues(state: Tree) -> Tree:
    """Version 2 had no queue of steps in a collector, and those that came from version 1 had no hindsight."""
    for actor in [state] if "collector" in state else state.get("team", {}).get("workers", []):
        actor["collector"] = {"hindsight": None, "queue": None, **actor["collector"]}
    return state


RUN_FOLDER = Format(_add_input_rules)  # Its steps get manifest.json.
CONFIG = Format(_name_methods_and_keep_paths, _keep_python_environments)
# Its steps get the tree in state.json, in which arrays are still references.
CHECKPOINT = Format(_name_state_keys, _add_step_queues)
DATASET = Format()
EXPORT = Format()  # Only other programs read one, apart from a Saver's variables.
RECIPE = Format()
JOB = Format()
RESULT = Format()
