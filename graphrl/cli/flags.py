"""The commands, and the flags that each takes."""

from __future__ import annotations

import argparse
from typing import Any

from graphrl.config.fields import Field

# Importing the classes behind these would slow --help down.
KEYPOINT_METHODS = ("transporter", "permakey")
EXPORT_FORMATS = ("savedmodel", "saver", "onnx", "tflite")


class Flag:
    """The arguments of one `add_argument`."""

    def __init__(self, names: str, metavar: str | None = None, help: str = "", **options: Any) -> None:
        self.names = names.split()
        self.options: dict[str, Any] = {"help": help, **options} | ({"metavar": metavar} if metavar else {})

    def but(self, **changes: Any) -> Flag:
        return Flag(" ".join(self.names), **self.options | changes)


class Command:
    def __init__(self, purpose: str, *flags: Flag) -> None:
        self.purpose, self.flags = purpose, flags


def _count(text: str) -> int:
    try:
        count: int = Field(None, at_least=1, type=int).parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} {str(error).rstrip('.')}") from None
    return count


_REPEATED: dict[str, Any] = {"action": "append", "default": []}

_RUN = Flag("path", "DIR", "the run's folder")
_ENV = Flag("--env", None, "a gymnasium id, gym:ID, module:ID, FILE.py:ID or FILE.py:Class")
_CONFIG = Flag("--config", "FILE|NAME", "a YAML file of settings, or a preset's name")
_SEED = Flag("--seed", "N", "the source of all randomness (default 0)")
_TOTAL = Flag("-n --total-timesteps", "N", "environment steps in the whole run")
_SET = Flag("--set", "KEY=VALUE", "a setting; may be repeated", **_REPEATED)
_OUT = Flag("--out", "DIR", "the folder to write (default: one under runs/)")
_DATASET = Flag("--dataset", "PATH", "the logged steps that cql or keypoints learn from")
_ADDRESS = Flag("--address", "HOST:PORT", "put the workers on this Ray cluster instead of a private one")
_RESUME = Flag("--resume", None, "continue the run in --out, if it holds one with these settings", action="store_true")
_CALLBACK = Flag("--callback", "FILE.py:Class", "a Callback that watches the run; may be repeated", **_REPEATED)
_TRUST = Flag("--trust-code", None, "run the code that someone else's run or file names", action="store_true")
_BEST = Flag("--best", None, "use the best checkpoint by evaluation, not the newest", action="store_true")

_NEW_AGENT = (
    Flag("--algo", None, "an algorithm that the list command shows, or FILE.py:Class"),
    _ENV,
    _CONFIG,
    _SEED,
    _TOTAL,
    Flag("--num-envs", "N", "environments that step together, on each worker"),
    Flag("--workers", "N", "Ray actors with environments of their own (default 0: no Ray)"),
    Flag("--init-from", "PATH", "start from the weights of this run, checkpoint or .npz file"),
    _DATASET,
    _SET,
    _OUT,
)
_TRAINING = (
    Flag("--stop-at", "N", "stop at this step, and leave the schedules as they are", type=_count),
    Flag("--device", "auto|cpu|gpu|gpu:N", "where the learner runs"),
    Flag("--quiet", None, "show no progress", action="store_true"),
    _TRUST,
)
_SIDE_BY_SIDE = (
    Flag("--jobs", "N", "runs at once (default: one to a core)", type=_count),
    _ADDRESS.but(help="spread the runs over this Ray cluster"),
)
_PLAYING = (
    _RUN.but(help="the run's folder, or one of its checkpoints"),
    _BEST,
    Flag("--episodes", "N", "how many to play (default 100)", type=_count, default=100),
    Flag("--seed", "N", "another number gives other episodes", type=int, default=0),
    _ENV.but(help="another environment with the same spaces"),
    _TRUST,
)

