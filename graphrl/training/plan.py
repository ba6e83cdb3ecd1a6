"""Settings joined with the environment or data that they name: all that can be checked before TensorFlow loads."""

from __future__ import annotations

import dataclasses
import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np

from graphrl.algorithms import registry
from graphrl.config.settings import AgentSettings, OnlineSettings, Settings
from graphrl.config.training import FrameSettings, OfflineSettings, ReplaySettings, RolloutSettings
from graphrl.core import resources, seeding
from graphrl.core.errors import InputError
from graphrl.core.specs import ObsPart, ObsSpecs, Specs
from graphrl.data import dataset_files
from graphrl.data.dataset import Dataset
from graphrl.data.replay import item_bytes
from graphrl.distributed.apex import FreeRunningLoop, PipelinedLoop
from graphrl.distributed.rollouts import GradientAveragingLoop, RolloutWorkersLoop
from graphrl.envs.source import EnvFunction, EnvSource
from graphrl.envs.spaces import check_spaces, read_specs, specs_of
from graphrl.envs.vector.backends import resolved
from graphrl.graph.objective import DataKind
from graphrl.loops.base import Loop
from graphrl.loops.frame_pairs import Frames
from graphrl.loops.frames import FrameLoop
from graphrl.loops.offline import OfflineLoop
from graphrl.loops.replay import ReplayLoop
from graphrl.loops.rollout import RolloutLoop
from graphrl.loops.segment_recorder import Replayer
from graphrl.runtime import devices
from graphrl.runtime.model import Model
from graphrl.runtime.tuning import Tuner
from graphrl.store import manifest
from graphrl.store.migrations import TODAY, InputRules
from graphrl.training.audit import Audit
from graphrl.training.callback import Callback
from graphrl.training.determinism_check import STEPS, UNREPEATABLE, DeterminismCheck, before_training, try_out
from graphrl.training.picture import Picture

S = TypeVar("S", bound=Settings)
Online = TypeVar("Online", bound=OnlineSettings)

MAX_CATEGORIES = 1_000_000


@dataclass(frozen=True)
class EvaluationPlan:
    source: EnvSource
    freq: int
    episodes: int


@dataclass(frozen=True)
class Plan(ABC, Generic[S]):
    """There is a subclass for each kind of data that an algorithm may learn from."""

    settings: S
    specs: ObsSpecs
    evaluation: EvaluationPlan | None
    determinism: DeterminismCheck  # Of the environment that it learns from.

    @classmethod
    @abstractmethod
    def of(cls, s: S, env_function: EnvFunction | None, address: str | None, rules: InputRules) -> Self: ...

    @abstractmethod
    def build_loop(self) -> Loop: ...

    def tuned(self) -> Self:
        """The plan with every automatic choice made. That may load TensorFlow."""
        return dataclasses.replace(self, settings=self._tuner().settings())

    def _tuner(self) -> Tuner[S]:
        return Tuner(registry.instance(self.settings, self.specs))

    def build_model(self) -> Model[Any]:
        tuner = self._tuner()
        return Model(registry.instance(tuner.settings(), self.specs), tuner.device())

    def conditions(self, loop: Loop) -> dict[str, Any]:
        """What the manifest records of them."""
        device = loop.model.device
        return manifest.conditions(loop.model.settings, self.determinism.conditions, device) | {
            "gpu": devices.describe(device)
        }

    def audit(self, loop: Loop) -> Audit | None:
        """Start one, if the loop steps environments that are not known to repeat."""
        return None

    def callbacks(self) -> list[Callback]:
        """What belongs to every run of this kind."""
        return []


