"""Drawing a run's keypoints on some of its frames."""

import contextlib

import numpy as np

from graphrl.inference.restored import restore
from graphrl.results import Callback, Run
from graphrl.specs import image_layout
from graphrl.store import files

PICTURE = "keypoints.png"
ROWS, COLUMNS = 2, 6


class Picture(Callback):
    def __init__(self, images: np.ndarray) -> None:
        self._images = images[np.random.default_rng(0).integers(len(images), size=ROWS * COLUMNS)]

    def on_end(self, run: Run) -> None:
        if run.status not in ("finished", "paused"):
            return
        from matplotlib.figure import Figure

        with contextlib.closing(restore(run.path)) as restored:
            found = restored.act({"obs": self._images})["action"]
        shown = [_viewable(image) for image in self._images]
        figure = Figure(
            figsize=(1.6 * COLUMNS, 1.6 * ROWS * shown[0].shape[0] / shown[0].shape[1]), layout="constrained"
        )
        for axes, image, points in zip(figure.subplots(ROWS, COLUMNS).flat, shown, found, strict=True):
            axes.imshow(image, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
            colours = [f"C{i % 10}" for i in range(len(points))]
            axes.scatter(points[:, 1], points[:, 0], s=70, facecolors="none", edgecolors=colours, linewidths=1.5)
            axes.set_axis_off()
        with files.replacing(run.path / PICTURE) as file:
            figure.savefig(file, format="png", dpi=100)


def _viewable(image: np.ndarray) -> np.ndarray:
    """[H, W] or [H, W, 3]. Of a stack, the newest frame."""
    layout = str(image_layout(image.shape))
    image = image[-1] if "S" in layout else image
    image = np.moveaxis(image, 0, -1) if layout.endswith("CHW") else image
    return image if image.ndim == 2 or image.shape[2] == 3 else image[..., -1]
