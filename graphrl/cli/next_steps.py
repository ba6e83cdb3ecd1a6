"""The callback that prints which commands to run next, once training ends."""

import shlex
from pathlib import Path

from graphrl.cli.arguments import program
from graphrl.config.settings import NO_ENV, Settings
from graphrl.keypoints.methods import METHODS
from graphrl.keypoints.picture import PICTURE
from graphrl.store.results import Run
from graphrl.training.callback import Callback
from graphrl.training.progress import print_line


class NextSteps(Callback):
    def on_start(self, path: Path, settings: Settings, step: int, last_step: int) -> None:
        self._settings = settings

    def on_end(self, run: Run) -> None:
        if run.status == "failed":
            return
        s, path = self._settings, shlex.quote(str(run.path))
        hints = {"Score it": f"{program()} evaluate {path}" + ("" if s.has_eval_env else " --env ID")}
        if s.algo in METHODS:
            env = "ID" if s.env == NO_ENV else shlex.quote(s.env)
            hints = {"Look at": str(run.path / PICTURE)} if (run.path / PICTURE).exists() else {}
            hints["Use it"] = f"{program()} --algo drqn --env {env} --set keypoints={path}"
        if run.status == "finished" or not run.steps:
            hints["Export it"] = f"{program()} export {path} --to {shlex.quote(str(run.path / 'export'))}"
        if run.status != "finished":
            hints = {"Continue it": f"{program()} resume {path}", **hints}
        if s.tensorboard:
            hints["See curves"] = f"tensorboard --logdir {path}"
        for purpose, command in hints.items():
            print_line(f"  {purpose + ':':13}{command}")
