"""Drawing a run's keypoints on some of its frames."""

from pathlib import Path

import numpy as np

from graphrl.core.specs import image_layout
from graphrl.store import files

PICTURE = "keypoints.png"
ROWS = 2


def draw(images: np.ndarray, found: np.ndarray, path: Path) -> None:
    from matplotlib.figure import Figure

    columns = len(images) // ROWS
    shown = [_viewable(image) for image in images]
    figure = Figure(figsize=(1.6 * columns, 1.6 * ROWS * shown[0].shape[0] / shown[0].shape[1]), layout="constrained")
    for axes, image, points in zip(figure.subplots(ROWS, columns).flat, shown, found, strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        colours = [f"C{i % 10}" for i in range(len(points))]
        axes.scatter(points[:, 1], points[:, 0], s=70, facecolors="none", edgecolors=colours, linewidths=1.5)
        axes.set_axis_off()
    with files.replacing(path) as file:
        figure.savefig(file, format="png", dpi=100)


def _viewable(image: np.ndarray) -> np.ndarray:
    """[H, W] or [H, W, 3]. Of a stack, the newest frame."""
    layout = str(image_layout(image.shape))
    image = image[-1] if "S" in layout else image
    image = np.moveaxis(image, 0, -1) if layout.endswith("CHW") else image
    return image if image.ndim == 2 or image.shape[2] == 3 else image[..., -1]
