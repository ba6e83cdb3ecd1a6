"""The callback that lets a `FrameModel` draw its outputs at the end of a run."""

import contextlib

import numpy as np

from graphrl.inference.restored import restore
from graphrl.store.results import Run
from graphrl.training.callback import Callback

SAMPLES = 12


class DrawOutputs(Callback):
    def __init__(self, images: np.ndarray) -> None:
        self._images = images[np.random.default_rng(0).integers(len(images), size=SAMPLES)]

    def on_end(self, run: Run) -> None:
        if run.status in ("finished", "paused"):
            with contextlib.closing(restore(run.path)) as restored:
                restored.model.algorithm.draw(self._images, restored.act({"obs": self._images})["action"], run.path)
