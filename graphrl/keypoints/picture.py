"""Draws a model's keypoints on sample frames."""

from pathlib import Path

import numpy as np

from graphrl.core.specs import image_layout
from graphrl.store import files

PICTURE = "keypoints.png"
ROWS = 2


def draw(images: np.ndarray, keypoints: np.ndarray, path: Path) -> None:
    from matplotlib.figure import Figure

    columns = len(images) // ROWS
    frames = [_displayable(image) for image in images]
    figure = Figure(figsize=(1.6 * columns, 1.6 * ROWS * frames[0].shape[0] / frames[0].shape[1]), layout="constrained")
    for axes, image, points in zip(figure.subplots(ROWS, columns).flat, frames, keypoints, strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        colours = [f"C{i % 10}" for i in range(len(points))]
        axes.scatter(points[:, 1], points[:, 0], s=70, facecolors="none", edgecolors=colours, linewidths=1.5)
        axes.set_axis_off()
    with files.atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=100)


def _displayable(image: np.ndarray) -> np.ndarray:
    """Convert an image to [H, W] or [H, W, 3]. A frame stack gives its newest frame."""
    layout = str(image_layout(image.shape))
    image = image[-1] if "S" in layout else image
    image = np.moveaxis(image, 0, -1) if layout.endswith("CHW") else image
    return image if image.ndim == 2 or image.shape[2] == 3 else image[..., -1]
