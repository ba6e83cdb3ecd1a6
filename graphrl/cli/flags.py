"""The table of commands, with their arguments and help texts."""

from __future__ import annotations

import argparse
from typing import Any, Self

from graphrl.config.fields import Field

# Importing the classes behind these would slow --help down.
KEYPOINT_METHODS = ("transporter", "permakey")
EXPORT_FORMATS = ("savedmodel", "saver", "onnx", "tflite")


class Argument:
    """The arguments of one call of argparse's `add_argument`. `names` are separated by spaces."""

    def __init__(
        self, names: str, metavar: str | tuple[str, str] | None = None, help: str = "", **options: Any
    ) -> None:
        self.names = names.split()
        self.options: dict[str, Any] = {"help": help, **options} | ({"metavar": metavar} if metavar else {})

    def replace(self, **changes: Any) -> Self:
        return type(self)(" ".join(self.names), **self.options | changes)


class SettingFlag(Argument):
    """A flag that sets the setting of its name, as `--num-envs` sets `num_envs`."""


class Command:
    def __init__(self, summary: str, *arguments: Argument) -> None:
        self.summary, self.arguments = summary, arguments


def _positive_int(text: str, at_least: int = 1) -> int:
    try:
        count: int = Field(None, at_least=at_least, type=int).parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} {str(error).rstrip('.')}") from None
    return count


_REPEATED: dict[str, Any] = {"action": "append", "default": []}
_SWITCH: dict[str, Any] = {"action": "store_true"}

_RUN = Argument("path", "DIR", "the run's folder")
_ENV = SettingFlag("--env", None, "a gymnasium id, gym:ID, module:ID, FILE.py:ID or FILE.py:Class")
_CONFIG = Argument("--config", "FILE|NAME", "a YAML file of settings, a preset's name, or an earlier run")
_SEED = SettingFlag("--seed", "N", "the random seed (default: 0)")
_TOTAL = SettingFlag("-n --total-timesteps", "N", "the number of environment steps in the whole run")
_SET = Argument("--set", "KEY=VALUE", "change any setting; may be repeated", **_REPEATED)
_OUT = Argument("--out", "DIR", "the folder to write to (default: a new one under runs/)")
_DATASET = SettingFlag("--dataset", "PATH", "the dataset that cql or a keypoint model learns from")
_ADDRESS = Argument("--address", "HOST:PORT", "run the workers on this Ray cluster, not on a private local one")
_RESUME = Argument("--resume", None, "if --out holds a run with the same settings, continue it", **_SWITCH)
_CALLBACK = Argument("--callback", "FILE.py:Class", "add a subclass of Callback; may be repeated", **_REPEATED)
_TRUST = Argument("--trust-code", None, "allow the code named by someone else's run or file to execute", **_SWITCH)
_BEST = Argument("--best", None, "use the checkpoint with the best evaluation, not the newest", **_SWITCH)

_NEW_AGENT = (
    SettingFlag("--algo", None, "an algorithm that the list command shows, or FILE.py:Class"),
    _ENV, _CONFIG, _SEED, _TOTAL,
    SettingFlag("--num-envs", "N", "the number of parallel environments (on each worker, if there are any)"),
    SettingFlag("--workers", "N", "the number of Ray workers that step environments (default: 0, without Ray)"),
    SettingFlag("--init-from", "PATH", "start from the weights of a run, a TensorFlow checkpoint or an .npz file"),
    _DATASET, _SET, _OUT,
)  # fmt: skip
_STOP_AT = Argument("--stop-at", "N", "pause at this step; schedules still span the whole run", type=_positive_int)
_TRAINING = (
    _STOP_AT,
    SettingFlag("--device", "auto|cpu|gpu|gpu:N", "the device that the learner runs on"),
    Argument("--quiet", None, "do not show progress", **_SWITCH),
    _TRUST,
)
_FIRST_TRAINING = (
    _STOP_AT.replace(help="pause at this step; 0 only saves the initial weights", type=lambda n: _positive_int(n, 0)),
    *_TRAINING[1:],
)
_MANY_RUNS = (
    Argument("--jobs", "N", "the number of runs to train at once (default: one for each core)", type=_positive_int),
    _ADDRESS.replace(help="spread the runs over this Ray cluster"),
    *_TRAINING,
)
_PLAYING = (
    _RUN.replace(help="the run's folder, or one of its checkpoints"),
    _BEST,
    Argument("--episodes", "N", "the number of episodes (default: 100)", type=_positive_int, default=100),
    Argument("--seed", "N", "the seed of the episodes (default: 0)", type=int, default=0),
    _ENV.replace(help="use another environment with the same spaces"),
    _TRUST,
)
_SELECTION = (
    Argument("paths", "PATH", "runs, other libraries' logs, or folders that contain them", nargs="+"),
    Argument("--by", "KEY", "group runs only by this setting; may be repeated", **_REPEATED),
    Argument("--label", ("WHAT", "NAME"), "rename a label, or all below a path; may be repeated", nargs=2, **_REPEATED),
    Argument("--only", "LABEL", "show only this label; may be repeated, and sets the order", **_REPEATED),
    Argument("--env", ("PATH", "ID"), "the environment of all below a path; may be repeated", nargs=2, **_REPEATED),
    Argument("--smooth", "N", "smooth each run with a moving average of N points", type=_positive_int, default=1),
)

