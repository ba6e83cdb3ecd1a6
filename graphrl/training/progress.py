"""The progress display of a run."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

from tqdm import tqdm

from graphrl.config import derived
from graphrl.config.settings import Settings
from graphrl.core.errors import first_few
from graphrl.store.folder import RunFolder
from graphrl.store.results import Evaluation, Run
from graphrl.training.callback import Callback
from graphrl.training.map_suggestion import shown
from graphrl.training.weight_placement import split

LINE_SECONDS = 10  # Between two lines of progress, where there is no bar.
MAX_LISTED = 40
_BLANK = {"text/plain": ""}

tqdm.set_lock(threading.RLock())  # The default lock is a multiprocessing one, which starts a process on Python 3.14.


def print_line(line: str) -> None:
    """Print a line above the bar. A closed pipe or terminal discards the output, and does not end the run."""
    try:
        tqdm.write(line)
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def describe_initial_weights(record: dict[str, Any], settings: Settings) -> str:
    """List the layers that `init_from` gave, those that start afresh, and the file's weights that were not used."""
    source = shown(record["file"] or "a run")
    lines = [f"Loaded {len(record['loaded'])} variables from {source}{':' if settings.init_map else '.'}"]
    if settings.init_map:
        layers: dict[str, list[str]] = {}
        for here, there in record["loaded"].items():
            layers.setdefault(split(here)[0], []).append(shown(there))
        lines += [f"  {layer:{max(map(len, layers))}}  from {', '.join(names)}" for layer, names in layers.items()]
    for title, key in (("Starting afresh", "fresh"), ("Left behind", "left_behind")):
        if (names := record[key]) or settings.init_map:
            lines.append(f"{title}: {first_few(list(map(shown, names)), MAX_LISTED) or 'no weights'}.")
    if settings.init_map and (activation := settings.plain().get("activation")):
        lines.append(f"The hidden layers use {activation}. If the weights were trained with another, set activation.")
    return "\n".join(lines)


class ProgressDisplay(Callback):
    """Shows a bar in a terminal or a notebook, and prints an occasional line anywhere else."""

    def on_start(self, path: Path, settings: Settings, step: int, last_step: int) -> None:
        algo, data = settings.algo.rpartition(":")[2], derived.data_source(settings)
        print_line(
            f"{'Resuming' if step else 'Training'} {algo} on {data} "
            f"with seed {settings.seed}, from step {step:,} to {last_step:,}, in {path}",
        )
        if settings.init_from and not step and (record := RunFolder(path).manifest().get("initial_weights")):
            print_line(describe_initial_weights(record, settings))
        self._last_step, self._printed_at = last_step, time.monotonic()
        self._ticks = deque([(self._printed_at, step)], maxlen=40)
        self._bar = self._cell_output = None
        if "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
            # This output is updated in place. tqdm's notebook bar would need ipywidgets.
            self._cell_output = sys.modules["IPython.display"].display(_BLANK, raw=True, display_id=True)
        elif sys.stdout.isatty():
            layout = "{percentage:3.0f}%|{bar}| {desc}"
            self._bar = tqdm(total=last_step, file=sys.stdout, bar_format=layout, leave=False, dynamic_ncols=True)

    def on_tick(self, step: int, recent_return: float | None) -> None:
        now, (then, step_then) = time.monotonic(), self._ticks[0]
        self._ticks.append((now, step))
        rate = (step - step_then) / max(now - then, 1e-9)
        score = "-" if recent_return is None else f"{recent_return:.1f}"
        left = tqdm.format_interval((self._last_step - step) / rate) if rate else "?"
        line = f"step {step:,}/{self._last_step:,}  {rate:,.0f} steps/s  return {score}  {left} left"
        if self._cell_output is not None:
            bar = f'<progress value="{step}" max="{self._last_step}"></progress> {line}'
            self._cell_output.update({"text/plain": line, "text/html": bar}, raw=True)
        elif self._bar is not None:
            self._bar.n = step
            self._bar.set_description_str(line)
        elif now - self._printed_at >= LINE_SECONDS:
            self._printed_at = now
            print_line(line)

    def on_evaluation(self, evaluation: Evaluation) -> None:
        score = f"{evaluation.mean:.1f} +/- {evaluation.std:.1f}"
        success = "" if evaluation.success_rate is None else f", success rate {evaluation.success_rate:.0%}"
        episodes = len(evaluation.returns)
        print_line(f"step {evaluation.step:,}: evaluation return {score} over {episodes} episodes{success}")

    def on_end(self, run: Run) -> None:
        if self._cell_output is not None:
            self._cell_output.update(_BLANK, raw=True)
        elif self._bar is not None:
            self._bar.close()
        if run.status == "failed":
            return
        duration, total = tqdm.format_interval(run.wall_time), sum(run.seconds.values())
        print_line(f"{run.status.capitalize()} at step {run.steps:,}, after {run.updates:,} updates and {duration}.")
        if run.steps:
            print_line("Time: " + ", ".join(f"{phase} {t / total:.0%}" for phase, t in run.seconds.items() if t))
        if run.status == "finished" and not run.updates:
            print_line("The run ended before its first update, so the agent is untrained. Pass a larger -n.")
        print_line(f"The results are in {run.path}")
