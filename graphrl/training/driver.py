"""The main loop of a run: advance the training loop, and log, evaluate, save or stop in between."""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.config import derived
from graphrl.config.settings import Settings
from graphrl.config.training import ReplaySettings
from graphrl.config.yaml_files import read_file
from graphrl.core import global_rngs, seeding
from graphrl.core.errors import InputError, RunError
from graphrl.core.state import State, Stateful
from graphrl.loops.base import Loop, StoppedError, next_multiple
from graphrl.loops.evaluator import Evaluator
from graphrl.runtime import devices
from graphrl.store import archive, files
from graphrl.store.folder import RunFolder
from graphrl.store.results import Run, Status, to_summary
from graphrl.training.audit import Audit
from graphrl.training.callback import Callback, overriding
from graphrl.training.plan import Plan
from graphrl.training.recorder import Recorder
from graphrl.training.signals import EnvHungError, StopSignals

TICK_SECONDS = 0.25

log = logging.getLogger("graphrl")


class Driver(Stateful):
    """Calls `Loop.advance` until the run ends. It logs, evaluates, saves and stops only between two calls.

    It draws nothing from the training's random streams, so logging, evaluating and saving never change the results.
    """

    state_keys = {
        "evaluated_at": "_evaluated_at",
        "last_evaluation": "_last_evaluation",
        "last_success_rate": "_last_success_rate",
        "best_return": "_best_return",
    }

    def __init__(self, folder: RunFolder, plan: Plan[Settings], loop: Loop, callbacks: Sequence[Callback]) -> None:
        self._folder, self._plan, self._loop, self._callbacks = folder, plan, loop, callbacks
        self._settings, self._recorder = plan.settings, Recorder(folder.path, loop, callbacks)
        self._evaluated_at, self._best_return = 0, -math.inf
        self._last_evaluation: list[float | None] = [None, None]
        self._last_success_rate: float | None = None
        self._episode_callbacks = overriding(callbacks, "on_episode")
        self.signals, self._pause_requested, self._has_advanced = StopSignals(), False, False
        self._can_save = True  # False during `advance`, and while the training environments are closed.
        self._warned: set[str] = set()
        self._audit: Audit | None = None
        self._config: dict[str, Any] = {}  # The content of config.yaml when `run` began.

    def restore(self, checkpoint: State | None) -> None:
        """Load a checkpoint, or with None start from step 0. Raise if later checkpoints could not be written."""
        if checkpoint:
            self._loop.set_state(checkpoint)
            self.set_state(checkpoint["driver"])
            if self._loop.steps < self._settings.total_timesteps:
                self._folder.checkpoints.discard_best_from_pause()
        self._last_saved = (self._loop.steps, self._evaluated_at) if checkpoint else None
        self._recorder.open(checkpoint["recorder"] if checkpoint else None, self._evaluated_at)
        _, arrays = archive.split(self._checkpoint(replay=False))  # Fails early on state that cannot be saved.
        size = sum(array.nbytes for array in arrays.values()) + self._loop.replay_bytes()
        self._folder.checkpoints.check_disk_space(size, self._settings.keep_checkpoints)

    def run(self, stop_at: int | None) -> Run:
        """Train until `stop_at`, the end, a signal or an error, and write the summary in every case."""
        loop, total = self._loop, self._settings.total_timesteps
        last_step = total if stop_at is None else min(stop_at, total)
        status: Status = "failed"
        loop.stop_requested = lambda: bool(self.signals.received)
        self._config, start_time = read_file(self._folder.config), time.monotonic()
        with self.signals, contextlib.closing(self._recorder):
            self._record_inexact()
            if loop.steps < total and self._folder.manifest()["exact"]:
                self._audit = self._plan.audit(loop)
                loop.resources.callback(self._close_audit)
            self._write_summary("running")
            for callback in self._callbacks:
                callback.on_start(self._folder.path, self._settings, loop.steps, last_step)
            try:
                status = self._train_and_save(last_step)
            except KeyboardInterrupt:  # A second Ctrl-C, which does not wait for a checkpoint.
                status = "interrupted"
                raise
            except Exception as error:
                self._save_after_failure()
                # A signal to the whole job may end a worker before the driver has stopped.
                if isinstance(error, EnvHungError) or (self.signals.received and isinstance(error, RunError)):
                    status = "interrupted"
                    log.warning("%s%s", error, self._last_checkpoint_hint())
                elif cause := self._explain(error):
                    hint = self._last_checkpoint_hint()
                    raise RunError(f"The run stopped at step {loop.steps:,}. {cause}{hint}") from None
                else:
                    raise
            finally:
                run = self._write_summary(status)
                if status in ("finished", "paused"):
                    self._plan.write_outputs(run)
                for callback in self._callbacks:
                    callback.on_end(run)
        if performance_hint := loop.performance_hint(time.monotonic() - start_time):
            log.warning("%s", performance_hint)
        return run

    def _train_and_save(self, last_step: int) -> Status:
        loop, total = self._loop, self._settings.total_timesteps
        try:
            self._train(last_step)
            self._evaluate(is_pause=loop.steps < total)
            status: Status = "finished" if loop.steps >= total else "paused"
        except StoppedError:  # If this cut an evaluation short, the resumed run will repeat it.
            status, self._can_save = "interrupted", self._can_save or loop.rewind()
        self._save()
        self._recorder.flush()
        # After a signal the workers may be gone, so the resumed run does the audit.
        if self._audit and not (status == "interrupted" and derived.worker_count(self._settings)):
            with contextlib.suppress(StoppedError):
                self._record_inexact(self._audit.check_at_end())
        return status

    def _explain(self, error: Exception) -> str | None:
        """Return the cause to report in a `RunError`, or None if the error should propagate as it is.

        An error in the user's code needs its traceback, and bad input before the first step remains an `InputError`.
        """
        if isinstance(error, RunError) or (isinstance(error, InputError) and self._has_advanced):
            return str(error)
        return files.disk_failure(error, self._folder.path) or devices.failure(error, on_gpu=self._loop.model.on_gpu)

    def _save_after_failure(self) -> None:
        """Save if the loop's state is consistent or can be rewound. An error here must not hide the first one."""
        with contextlib.suppress(Exception):
            if self._has_advanced and (self._can_save or self._loop.rewind()):
                self._save()

    def _last_checkpoint_hint(self) -> str:
        kept = self._folder.checkpoints.paths()
        return f" The last good checkpoint is {kept[0]}." if kept else ""

    def _train(self, last_step: int) -> None:
        s, loop, recorder = self._settings, self._loop, self._recorder
        save_step, saved_time = next_multiple(loop.steps, s.checkpoint_freq), time.monotonic()
        next_due, next_tick = 0.0, 0.0  # The step and the time at which there is next something to do.
        eval_freq = self._plan.evaluation.freq if self._plan.evaluation else 0
        while True:
            if loop.steps >= next_due or time.monotonic() >= next_tick:  # Most iterations cost only this line.
                global_rngs.release()
                log_step = min(next_multiple(recorder.logged_at, s.log_freq), s.total_timesteps)
                if loop.steps >= log_step and loop.steps > recorder.logged_at:
                    self._log()
                if loop.steps >= last_step or self._pause_requested:
                    self._save()  # First, because the last evaluation may crash the process.
                if loop.steps >= next_multiple(self._evaluated_at, eval_freq):
                    self._evaluate()
                if loop.steps >= last_step or self._pause_requested:
                    return
                if loop.steps >= save_step or time.monotonic() - saved_time >= (60 * s.checkpoint_minutes or math.inf):
                    self._save()
                    if self._audit:
                        self._record_inexact(self._audit.check_during_run())
                    save_step, saved_time = next_multiple(loop.steps, s.checkpoint_freq), time.monotonic()
                if time.monotonic() >= next_tick:
                    next_tick = time.monotonic() + TICK_SECONDS
                    for callback in self._callbacks:
                        callback.on_tick(loop.steps, recorder.recent_return)
                loop.model.clock.lap("other")
                next_due = min(last_step, save_step, *(next_multiple(loop.steps, f) for f in (s.log_freq, eval_freq)))
                loop.next_event_step, loop.return_on_episode_end = next_due, bool(self._episode_callbacks)
            if self.signals.received:
                raise StoppedError
            self._can_save = False
            episodes = loop.advance()
            self._can_save = self._has_advanced = self._folder.has_steps = True
            if episodes:
                recorder.record_episodes(episodes)
                for callback, episode in itertools.product(self._episode_callbacks, episodes):
                    global_rngs.release()
                    if callback.on_episode(episode.step, episode.score, episode.length):
                        self._pause_requested, next_due = True, 0
            if loop.inexact:
                self._record_inexact()

    def _record_inexact(self, new_reason: str | None = None) -> None:
        """Log the loop's reasons why the run is not exact, and `new_reason`, and record them in the manifest."""
        reasons = self._loop.inexact
        if new_reason:
            reasons.append(new_reason)
        if not reasons:
            return
        manifest = self._folder.manifest()
        for reason in reasons:
            if reason not in self._warned:
                self._warned.add(reason)
                log.warning("This run is not exact. %s", reason)
                manifest["inexact_because"].append({"step": self._loop.steps, "reason": reason})
        self._folder.write_manifest(manifest | {"exact": False})
        reasons.clear()
        self._close_audit()  # The run is already known to be inexact.

    def _close_audit(self) -> None:
        if self._audit:
            self._audit.close()
        self._audit = None

    def _log(self) -> None:
        row = self._recorder.record_progress()
        if (warning := self._loop.model.algorithm.warning(row)) and warning not in self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)
        for callback in self._callbacks:
            self._pause_requested |= bool(callback.on_log(row))

    def _evaluate(self, *, is_pause: bool = False) -> None:
        """Evaluate and keep the best weights. An unbroken run has no evaluation at a pause, so it sets no record."""
        s, loop, planned = self._settings, self._loop, self._plan.evaluation
        if self._evaluated_at == loop.steps or not (planned and loop.actor):
            return
        self._check_weights()
        seeds = seeding.stream(s.seed, "evaluation")  # The same episodes each time, so that scores can be compared.
        evaluator = Evaluator(loop.actor, planned.source, seeds)
        if self._plan.determinism.single_instance:
            self._can_save = False
            loop.release_envs()
        try:
            evaluator.play(planned.episodes, lambda env, episode: loop.check())
        except Exception:
            self._reclaim_envs()
            raise
        self._reclaim_envs()
        evaluation = evaluator.evaluation(loop.steps)
        if evaluation.mean >= self._best_return:  # On a tie, the later weights have trained for longer.
            parts = {"model": loop.model.get_state(), "normalizer": loop.normalizer.get_state()}
            self._folder.checkpoints.save_best({"steps": loop.steps, **self._metadata(), **parts}, at_pause=is_pause)
            if not is_pause:
                self._best_return = evaluation.mean
        columns = self._recorder.record_evaluation(evaluation)
        self._evaluated_at, self._last_evaluation = loop.steps, [evaluation.mean, evaluation.std]
        self._last_success_rate = evaluation.success_rate
        self._recorder.write_evaluation(evaluation, columns)
        loop.model.clock.lap("other")
        for callback in self._callbacks:
            self._pause_requested |= bool(callback.on_evaluation(evaluation))

    def _reclaim_envs(self) -> None:
        """Reopen a single-instance environment, which had to make way for the evaluation's."""
        if self._plan.determinism.single_instance:
            self._loop.reclaim_envs()
            self._can_save = True
            global_rngs.release()
            if self._loop.steps >= self._settings.total_timesteps:  # Nothing more will be trained.
                self._loop.inexact.clear()
            self._record_inexact()

    def _save(self) -> None:
        if self._last_saved != (self._loop.steps, self._evaluated_at):
            self._check_weights()
            self._recorder.record_hash()
            s = self._settings
            with_replay = isinstance(s, ReplaySettings) and s.checkpoint_replay
            self._folder.checkpoints.save(self._checkpoint(replay=with_replay), s.keep_checkpoints)
            self._last_saved = (self._loop.steps, self._evaluated_at)

    def _checkpoint(self, *, replay: bool) -> State:
        state = {name: branch for name, branch in self._loop.get_state().items() if replay or name != "replay"}
        return state | self._metadata() | {"driver": self.get_state(), "recorder": self._recorder.get_state()}

    def _metadata(self) -> State:
        return {"specs": self._plan.specs.plain(), "settings": self._config}

    def _check_weights(self) -> None:
        """Raise on non-finite weights. The loss would show them one update later, when they may have been saved."""
        self._loop.learner.collect_stats()
        if not np.isfinite(self._loop.model.get_weights()).all():
            raise RunError("The last update made weights NaN or infinite. Lower learning_rate or set max_grad_norm.")

    def _write_summary(self, status: Status) -> Run:
        global_rngs.release()
        loop, recorder, (mean, std) = self._loop, self._recorder, self._last_evaluation
        sha256 = None if status in ("running", "failed") else loop.model.weights_sha256()
        loop.model.clock.lap("other")
        seconds = {phase: round(spent, 3) for phase, spent in loop.model.clock.seconds.items()}
        run = Run(
            path=self._folder.path, status=status, steps=loop.steps, updates=loop.learner.updates,
            eval_return_mean=mean, eval_return_std=std, weights_sha256=sha256, exact=self._folder.manifest()["exact"],
            wall_time=recorder.wall_time, seconds=seconds,
            success_rate=recorder.success_rate, eval_success_rate=self._last_success_rate,
        )  # fmt: skip
        try:
            self._folder.write_summary(to_summary(run))
        except OSError:
            if status != "failed":  # On a full disk, this must not hide the first error.
                raise
        return run
