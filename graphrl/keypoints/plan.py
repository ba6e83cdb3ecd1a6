"""A keypoint run: its frames, and the loop that feeds them to the learner."""

from __future__ import annotations

from dataclasses import dataclass

from graphrl import seeding
from graphrl.envs.source import EnvFunction, EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.experiment.plan import Plan
from graphrl.experiment.results import Callback
from graphrl.keypoints.frames import Frames
from graphrl.keypoints.picture import Picture
from graphrl.keypoints.settings import KeypointSettings
from graphrl.runtime import tuning
from graphrl.runtime.collector import Episode
from graphrl.runtime.loop import Loop
from graphrl.runtime.model import Model
from graphrl.specs import ActionSpec, ObsPart, Specs, image_layout
from graphrl.state import State


@dataclass(frozen=True)
class KeypointPlan(Plan):
    frames: Frames

    @classmethod
    def of(cls, settings: KeypointSettings, env_function: EnvFunction | None) -> KeypointPlan:
        s = settings
        source = EnvSource.for_training(s, env_function).pinned()
        if s.dataset:
            frames = Frames.from_dataset(s.dataset)
        else:
            frames = Frames.from_play(source, read_specs(source), s.frames, seeding.stream(s.seed, "frames"))
        shape = frames.images.shape[1:]
        # Stretched over these bounds, -1 and 1 are the frame's edges, and whole numbers the centres of its pixels.
        edges = tuple(shape[str(image_layout(shape)).index(axis)] - 0.5 for axis in "HW")
        points = ActionSpec(
            "Box", (s.num_keypoints, 2), "float32", (-0.5, -0.5) * s.num_keypoints, edges * s.num_keypoints, unit=True
        )
        specs = Specs((ObsPart((), "image", shape),), points)
        return cls(tuning.settle(s, specs), specs, source, source, None, None, frames)

    def callbacks(self) -> list[Callback]:
        return [Picture(self.frames.images)]

    def build_loop(self) -> Loop:
        return FrameLoop(self.build_model(), self.frames)


class FrameLoop(Loop):
    """A step is an update. A resumed run gathers the same frames again, so checkpoints hold only their hash."""

    state_fields = (*Loop.state_fields, "_rng", "_frames_sha256")

    def __init__(self, model: Model, frames: Frames) -> None:
        s = model.settings
        super().__init__(model, model.specs.obs_columns() | model.specs.obs_columns("next_"), s.batch_size)
        self.learner.build_update()
        model.start()
        self._frames, self._frames_sha256, self._rng = frames, frames.sha256(), seeding.stream(s.seed, "pairs")

    def advance(self) -> list[Episode]:
        rows, others = self._frames.pairs(self.settings.batch_size, getattr(self.settings, "max_gap", 0), self._rng)
        self.steps += 1
        self.learner.update(
            {"obs": self._frames.images[rows][None], "next_obs": self._frames.images[others][None]}, self.steps
        )
        return []

    def set_state(self, state: State) -> None:
        if state["_frames_sha256"] != self._frames_sha256:
            self.inexact.append("The frames are not those that it trained on before.")
        super().set_state(state | {"_frames_sha256": self._frames_sha256})