COMMANDS = {
    "train": Command("train an agent; the word may be left out", *_NEW_AGENT, _RESUME, _CALLBACK, *_TRAINING, _ADDRESS),
    "resume": Command(
        "continue a run from its newest checkpoint", _RUN, _TOTAL, _SET, _CALLBACK, *_TRAINING, _ADDRESS, _DATASET
    ),
    "verify": Command("repeat a run and compare its weights bit for bit", _RUN, *_TRAINING, _ADDRESS, _DATASET),
    "evaluate": Command(
        "score a run on fresh episodes, and film one",
        *_PLAYING,
        Flag("--stochastic", None, "sample the policy's actions instead of taking its best", action="store_true"),
        Flag("--video", "FILE", "film the first episode, as .mp4 or .gif"),
    ),
    "export": Command(
        "write a run's policy in a form that runs without graphrl",
        _RUN,
        _BEST,
        Flag("--to", "PATH", "a new folder, or for onnx and tflite a new file", required=True),
        Flag("--format", None, "default: that of --to's suffix, or else savedmodel", choices=EXPORT_FORMATS),
        _TRUST,
    ),
    "collect": Command(
        "write a dataset of a run's episodes, for offline learning",
        *_PLAYING,
        Flag("--epsilon", None, "the share of random actions (default 0)", type=float, default=0.0),
        Flag("--to", "PATH", "an .npz or .hdf5 file", required=True),
    ),
    "import": Command(
        "make a run's folder of an agent from Stable-Baselines 2 or 3, Baselines or Spinning Up",
        Flag("path", "PATH", "the agent's file, or the folder that holds it"),
        _ENV.but(required=True),
        _OUT,
        _SET,
    ),
    "translate": Command(
        "make a config of an RL Zoo's hyperparameters",
        Flag("path", "FILE", "one of the Zoo's hyperparameter files, or a saved config.yml"),
        Flag("--from", None, "the library", required=True, choices=("sb2", "sb3"), dest="library"),
        Flag("--algo", None, "the algorithm, such as ppo2 or sac", required=True),
        _ENV.but(required=True, help="the environment, which also picks the entry"),
        Flag("--to", "FILE", "the config to write", required=True),
        Flag("--accept-loss", None, "leave out the features that graphrl lacks", action="store_true"),
        _TRUST,
    ),
    "reproduce": Command(
        "rerun published experiments and judge the results; without a name, list them",
        Flag("names", "NAME", "a recipe, a group, a pattern such as '*/cartpole', or a file", nargs="*"),
        Flag("--seeds", "N", "how many to run (default: the recipe's number)", type=_count),
        Flag("--seed", "N", "the first of them (default 0)", type=int, default=0),
        Flag("--env-python", "PYTHON", "run on the published environments, under this interpreter with their gym"),
        _OUT.but(help="for runs and reports (default: runs/reproduce)", default="runs/reproduce"),
        *_SIDE_BY_SIDE,
        *_TRAINING,
    ),
    "sweep": Command(
        "train a grid of settings on several seeds, and rank them",
        *_NEW_AGENT,
        Flag("--grid", "KEY=A,B", "values to try; may be repeated", **_REPEATED),
        Flag("--seeds", "N", "how many, counted up from --seed (default 3)", type=_count, default=3),
        *_SIDE_BY_SIDE,
        *_TRAINING,
    ),
    "plot": Command(
        "draw learning curves, grouped by what differs between the runs",
        Flag("paths", "DIR", "runs, or folders with runs below them", nargs="+"),
        Flag("--to", "FILE", "a .png, .svg or .pdf file", required=True),
        Flag("--y", "COLUMN", "eval_return, or one of progress.csv; may be repeated", **_REPEATED),
        Flag("--x", None, "what the curves run over (default: step)", choices=("step", "time"), default="step"),
        Flag("--average", None, "over runs; iqm is the interquartile mean", choices=("mean", "iqm"), default="mean"),
        Flag("--smooth", "N", "average each run over its last N points first", type=_count, default=1),
        Flag("--by", "KEY", "group by this setting alone; may be repeated", **_REPEATED),
    ),
    "keypoints": Command(
        "learn to find objects in frames, for an agent to build on",
        Flag("--method", None, "how they are learned", required=True, choices=KEYPOINT_METHODS),
        _ENV,
        _DATASET,
        _CONFIG,
        _SEED,
        _TOTAL.but(help="updates in the whole run"),
        _SET,
        _OUT,
        _RESUME,
        _CALLBACK,
        *_TRAINING,
    ),
    "check": Command(
        "try an environment or a GPU out, and say what fits it and what is wrong with it",
        _ENV,
        Flag("--device", "gpu|gpu:N", "train each kind of learner on it twice, and compare with the CPU"),
        _SET,
    ),
    "list": Command(
        "show the algorithms and presets, or one algorithm's settings",
        Flag("algo", "ALGO", "show this algorithm's settings", nargs="?"),
    ),
}
