"""Settings joined with the environment that they name: all that can be checked before TensorFlow loads."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from graphrl import algorithms
from graphrl.algorithms.base import Algorithm
from graphrl.config.settings import OfflineSettings, ReplaySettings, RolloutSettings, Settings
from graphrl.data.dataset import Dataset
from graphrl.distributed.apex import FreeRunningLoop, PipelinedLoop
from graphrl.distributed.rollouts import GradientAveragingLoop, RolloutTeamLoop
from graphrl.envs.source import EnvFunction, EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.errors import InputError
from graphrl.experiment.results import Callback
from graphrl.runtime import devices, tuning
from graphrl.runtime.loop import Loop
from graphrl.runtime.model import Model
from graphrl.runtime.offline_loop import OfflineLoop
from graphrl.runtime.replay_loop import ReplayLoop
from graphrl.runtime.rollout_loop import RolloutLoop
from graphrl.specs import Specs


@dataclass(frozen=True)
class Plan:
    settings: Settings
    specs: Specs
    source: EnvSource
    eval_source: EnvSource
    address: str | None
    dataset: Dataset | None

    @classmethod
    def make(cls, settings: Settings, env_function: EnvFunction | None = None, address: str | None = None) -> Plan:
        if address and settings.plain().get("worker_backend") != "ray":
            raise InputError("--address has no effect without Ray workers. Add --workers N, or leave it out.")
        if env_function is not None and not callable(env_function):
            raise InputError("A run keeps its environment. env= is only for passing a Python function again.")
        if own_plan := algorithms.find(settings.algo).own_plan:
            return own_plan.of(settings, env_function)
        offline = settings if isinstance(settings, OfflineSettings) else None
        if offline and offline.dataset is None:
            raise InputError(
                f"{settings.algo} learns from logged steps. Name them with --dataset; collect writes some."
            )
        source = EnvSource.for_training(settings, env_function).pinned()
        eval_source = EnvSource.for_evaluation(settings, env_function).pinned()
        specs = None  # Without an environment, the dataset gives them.
        if settings.evaluates or not offline:
            specs = _fit(settings, read_specs(eval_source if offline else source))
        if specs and (settings.eval_env or settings.eval_env_kwargs):
            check_spaces(eval_source, specs)
        dataset = Dataset(offline.dataset, specs) if offline and offline.dataset else None
        specs = dataset.specs if dataset else specs
        assert specs
        if settings.normalize_obs and not any(part.kind == "real" for part in specs.obs):
            raise InputError(
                "normalize_obs has no effect on images and categories, which are all there is. Turn it off."
            )
        make_algorithm(settings, specs)  # It builds nothing yet, but may refuse these settings on these spaces.
        return cls(tuning.settle(settings, specs), specs, source, eval_source, address, dataset)

    def callbacks(self) -> list[Callback]:
        """What belongs to every run of this kind."""
        return []

    def build_model(self) -> Model:
        return Model(make_algorithm(self.settings, self.specs), devices.pick(self.settings.device))

    def build_loop(self) -> Loop:
        s, source, model = self.settings, self.source, self.build_model()
        if self.dataset:
            return OfflineLoop(model, self.dataset)
        if isinstance(s, RolloutSettings):
            team_loop = GradientAveragingLoop if s.worker_mode == "gradients" else RolloutTeamLoop
            return team_loop(model, source, self.address) if s.workers else RolloutLoop(model, source)
        if isinstance(s, ReplaySettings) and s.workers:
            return (PipelinedLoop if s.worker_mode == "pipelined" else FreeRunningLoop)(model, source, self.address)
        return ReplayLoop(model, source)


def make_algorithm(settings: Settings, specs: Specs) -> Algorithm[Any]:
    return algorithms.find(settings.algo)(settings, specs)


def check_spaces(source: EnvSource, expected: Specs) -> None:
    found = read_specs(source)
    action = dataclasses.replace(found.action, unit=expected.action.unit, dtype=expected.action.dtype)
    if found.obs != expected.obs or action != expected.action:
        what = "observation" if found.obs != expected.obs else "action"
        raise InputError(f"{source.name} has another {what} space than the agent was made for. Use one with the same.")


def _fit(settings: Settings, specs: Specs) -> Specs:
    """The specs as the algorithm will use them, if it can."""
    algorithm, action = algorithms.find(settings.algo), specs.action
    if algorithm.fits(action):
        unit = action.kind == "Box" and algorithm.unit_actions
        return dataclasses.replace(specs, action=dataclasses.replace(action, unit=unit))
    others = algorithms.fitting(action)
    instead = f"These fit: {', '.join(others)}." if others else "No built-in algorithm fits."
    if action.kind in algorithm.action_kinds:
        raise InputError(
            f"{settings.algo} needs finite action bounds, but {settings.env} has low={list(action.low)} and "
            f"high={list(action.high)}. Bound its action space; ClipAction is one wrapper that unbounds it. {instead}"
        )
    kinds = " or ".join(algorithm.action_kinds)
    raise InputError(f"{settings.algo} acts in {kinds} spaces, but {settings.env} has {action.kind} actions. {instead}")