@dataclass(frozen=True)
class OnlinePlan(Plan[Online]):
    source: EnvSource
    address: str | None

    def conditions(self, loop: Loop) -> dict[str, Any]:
        uses_numpy = loop.actor and loop.actor.explore.uses_numpy(self.settings.num_envs)
        return super().conditions(loop) | {"acting": "numpy" if uses_numpy else "session"}

    @classmethod
    def of(cls, s: Online, env_function: EnvFunction | None, address: str | None, rules: InputRules) -> Self:
        source = dataclasses.replace(resolved(EnvSource.for_training(s, env_function)), strict=rules.strict)
        s = dataclasses.replace(s, env_backend=source.backend)
        specs, evaluation = _fit(s, read_specs(source)), _plan_evaluation(s, env_function, source.warned, rules.strict)
        if evaluation and (s.eval_env or s.eval_env_kwargs):
            check_spaces(evaluation.source, specs)
        for part in specs.obs:
            if s.encoders.get(part.key, s.encoder) not in ("auto", "flat"):
                source.warned.add(f"small {part.name}")  # It is not flattened.
        determinism = before_training(source, specs, s)
        source = dataclasses.replace(
            source, carries_over=determinism.carries_over, whole_images=determinism.whole_images
        )
        return cls(s, specs, evaluation, determinism, source, address)

    def audit(self, loop: Loop) -> Audit | None:
        s = self.settings
        if not (self.source.is_audited and loop.actor):
            return None
        replayer, may_crash = Replayer(self.source, loop.actor.specs, s.seed), s.uses_ray
        return Audit(
            loop,
            replayer,
            single_instance=bool(self.determinism.single_instance),
            may_crash=may_crash or bool(s.env_processes),
        )


class ReplayPlan(OnlinePlan[ReplaySettings]):
    def build_loop(self) -> Loop:
        if not self.settings.workers:
            return ReplayLoop(self.build_model(), self.source)
        loop = PipelinedLoop if self.settings.worker_mode == "pipelined" else FreeRunningLoop
        return loop(self.build_model(), self.source, self.address)


@dataclass(frozen=True)
class RolloutPlan(OnlinePlan[RolloutSettings]):
    def __post_init__(self) -> None:
        """A rollout is held as steps, then stacked with its next observations, and then as items."""
        s = self.settings
        steps = s.rollout_steps * (s.num_envs if self.address and s.averages_gradients else s.all_envs)
        needed = 4 * steps * item_bytes(self.specs.obs_columns())
        resources.require(needed, f"A rollout of {steps:,} steps", "Lower rollout_steps or num_envs.")

    def build_loop(self) -> Loop:
        if not self.settings.workers:
            return RolloutLoop(self.build_model(), self.source)
        loop = GradientAveragingLoop if self.settings.averages_gradients else RolloutWorkersLoop
        return loop(self.build_model(), self.source, self.address)


@dataclass(frozen=True)
class DatasetPlan(Plan[OfflineSettings]):
    dataset: Dataset

    @classmethod
    def of(cls, s: OfflineSettings, env_function: EnvFunction | None, address: str | None, rules: InputRules) -> Self:
        if s.dataset is None:
            raise InputError(f"{s.algo} learns from logged steps. Name them with --dataset; collect writes some.")
        specs = _fit(s, read_specs(EnvSource.for_evaluation(s, env_function))) if s.has_eval_env else None
        if rules.strict and not specs and (recorded := dataset_files.minari_spaces(s.dataset)):
            specs = specs_of(*recorded)
        dataset = Dataset(s.dataset, specs, functools.partial(_fit, s), rules=rules)
        return cls(
            s, dataset.specs, _plan_evaluation(s, env_function, set(), rules.strict), DeterminismCheck(), dataset
        )

    def build_loop(self) -> Loop:
        return OfflineLoop(self.build_model(), self.dataset)


