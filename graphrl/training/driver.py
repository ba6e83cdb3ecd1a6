"""Driving a loop from boundary to boundary: logging, evaluating, saving and stopping."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import logging
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.config.settings import Settings
from graphrl.config.training import ReplaySettings
from graphrl.config.yaml_files import read_file
from graphrl.core import global_rngs, seeding
from graphrl.core.errors import InputError, RunError
from graphrl.core.state import State, Stateful
from graphrl.loops.base import Loop, StoppedError, next_multiple
from graphrl.loops.evaluator import Evaluator
from graphrl.store import archive, files
from graphrl.store.folder import RunFolder
from graphrl.store.results import Run, Status, summary_of
from graphrl.training.audit import Audit
from graphrl.training.callback import Callback
from graphrl.training.extra_columns import overriding
from graphrl.training.plan import Plan
from graphrl.training.recorder import Recorder
from graphrl.training.signals import HungError, StopSignals

TICK_SECONDS = 0.25

log = logging.getLogger("graphrl")


class Driver(Stateful):
    """Nothing that it does draws from the training streams or changes the loop's course."""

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
        self._episode_watchers = overriding(callbacks, "on_episode")
        self.signals, self._pause, self._advanced = StopSignals(), False, False
        self._is_whole = True  # The loop stands at a boundary, so its state may be saved.
        self._warned: set[str] = set()
        self._audit: Audit | None = None
        self._config: dict[str, Any] = {}  # config.yaml, as this process's part of the run begins.

    def restore(self, checkpoint: State | None) -> None:
        """Take up a checkpoint, or with None start from step 0."""
        if checkpoint:
            self._loop.set_state(checkpoint)
            self.set_state(checkpoint["driver"])
            if self._loop.steps < self._settings.total_timesteps:
                self._folder.checkpoints.undo_pause()
        self._saved = (self._loop.steps, self._evaluated_at) if checkpoint else None
        self._recorder.open(checkpoint["recorder"] if checkpoint else None, self._evaluated_at)
        _, arrays = archive.split(self._checkpoint(replay=False))  # Finds state that cannot be saved, now.
        size = sum(array.nbytes for array in arrays.values()) + self._loop.replay_bytes()
        self._folder.checkpoints.make_room(size, self._settings.keep_checkpoints)

    def run(self, stop_at: int | None) -> Run:
        loop, total = self._loop, self._settings.total_timesteps
        last_step = min(stop_at or total, total)
        status: Status = "failed"
        loop.stop_asked = lambda: bool(self.signals.received)
        self._config, began = read_file(self._folder.config), time.monotonic()
        with self.signals, contextlib.closing(self._recorder):
            if loop.inexact:
                self._record_inexact()
            self._audit = self._plan.audit(loop) if loop.steps < total and self._folder.manifest()["exact"] else None
            if self._audit:
                loop.resources.callback(self._audit.close)
            self._summarize("running")
            for callback in self._callbacks:
                callback.on_start(self._folder.path, self._settings, loop.steps, last_step)
            try:
                outcome: Status = "interrupted"
                try:
                    self._train(last_step)
                    self._evaluate(is_pause=loop.steps < total)
                    outcome = "finished" if loop.steps >= total else "paused"
                except StoppedError:  # An evaluation that it cut short is still due when the run resumes.
                    self._is_whole = self._is_whole or loop.rewind()
                self._save()
                self._recorder.flush()
                self._conclude_audit(outcome)
                status = outcome
            except KeyboardInterrupt:
                status = "interrupted"
                raise
            except HungError as error:
                status = "interrupted"
                self._save_after_failure()
                log.warning("%s%s", error, self._last_good())
            except Exception as error:
                self._save_after_failure()
                if self.signals.received and isinstance(error, RunError):  # The signal may have reached others first.
                    status = "interrupted"
                    log.warning("%s%s", error, self._last_good())
                    return self._summarize(status)
                cause = files.disk_failure(error, self._folder.path)
                if not cause and not isinstance(error, RunError | InputError):
                    raise  # It is from the user's code, and its traceback is wanted.
                if isinstance(error, InputError) and not self._advanced:
                    raise  # As good as refused at the start.
                raise RunError(f"The run stopped at step {loop.steps:,}. {cause or error}{self._last_good()}") from None
            finally:
                run = self._summarize(status)
                for callback in self._callbacks:
                    callback.on_end(run)
        if advice := loop.advice(time.monotonic() - began):
            log.warning("%s", advice)
        return run

    def _save_after_failure(self) -> None:
        """If only the watching failed, or the loop can go back to its boundary. The first error is the one to tell."""
        with contextlib.suppress(Exception):
            if self._advanced and (self._is_whole or self._loop.rewind()):
                self._save()

    def _last_good(self) -> str:
        kept = self._folder.checkpoints.paths()
        return f" The last good checkpoint is {kept[0]}." if kept else ""

    def _train(self, last_step: int) -> None:
        s, loop, recorder = self._settings, self._loop, self._recorder
        save_step, saved_time = next_multiple(loop.steps, s.checkpoint_freq), time.monotonic()
        due, next_tick = 0.0, 0.0
        eval_freq = self._plan.evaluation.freq if self._plan.evaluation else 0
        while True:
            if loop.steps >= due or time.monotonic() >= next_tick:  # Most boundaries cost only this line.
                global_rngs.give_back()
                if (
                    min(next_multiple(recorder.logged_at, s.log_freq), s.total_timesteps)
                    <= loop.steps
                    > recorder.logged_at
                ):
                    self._log()
                if loop.steps >= last_step or self._pause:
                    self._save()  # An evaluation may crash the process.
                if loop.steps >= next_multiple(self._evaluated_at, eval_freq):
                    self._evaluate()
                if loop.steps >= last_step or self._pause:
                    return
                if loop.steps >= save_step or time.monotonic() - saved_time >= (60 * s.checkpoint_minutes or math.inf):
                    self._save()
                    self._note(self._audit.go_on() if self._audit else None)
                    save_step, saved_time = next_multiple(loop.steps, s.checkpoint_freq), time.monotonic()
                if time.monotonic() >= next_tick:
                    next_tick = time.monotonic() + TICK_SECONDS
                    for callback in self._callbacks:
                        callback.on_tick(loop.steps, recorder.recent_return)
                loop.model.clock.lap("other")
                due = min(last_step, save_step, *(next_multiple(loop.steps, f) for f in (s.log_freq, eval_freq)))
                loop.horizon, loop.stops_at_episodes = due, bool(self._episode_watchers)
            if self.signals.received:
                raise StoppedError
            self._is_whole = False
            episodes = loop.advance()
            self._is_whole = self._advanced = self._folder.has_steps = True
            if episodes:
                recorder.record_episodes(episodes)
                for callback, episode in itertools.product(self._episode_watchers, episodes):
                    global_rngs.give_back()
                    if callback.on_episode(episode.step, episode.score, episode.length):
                        self._pause, due = True, 0
            if loop.inexact:
                self._record_inexact()

    def _conclude_audit(self, outcome: Status) -> None:
        """After a signal, workers may be gone, and the evidence is left to the resume."""
        with contextlib.suppress(StoppedError):
            if self._audit and not (outcome == "interrupted" and self._settings.worker_count):
                self._note(self._audit.conclude())

    def _note(self, inexact_reason: str | None) -> None:
        if inexact_reason:
            self._loop.inexact.append(inexact_reason)
            self._record_inexact()

    def _record_inexact(self) -> None:
        """Say and record whatever keeps the run from being the one that its config describes."""
        record = self._folder.manifest()
        for reason in self._loop.inexact:
            if reason not in self._warned:
                self._warned.add(reason)
                log.warning("This run is not exact. %s", reason)
                record["inexact_because"].append({"step": self._loop.steps, "reason": reason})
        self._folder.write_manifest(record | {"exact": False})
        self._loop.inexact.clear()
        if self._audit:  # There is nothing left for it to show.
            self._audit.close()
            self._audit = None

    def _log(self) -> None:
        row = self._recorder.record_progress()
        if (warning := self._loop.model.algorithm.warning(row)) and warning not in self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)
        for callback in self._callbacks:
            self._pause |= bool(callback.on_log(row))

    def _evaluate(self, *, is_pause: bool = False) -> None:
        s, loop, planned = self._settings, self._loop, self._plan.evaluation
        if self._evaluated_at == loop.steps or not (planned and loop.actor):
            return

        self._check_weights()
        seeds = seeding.stream(s.seed, "evaluation")  # The same episodes each time, so that scores can be compared.
        evaluator = Evaluator(loop.actor, planned.source, seeds)
        if self._plan.determinism.single_instance:
            self._is_whole = False
            loop.release_envs()
        try:
            evaluator.play(planned.episodes, lambda env, episode: loop.check())
        except Exception:
            self._reclaim_envs()
            raise
        self._reclaim_envs()
        evaluation = evaluator.evaluation(loop.steps)
        if evaluation.mean >= self._best_return:  # Of two with the same score, the later has learned more.
            parts = {"model": loop.model.get_state(), "normalizer": loop.normalizer.get_state()}
            self._folder.checkpoints.save_best({"steps": loop.steps, **self._about(), **parts}, at_pause=is_pause)
            self._best_return = self._best_return if is_pause else evaluation.mean
        columns = self._recorder.record_evaluation(evaluation)
        self._evaluated_at, self._last_evaluation = loop.steps, [evaluation.mean, evaluation.std]
        self._last_success_rate = evaluation.success_rate
        self._recorder.show_evaluation(evaluation, columns)
        loop.model.clock.lap("other")
        for callback in self._callbacks:
            self._pause |= bool(callback.on_evaluation(evaluation))

    def _reclaim_envs(self) -> None:
        if self._plan.determinism.single_instance:
            self._loop.reclaim_envs()
            self._is_whole = True
            global_rngs.give_back()
            if self._loop.steps >= self._settings.total_timesteps:  # Nothing more will be trained.
                self._loop.inexact.clear()
            if self._loop.inexact:
                self._record_inexact()

    def _save(self) -> None:
        if self._saved != (self._loop.steps, self._evaluated_at):
            self._check_weights()
            self._recorder.record_hash()
            s = self._settings
            with_replay = isinstance(s, ReplaySettings) and s.checkpoint_replay
            self._folder.checkpoints.save(self._checkpoint(replay=with_replay), s.keep_checkpoints)
            self._saved = (self._loop.steps, self._evaluated_at)

    def _checkpoint(self, *, replay: bool) -> State:
        state = {name: branch for name, branch in self._loop.get_state().items() if replay or name != "replay"}
        return state | self._about() | {"driver": self.get_state(), "recorder": self._recorder.get_state()}

    def _about(self) -> State:
        return {"specs": self._plan.specs.plain(), "settings": self._config}

    def _check_weights(self) -> None:
        """A loss shows bad weights only one update later, and by then they could have been saved."""
        self._loop.learner.collect_stats()
        if not np.isfinite(self._loop.model.get_weights()).all():
            raise RunError("The last update made weights NaN or infinite. Lower learning_rate or set max_grad_norm.")

    def _summarize(self, status: Status) -> Run:
        global_rngs.give_back()
        loop, (mean, std) = self._loop, self._last_evaluation
        sha256 = None if status in ("running", "failed") else loop.model.weights_sha256()
        loop.model.clock.lap("other")
        seconds = {phase: round(spent, 3) for phase, spent in loop.model.clock.seconds.items()}
        exact, wall_time = self._folder.manifest()["exact"], self._recorder.wall_time
        run = Run(
            self._folder.path, status, loop.steps, loop.learner.updates, mean, std, sha256, exact, wall_time, seconds
        )
        run = dataclasses.replace(
            run, success_rate=self._recorder.success_rate, eval_success_rate=self._last_success_rate
        )
        try:
            self._folder.write_summary(summary_of(run))
        except OSError:
            if status != "failed":  # On a full disk, the first error is the one to tell.
                raise
        return run