COMMANDS = {
    "train": Command(
        "train an agent (the default command)", *_NEW_AGENT, _RESUME, _CALLBACK, *_FIRST_TRAINING, _ADDRESS
    ),
    "resume": Command(
        "continue a run from its newest checkpoint", _RUN, _TOTAL, _SET, _CALLBACK, *_TRAINING, _ADDRESS, _DATASET
    ),
    "verify": Command("train a run again and compare its weights bit for bit", _RUN, *_TRAINING, _ADDRESS, _DATASET),
    "evaluate": Command(
        "score a run's policy on new episodes, and optionally record a video",
        *_PLAYING,
        Argument("--stochastic", None, "sample actions from the policy, instead of acting greedily", **_SWITCH),
        Argument("--video", "FILE", "record the first episode to this .mp4 or .gif file"),
    ),
    "export": Command(
        "write a run's policy in a format that runs without graphrl",
        _RUN,
        _BEST,
        Argument("--to", "PATH", "a new folder, or a new file for onnx and tflite", required=True),
        Argument("--format", None, "the format (default: by --to's suffix, or savedmodel)", choices=EXPORT_FORMATS),
        _TRUST,
    ),
    "collect": Command(
        "write a dataset of a policy's episodes, for offline learning",
        *_PLAYING,
        Argument("--epsilon", None, "the probability of a random action (default: 0)", type=float, default=0.0),
        Argument("--to", "PATH", "the .npz or .hdf5 file to write", required=True),
    ),
    "import": Command(
        "convert an agent from Stable-Baselines 2 or 3, Baselines, Spinning Up or Dopamine into a run",
        Argument("path", "PATH", "the agent's file, or the folder that holds it"),
        _ENV.replace(required=True),
        _OUT,
        _SET,
    ),
    "translate": Command(
        "convert an RL Zoo's hyperparameters or Dopamine's gin file into a config file",
        Argument("path", "FILE", "one of a Zoo's hyperparameter files, a saved config.yml, or a gin file"),
        Argument("--from", None, "its library", required=True, choices=("sb2", "sb3", "dopamine"), dest="library"),
        Argument("--algo", None, "the algorithm's name in that library, such as ppo2; a gin file may name it"),
        _ENV.replace(help="the environment, which also selects the file's entry; a gin file may name it"),
        Argument("--to", "FILE", "the config file to write", required=True),
        Argument("--accept-loss", None, "drop the features that graphrl lacks, instead of failing", **_SWITCH),
        _TRUST,
    ),
    "reproduce": Command(
        "rerun published experiments and compare the scores; without a name, list them",
        Argument("names", "NAME", "a recipe, a group, a pattern such as '*/cartpole', or a recipe file", nargs="*"),
        Argument("--seeds", "N", "the number of seeds (default: the recipe's)", type=_positive_int),
        Argument("--seed", "N", "the first seed (default: 0)", type=int, default=0),
        Argument("--env-python", "PYTHON", "run the published environments in this interpreter, which has their gym"),
        _OUT.replace(help="the folder for the runs and reports (default: runs/reproduce)", default="runs/reproduce"),
        *_MANY_RUNS,
    ),
    "sweep": Command(
        "train a grid of settings on several seeds, and rank the combinations",
        *_NEW_AGENT,
        Argument("--grid", "KEY=A,B", "a setting and the values to try; may be repeated", **_REPEATED),
        Argument("--seeds", "N", "the number of seeds, from --seed up (default: 3)", type=_positive_int, default=3),
        *_MANY_RUNS,
    ),
    "plot": Command(
        "draw the learning curves of runs and of other libraries' logs",
        Argument("--to", "FILE", "the .png, .svg or .pdf file to write", required=True),
        Argument("--y", "COLUMN", "eval_return (default), or a column of progress.csv; may be repeated", **_REPEATED),
        Argument("--x", None, "the horizontal axis (default: step)", choices=("step", "time"), default="step"),
        Argument("--average", None, "the mean or interquartile mean of runs", choices=("mean", "iqm"), default="mean"),
        Argument("--each-seed", None, "also draw every single run", **_SWITCH),
        *_SELECTION,
    ),
    "compare": Command(
        "tabulate algorithms by environments, with intervals and statistics across environments",
        Argument("--to", "FILE", "a .md, .tex, .csv, .png, .svg or .pdf file to write; may be repeated", **_REPEATED),
        Argument("--y", "COLUMN", "the score: eval_return (default), or a column of progress.csv"),
        Argument("--at", "N", "score every run at this step (default: at its end)", type=_positive_int),
        Argument("--normalize", "FILE", "a CSV file of env,low,high (default: the worst and the best run)"),
        *_SELECTION,
    ),
    "keypoints": Command(
        "train a model that locates objects in images, for an agent to use as its encoder",
        SettingFlag("--method", None, "the kind of model", required=True, choices=KEYPOINT_METHODS, dest="algo"),
        _ENV, _DATASET, _CONFIG, _SEED,
        _TOTAL.replace(help="the number of updates in the whole run"),
        _SET, _OUT, _RESUME, _CALLBACK, *_TRAINING,
    ),
    "check": Command(
        "test an environment or a GPU, and report the algorithms that fit and any problems",
        _ENV,
        Argument("--device", "gpu|gpu:N", "train each kind of learner on this GPU twice, and compare with the CPU"),
        _SET,
    ),
    "list": Command(
        "show the algorithms and presets, or one algorithm's settings",
        Argument("algo", "ALGO", "show this algorithm's settings", nargs="?"),
    ),
}  # fmt: skip
