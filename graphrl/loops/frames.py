"""Training a `FrameModel` on pairs of frames."""

from __future__ import annotations

from graphrl.config.training import FrameSettings
from graphrl.core import seeding
from graphrl.core.state import State
from graphrl.data.moments import Normalizer
from graphrl.graph.frame_model import FrameModel
from graphrl.loops.base import Loop
from graphrl.loops.collector import Episode
from graphrl.loops.frame_pairs import Frames
from graphrl.runtime.learner import Learner
from graphrl.runtime.model import Model


class FrameLoop(Loop):
    """Each step is one update. A resumed run collects the same frames again, so checkpoints hold only their hash."""

    state_keys = {"rng": "_rng", "data_sha256": "data_sha256"}

    def __init__(self, model: Model[FrameModel[FrameSettings]], frames: Frames) -> None:
        s, specs = model.algorithm.settings, model.algorithm.specs
        learner = Learner(model, specs.obs_columns() | specs.obs_columns("next_"), s.batch_size)
        learner.build_update()
        super().__init__(model, learner, Normalizer(specs, obs=False, reward=False))
        self._frames, self.data_sha256, self._rng = frames, frames.sha256(), seeding.stream(s.seed, "pairs")
        for name, value in model.algorithm.weights_from_data(frames.images).items():
            model.write({name: value.reshape(model.variables[name].shape)})
        self._batch_size, self._max_gap = s.batch_size, model.algorithm.max_gap

    def advance(self) -> list[Episode]:
        rows, others = self._frames.pairs(self._batch_size, self._max_gap, self._rng)
        batches = {"obs": self._frames.images[rows][None], "next_obs": self._frames.images[others][None]}
        self.steps += 1
        self.learner.update(batches, self.steps)
        return []

    def set_state(self, state: State) -> None:
        if state["data_sha256"] != self.data_sha256:
            self.inexact.append("The frames differ from those that the run trained on before.")
        super().set_state(state | {"data_sha256": self.data_sha256})
