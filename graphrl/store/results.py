"""`Run` and `Evaluation`, the results that the Python API returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from graphrl.store.folder import PathLike, RunFolder
from graphrl.store.logs import read_columns

SUCCESS = "is_success"

Status = Literal["running", "finished", "paused", "interrupted", "failed", "imported"]


@dataclass(frozen=True)
class Run:
    """A run's results, which `train` and `open_run` return. It can be passed wherever its folder's path is expected.

    The logs are read from disk on each access, as dicts of NumPy arrays that `pandas.DataFrame` accepts. An empty cell
    is NaN.

    Attributes:
        path: The run's folder.
        status: `running`, `finished`, `paused`, `interrupted`, `failed` or `imported`.
        steps: The environment steps so far.
        updates: The gradient updates so far.
        eval_return_mean: The mean return of the last evaluation, or None.
        eval_return_std: The standard deviation of the last evaluation's returns, or None.
        weights_sha256: The hash of all variables under `main/`.
        exact: Whether the run is still known to repeat bit for bit.
        wall_time: The training time in seconds.
        seconds: That time, split into environment, acting, sampling, updating, waiting and other.
        success_rate: The success rate of the last 100 training episodes, if the environment reports `is_success`.
        eval_success_rate: The success rate of the last evaluation.
    """

    path: Path
    status: Status
    steps: int
    updates: int
    eval_return_mean: float | None
    eval_return_std: float | None
    weights_sha256: str | None
    exact: bool
    wall_time: float
    seconds: Mapping[str, float]
    success_rate: float | None = None
    eval_success_rate: float | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def progress(self) -> dict[str, np.ndarray]:
        """The columns of `progress.csv`, which has a row every `log_freq` steps."""
        return self._columns("progress.csv")

    @property
    def episodes(self) -> dict[str, np.ndarray]:
        """The `step`, `return` and `length` of each training episode, and any further columns of `episodes.csv`."""
        return self._columns("episodes.csv")

    @property
    def evaluations(self) -> dict[str, np.ndarray]:
        """The columns of `eval.csv`, with a row for each episode. The episodes of one evaluation share a `step`."""
        return self._columns("eval.csv")

    @property
    def settings(self) -> dict[str, Any]:
        """The settings in `config.yaml`, as plain values that `train` takes as keywords."""
        return RunFolder(self.path).read_config().values

    def _columns(self, name: str) -> dict[str, np.ndarray]:
        return read_columns(self.path / name, finished=RunFolder(self.path).has_finished())


def open_run(path: PathLike) -> Run:
    """Read a run's results, even while it trains. This loads neither TensorFlow nor the run's code.

    Args:
        path: The run's folder.
    """
    folder = RunFolder.open(path)
    unstarted = Run(folder.path, "running", 0, 0, None, None, None, True, 0.0, {})
    return replace(unstarted, **folder.summary())


def to_summary(run: Run) -> dict[str, Any]:
    """Return the content of summary.json."""
    return {name: value for name, value in asdict(run).items() if name != "path"}


@dataclass(frozen=True)
class Evaluation:
    """The episodes of one evaluation, which `evaluate` returns and a callback's `on_evaluation` receives.

    Attributes:
        step: The training step that the weights are from.
        returns: Each episode's raw return.
        lengths: Each episode's length.
        infos: Each episode's last `info`.
        info_sums: For each of `info_keys`, each episode's sum.
    """

    step: int
    returns: tuple[float, ...]
    lengths: tuple[int, ...]
    infos: tuple[Mapping[str, Any], ...] = field(default=(), compare=False, repr=False)
    info_sums: Mapping[str, tuple[float, ...]] = field(default_factory=dict, compare=False, repr=False)

    @property
    def mean(self) -> float:
        """The mean return."""
        return sum(self.returns) / len(self.returns)

    @property
    def std(self) -> float:
        """The standard deviation of the returns."""
        return float((sum((score - self.mean) ** 2 for score in self.returns) / len(self.returns)) ** 0.5)

    @property
    def success_rate(self) -> float | None:
        """The fraction of episodes whose last `info` has a true `is_success`, or None if none has that key."""
        flags = [info[SUCCESS] for info in self.infos if info.get(SUCCESS) is not None]
        return sum(float(np.mean(flag)) for flag in flags) / len(self.infos) if flags else None
