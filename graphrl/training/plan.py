"""A run's plan: its settings with the environment or data that they name, checked before TensorFlow loads."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np

from graphrl.algorithms import registry
from graphrl.algorithms.base import OfflineAlgorithm
from graphrl.config import derived
from graphrl.config.fields import changed
from graphrl.config.settings import AgentSettings, OnlineSettings, Settings
from graphrl.config.training import FrameSettings, OfflineSettings, ReplaySettings, RolloutSettings
from graphrl.core import resources, seeding
from graphrl.core.errors import InputError
from graphrl.core.specs import ObsPart, ObsSpecs, Specs
from graphrl.data import dataset_files
from graphrl.data.dataset import Dataset
from graphrl.data.replay import item_bytes
from graphrl.distributed.apex import ApeXLoop
from graphrl.distributed.rollouts import GradientAveragingLoop, PipelinedRolloutLoop, RolloutWorkersLoop
from graphrl.envs.source import EnvFunction, EnvSource
from graphrl.envs.spaces import check_spaces, read_specs, specs_from_spaces
from graphrl.envs.vector.backends import resolve_backend
from graphrl.graph.objective import DataKind
from graphrl.inference.restored import restore
from graphrl.loops.base import Loop
from graphrl.loops.frame_pairs import Frames
from graphrl.loops.frames import FrameLoop
from graphrl.loops.offline import OfflineLoop
from graphrl.loops.replay import ReplayLoop
from graphrl.loops.rollout import RolloutLoop
from graphrl.loops.segment_recorder import SegmentReplayer
from graphrl.runtime import devices
from graphrl.runtime.model import Model
from graphrl.runtime.tuning import PerformanceTuner
from graphrl.store import manifest
from graphrl.store.migrations import CURRENT_RULES, InputRules
from graphrl.store.results import Run
from graphrl.training.audit import Audit
from graphrl.training.determinism_check import (
    STEPS,
    UNREPEATABLE,
    DeterminismCheck,
    check_before_training,
    check_determinism,
)

S = TypeVar("S", bound=Settings)
Online = TypeVar("Online", bound=OnlineSettings)

MAX_CATEGORIES = 1_000_000
DRAWN_FRAMES = 12


@dataclass(frozen=True)
class EvaluationPlan:
    source: EnvSource
    freq: int
    episodes: int


@dataclass(frozen=True)
class Plan(ABC, Generic[S]):
    """Builds a run's training loop. Each subclass serves one value of an algorithm's `learns_from`."""

    settings: S
    specs: ObsSpecs
    evaluation: EvaluationPlan | None
    determinism: DeterminismCheck  # Of the training environment, if there is one.
    device: str = dataclasses.field(default="", kw_only=True)  # The learner's, once `tuned` has chosen it.

    @classmethod
    @abstractmethod
    def create(cls, s: S, env_function: EnvFunction | None, address: str | None, rules: InputRules) -> Self: ...

    @abstractmethod
    def build_loop(self) -> Loop: ...

    def tuned(self) -> Self:
        """Return the plan with its device, learner path and thread counts chosen. This may load TensorFlow."""
        tuner = PerformanceTuner(registry.instance(self.settings, self.specs))
        return dataclasses.replace(self, settings=tuner.settings(), device=tuner.device())

    def build_model(self) -> Model[Any]:
        plan = self if self.device else self.tuned()
        return Model(registry.instance(plan.settings, plan.specs), plan.device)

    def conditions(self, loop: Loop) -> dict[str, Any]:
        """Return what the results depend on besides the settings, as the manifest records it."""
        conditions = manifest.conditions(loop.model.settings, self.determinism.conditions, loop.model.device)
        return conditions | {"gpu": devices.describe(loop.model.device)} | loop.worker_hardware()

    def unrecorded_inexact_reasons(self, loop: Loop, record: dict[str, Any]) -> list[str]:
        """Return why the environment or the graph may not repeat, except for what the manifest `record` has."""
        recorded = [entry["reason"] for entry in record["inexact_because"]]
        reasons = (self.determinism.inexact_reason, *loop.model.inexact_reasons)
        return [reason for reason in reasons if reason and reason not in recorded]

    def audit(self, loop: Loop) -> Audit | None:
        """Start an audit, if the loop steps environments that are not known to be deterministic."""
        return None

    def write_outputs(self, run: Run) -> None:
        """Add any further files to the folder of a run that has finished or paused."""


@dataclass(frozen=True)
class OnlinePlan(Plan[Online]):
    source: EnvSource
    address: str | None  # Of the Ray cluster for the workers.

    def conditions(self, loop: Loop) -> dict[str, Any]:
        uses_numpy = loop.actor and loop.actor.explore.uses_numpy(self.settings.num_envs)
        return super().conditions(loop) | {"acting": "numpy" if uses_numpy else "session"}

    @classmethod
    def create(cls, s: Online, env_function: EnvFunction | None, address: str | None, rules: InputRules) -> Self:
        source = _training_source(s, env_function, rules)
        s = dataclasses.replace(s, env_backend=source.backend)
        specs = _fit_specs(s, read_specs(source))
        evaluation = _plan_evaluation(s, env_function, rules, source.warned)
        if evaluation and (s.eval_env or s.eval_env_kwargs):
            check_spaces(evaluation.source, specs)
        for part in specs.obs:
            if s.encoders.get(part.key, s.encoder) not in ("auto", "flat"):
                source.warned.add(f"small {part.name}")  # Silences the warning that a small image is flattened.
        determinism = check_before_training(source, specs, s)
        source = dataclasses.replace(
            source,
            has_cross_episode_state=determinism.has_cross_episode_state,
            unstacked_images=determinism.unstacked_images,
        )
        return cls(s, specs, evaluation, determinism, source, address)

    def audit(self, loop: Loop) -> Audit | None:
        if not (self.source.is_audited and loop.actor):
            return None
        s, single_instance = self.settings, bool(self.determinism.single_instance)
        replayer = SegmentReplayer(self.source, loop.actor.specs, s.seed)
        return Audit(
            loop, replayer, single_instance=single_instance, may_crash=derived.uses_ray(s) or bool(s.env_processes)
        )


class ReplayPlan(OnlinePlan[ReplaySettings]):
    def build_loop(self) -> Loop:
        if not self.settings.workers:
            return ReplayLoop(self.build_model(), self.source)
        return ApeXLoop(self.build_model(), self.source, self.address)


@dataclass(frozen=True)
class RolloutPlan(OnlinePlan[RolloutSettings]):
    def __post_init__(self) -> None:
        s = self.settings
        steps = s.rollout_steps * (s.num_envs if self.address and s.averages_gradients else s.all_envs)
        # An observation is held up to four times: in its step and as a next observation, and in a copy of both.
        needed = 4 * steps * item_bytes(self.specs.obs_columns())
        resources.require_memory(needed, f"A rollout of {steps:,} steps", "Lower rollout_steps or num_envs.")

    def build_loop(self) -> Loop:
        if not self.settings.workers:
            return RolloutLoop(self.build_model(), self.source)
        model, loops = self.build_model(), {"gradients": GradientAveragingLoop, "rollouts": RolloutWorkersLoop}
        return loops.get(model.algorithm.settings.worker_mode, PipelinedRolloutLoop)(model, self.source, self.address)


@dataclass(frozen=True)
class DatasetPlan(Plan[OfflineSettings]):
    dataset: Dataset

    @classmethod
    def create(
        cls, s: OfflineSettings, env_function: EnvFunction | None, address: str | None, rules: InputRules
    ) -> Self:
        if s.dataset is None:
            raise InputError(f"{s.algo} learns from a dataset. Pass one with --dataset (see collect).")
        specs = None
        if s.has_eval_env:
            source = dataclasses.replace(
                EnvSource.for_evaluation(s, env_function), masks=s.action_masks, restorable=True
            )
            specs = _fit_specs(s, read_specs(source))
        if rules.strict and not specs and (recorded := dataset_files.minari_spaces(s.dataset)):
            specs = specs_from_spaces(*recorded, masks=s.action_masks)
        algorithm = registry.find(s.algo)
        assert issubclass(algorithm, OfflineAlgorithm)
        wanted = dataset_files.Wanted(algorithm.needs_transitions, s.action_masks, s.info_keys)
        dataset = Dataset(s.dataset, specs, functools.partial(_fit_specs, s), rules=rules, wanted=wanted)
        return cls(s, dataset.specs, _plan_evaluation(s, env_function, rules, set()), DeterminismCheck(), dataset)

    def build_loop(self) -> Loop:
        return OfflineLoop(self.build_model(), self.dataset)


@dataclass(frozen=True)
class FramesPlan(Plan[FrameSettings]):
    frames: Frames

    @classmethod
    def create(cls, s: FrameSettings, env_function: EnvFunction | None, address: str | None, rules: InputRules) -> Self:
        determinism = DeterminismCheck()
        if s.dataset:
            frames = Frames.from_dataset(s.dataset, rules)
        else:
            source = _training_source(s, env_function, rules)
            s, specs = dataclasses.replace(s, env_backend=source.backend), read_specs(source)
            frames = Frames.from_play(source, specs, s.frames, seeding.stream(s.seed, "frames"))
            if source.has_user_code:  # A resumed run gathers the frames again, so they must come out the same.
                determinism = check_determinism(dataclasses.replace(source, restorable=True), specs, STEPS)
                again = Frames.from_play(source, specs, s.frames, seeding.stream(s.seed, "frames"))
                if not determinism.inexact_reason and not np.array_equal(again.images, frames.images):
                    determinism.inexact_reason = UNREPEATABLE
        return cls(s, ObsSpecs((ObsPart((), "image", frames.images.shape[1:]),)), None, determinism, frames)

    def build_loop(self) -> Loop:
        return FrameLoop(self.build_model(), self.frames)

    def write_outputs(self, run: Run) -> None:
        """Let the model draw its outputs for a few frames."""
        images = self.frames.images[np.random.default_rng(0).integers(len(self.frames.images), size=DRAWN_FRAMES)]
        with contextlib.closing(restore(run.path)) as restored:
            restored.model.algorithm.draw(images, restored.act({"obs": images})["action"], run.path)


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
    rules: InputRules = CURRENT_RULES,
) -> Plan[Settings]:
    """Return the plan for these settings, or raise if they do not fit the environment or the data."""
    if address and not derived.uses_ray(settings):
        raise InputError("--address has no effect without Ray workers. Add --workers N, or leave it out.")
    if env_function is not None and not callable(env_function):
        raise InputError("A run's environment cannot change. Use env= only to pass its Python function again.")
    plan = _PLANS[registry.find(settings.algo).learns_from].create(settings, env_function, address, rules)
    registry.instance(plan.settings, plan.specs)  # The constructor builds no graph, but may refuse the settings.
    return plan


def _training_source(s: Settings, env_function: EnvFunction | None, rules: InputRules) -> EnvSource:
    return dataclasses.replace(resolve_backend(EnvSource.for_training(s, env_function)), strict=rules.strict)


def _plan_evaluation(
    s: AgentSettings, env_function: EnvFunction | None, rules: InputRules, warned: set[str]
) -> EvaluationPlan | None:
    if not s.evaluates:
        return None
    source = resolve_backend(EnvSource.for_evaluation(s, env_function))
    return EvaluationPlan(dataclasses.replace(source, warned=warned, strict=rules.strict), s.eval_freq, s.eval_episodes)


def refuse_too_many_categories(specs: Specs, subject: str) -> None:
    action = specs.action
    categories = max(0 if action.kind == "Box" else sum(action.choices), *(sum(part.sizes) for part in specs.obs))
    if categories > MAX_CATEGORIES:
        raise InputError(
            f"{subject} has {categories:,} categories of actions or observations, and the limit is {MAX_CATEGORIES:,}. "
            "Number them from 0 without gaps, or use floats if they are quantities."
        )


def _fit_specs(settings: AgentSettings, specs: Specs) -> Specs:
    """Return the specs as the algorithm will use them, or raise if it cannot work with these spaces."""
    algorithm, action = registry.find_agent(settings.algo), specs.action
    subject = settings.env if settings.has_eval_env else derived.data_source(settings)
    refuse_too_many_categories(specs, subject)
    if algorithm.fits(action):
        turned_on = settings.normalize_obs and changed(settings, ["normalize_obs"])  # A default is never refused.
        if turned_on and not any(part.kind == "real" for part in specs.obs):
            raise InputError("normalize_obs has no effect when all observations are images or categories. Turn it off.")
        boxes = [part.key for part in specs.obs if part.kind == "real" and part.path]
        if unknown := [key for key in settings.normalize_obs_keys if key not in boxes]:
            cure = f"Choose from {', '.join(boxes)}" if boxes else "Leave it out"
            raise InputError(f"normalize_obs_keys has {unknown[0]!r}, which is no Box of a Dict observation. {cure}.")
        return dataclasses.replace(specs, action=action.for_agent(unit=algorithm.unit_actions))
    others = registry.compatible_algorithms(action)
    if algorithm.learns_from == "dataset":
        others = [name for name in others if registry.BUILT_IN[name].learns_from == "dataset"]
    instead = f"These fit: {', '.join(others)}."
    if action.kind in algorithm.action_kinds:
        raise InputError(
            f"{settings.algo} needs finite action bounds, but {subject} has low={list(action.low)} and "
            f"high={list(action.high)}. Bound its action space, and note that ClipAction removes the bounds. {instead}"
        )
    kinds = " or ".join(algorithm.action_kinds)
    raise InputError(f"{settings.algo} acts in {kinds} spaces, but {subject} has {action.kind} actions. {instead}")