@dataclass(frozen=True)
class FramesPlan(Plan[FrameSettings]):
    frames: Frames

    @classmethod
    def of(cls, s: FrameSettings, env_function: EnvFunction | None, address: str | None, rules: InputRules) -> Self:
        if s.dataset:
            frames, determinism = Frames.from_dataset(s.dataset, rules), DeterminismCheck()
        else:
            source = dataclasses.replace(resolved(EnvSource.for_training(s, env_function)), strict=rules.strict)
            s = dataclasses.replace(s, env_backend=source.backend)
            specs, determinism = read_specs(source), DeterminismCheck()
            frames = Frames.from_play(source, specs, s.frames, seeding.stream(s.seed, "frames"))
            if source.foreign:
                determinism = try_out(dataclasses.replace(source, restorable=True), specs, STEPS)
                again = Frames.from_play(source, specs, s.frames, seeding.stream(s.seed, "frames"))
                determinism.inexact_reason = determinism.inexact_reason or (
                    None if np.array_equal(again.images, frames.images) else UNREPEATABLE
                )
        return cls(s, ObsSpecs((ObsPart((), "image", frames.images.shape[1:]),)), None, determinism, frames)

    def build_loop(self) -> Loop:
        return FrameLoop(self.build_model(), self.frames)

    def callbacks(self) -> list[Callback]:
        return [Picture(self.frames.images)]


_PLANS: dict[DataKind, type[Plan[Any]]] = {
    "replay": ReplayPlan,
    "rollouts": RolloutPlan,
    "dataset": DatasetPlan,
    "frames": FramesPlan,
}


def make_plan(
    settings: Settings,
    env_function: EnvFunction | None = None,
    address: str | None = None,
    *,
    rules: InputRules = TODAY,
) -> Plan[Settings]:
    if address and not settings.uses_ray:
        raise InputError("--address has no effect without Ray workers. Add --workers N, or leave it out.")
    if env_function is not None and not callable(env_function):
        raise InputError("A run keeps its environment. env= is only for passing a Python function again.")
    cls = registry.find(settings.algo)
    plan = _PLANS[cls.learns_from].of(settings, env_function, address, rules)
    registry.instance(plan.settings, plan.specs)  # It builds nothing yet, but may refuse these settings.
    return plan


def _plan_evaluation(
    s: AgentSettings, env_function: EnvFunction | None, warned: set[str], strict: bool
) -> EvaluationPlan | None:
    if not s.evaluates:
        return None
    source = dataclasses.replace(resolved(EnvSource.for_evaluation(s, env_function)), warned=warned, strict=strict)
    return EvaluationPlan(source, s.eval_freq, s.eval_episodes)


def _fit(settings: AgentSettings, specs: Specs) -> Specs:
    """The specs as the algorithm will use them, if it can."""
    algorithm, action = registry.find_agent(settings.algo), specs.action
    subject = settings.env if settings.has_eval_env else settings.data_source
    most = max(0 if action.kind == "Box" else sum(action.choices), *(sum(part.sizes) for part in specs.obs))
    if most > MAX_CATEGORIES:
        raise InputError(
            f"{subject} has {most:,} categories of actions or observations, and the limit is {MAX_CATEGORIES:,}. "
            "Number them from 0 without gaps, or give them as floats if they are quantities."
        )
    if algorithm.fits(action):
        if settings.normalize_obs and not any(part.kind == "real" for part in specs.obs):
            raise InputError(
                "normalize_obs has no effect on images and categories, which are all there is. Turn it off."
            )
        return dataclasses.replace(specs, action=action.for_agent(unit=algorithm.unit_actions))
    others = registry.fitting(action)
    instead = f"These fit: {', '.join(others)}." if others else "No built-in algorithm fits."
    if action.kind in algorithm.action_kinds:
        raise InputError(
            f"{settings.algo} needs finite action bounds, but {subject} has low={list(action.low)} and "
            f"high={list(action.high)}. Bound its action space; ClipAction is one wrapper that unbounds it. {instead}"
        )
    kinds = " or ".join(algorithm.action_kinds)
    if algorithm.learns_from == "dataset" and action.kind == "Box":
        raise InputError(
            f"{settings.algo} needs discrete actions, but {subject} has continuous ones: it acts in {kinds} spaces. "
            f"Use data of such a task, or learn online. {instead}"
        )
    raise InputError(f"{settings.algo} acts in {kinds} spaces, but {subject} has {action.kind} actions. {instead}")
