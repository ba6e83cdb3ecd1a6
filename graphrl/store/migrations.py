"""Every stored format, with the steps that upgrade its older versions. No other module knows those versions.

A reader passes what it has parsed through `Format.upgrade`. To change a format, append a step to it here, and add files
of the new version to tests/stored/. A step never changes once it is released. It uses literal key names, because the
code that wrote those keys is gone.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from graphrl.core.errors import InputError, shorten

Tree = dict[str, Any]

UNVERSIONED = 1  # The version of a config that does not state one.


class Format:
    """A versioned format. The first step upgrades version 1 to 2, and so on. A step may modify its argument."""

    def __init__(self, *steps: Callable[[Tree], Tree]) -> None:
        self._steps, self.version = steps, len(steps) + 1

    def upgrade(self, content: Tree, version: object, origin: object) -> Tree:
        if not isinstance(version, int) or not 1 <= version <= self.version:
            raise InputError(
                f"{origin} has format version {shorten(str(version))}, and this graphrl reads up to version "
                f"{self.version}. Upgrade graphrl."
            )
        for step in self._steps[version - 1 :]:
            content = step(content)
        return content


class InputRules(NamedTuple):
    """The rules by which a run reads its environment and dataset. A resumed run keeps those that it began with."""

    # Refuse inputs that would be misread, accept any usual name for a dataset's episode ends, and tell apart classes of
    # the same name that a factory made.
    strict: bool = True
    aliases: bool = True  # A dataset's fields may have other libraries' names.


CURRENT_RULES = InputRules()


def _manifest_1_to_2(manifest: Tree) -> Tree:
    """Upgrade a manifest to version 2, which records the run's `InputRules` and always has `files`.

    Three releases wrote version 1. The first two both report themselves as 0.1.0, and only the second of them recorded
    `environment`. In all three, workers ran on the CPU.
    """
    is_strict = manifest.get("versions", {}).get("graphrl") != "0.1.0"
    rules = {"strict": is_strict, "aliases": "environment" in manifest}
    return {"files": {}, "worker_gpu": None} | manifest | {"input_rules": rules}


def unsaved_variables(missing: Iterable[str], plain: Iterable[str]) -> set[str]:
    """Return those of the `missing` variables that a checkpoint of version 1 could not hold.

    In that version, each use of a user's network had its own copy of a `plain` tf.Variable, which kept its initial
    value. This is not a step of CHECKPOINT, because only the built graph knows these variables.
    """
    paths = [name.partition("/")[2] for name in plain]
    return {name for name in missing if any(f"/{path}/" in f"{name}/" for path in paths)}


def _config_1_to_2(config: Tree) -> Tree:
    """Upgrade a config to version 2, which names a keypoint method by a short name instead of its class's path.

    Under version 1, agents acted in the session and minibatches were not balanced between workers. A config that a run
    wrote, which has every automatic choice filled in, keeps both behaviours.
    """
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


def _actors(state: Tree) -> list[Tree]:
    """Return the branches of a checkpoint that have a collector: the root, or else each worker."""
    return [state] if "collector" in state else state.get("team", {}).get("workers", [])


def _checkpoint_1_to_2(state: Tree) -> Tree:
    """Upgrade a checkpoint to version 2, whose keys come from `state_keys` instead of attribute names.

    Version 1 also gave keypoint models an action space, and held only the declared state of an exploration. It did not
    hold the run's settings, so config.yaml is used instead.
    """

    def auto_state(declared: Tree) -> Tree:
        return {"declared": declared, "own": declared, "attributes": {}, "unsaved": []}

    def rename(part: Tree, **new_names: str) -> None:
        part.update({new: part.pop(old) for old, new in new_names.items() if old in part})

    if "_frames_sha256" in state:
        del state["specs"]["action"]
    if "_explained_variance" in state:
        state["rollout_stats"] = {"explained_variance": state.pop("_explained_variance")}
        state["algorithm"], state["adder"] = auto_state({}), auto_state({})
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
        del recorder["_logs"]  # These were the logs' sizes, which the rows' steps now replace.
    rename(recorder, _recent="recent_episodes", _episodes="episode_count")
    rename(recorder, _hashed_at="hashed_at", _time_of_row="logged_wall_time", _clock="clock")
    for actor in _actors(state):
        rename(actor.get("adder", {}), _open="starts", _returns="returns", _ages="lengths", _head="head")
        if "declared" not in actor.setdefault("adder", {}):
            actor["adder"] = auto_state(actor["adder"])
        collector = actor["collector"]
        rename(collector, memory="recurrent_state", tally="pending_moments", _exploration="exploration", _rng="rng")
        rename(collector, _key="noise_key", _held="held_action", _hold_for="held_steps_left")
        collector["global_generators"] = None
        rename(collector["exploration"], _level="level")
        collector["exploration"] = auto_state(collector["exploration"])
        for env in collector["envs"]["envs"]:
            rename(env, _seeds="seeds")
    return state


def _config_2_to_3(config: Tree) -> Tree:
    """Upgrade a config to version 3, which adds `env_backend` and `action_masks`.

    A config that a run or an import wrote, which lists every setting, keeps using Python environments without masks.
    """
    if {"frame_stack", "init_from", "learner_path", "intra_op_threads", "checkpoint_minutes"} <= config.keys():
        config.setdefault("env_backend", "python")
        config.setdefault("action_masks", False)
    return config


def _checkpoint_2_to_3(state: Tree) -> Tree:
    """Upgrade a checkpoint to version 3, in which every collector has a step queue and a hindsight entry.

    Free-running workers also have a `round` now, as pipelined ones always did.
    """
    if "staleness" in state:
        state.setdefault("round", None)
    for actor in _actors(state):
        actor["collector"] = {"hindsight": None, "queue": None, **actor["collector"]}
    return state


RUN_FOLDER = Format(_manifest_1_to_2)  # The steps receive manifest.json.
CONFIG = Format(_config_1_to_2, _config_2_to_3)
# The steps receive the tree in state.json, in which arrays are still references.
CHECKPOINT = Format(_checkpoint_1_to_2, _checkpoint_2_to_3)
DATASET = Format()
EXPORT = Format()  # graphrl reads nothing of an export but a Saver's variables.
RECIPE = Format()
JOB = Format()
RESULT = Format()
