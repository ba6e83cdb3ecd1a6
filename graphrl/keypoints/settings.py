"""The settings that the keypoint methods share."""

from dataclasses import dataclass
from typing import Literal

from graphrl.config.fields import default, setting
from graphrl.config.settings import Initializer
from graphrl.config.training import FrameSettings
from graphrl.core.schedules import Schedule


@dataclass(frozen=True, kw_only=True)
class KeypointSettings(FrameSettings):
    """The settings of keypoint models, whose step counts are updates."""

    total_timesteps: int = default(3000)
    learning_rate: Schedule = default([[0, 2e-3], ["50%", 2e-3], ["100%", 1e-4]])
    initializer: Initializer = default("kaiming")
    log_freq: int = default(100)
    num_keypoints: int = setting(8, "The number of keypoints per frame.", at_least=1)
    heatmap_std: float = setting(0.12, "The std of a keypoint's heatmap, in coordinates from -1 to 1.", above=0)
    soft_heatmaps: Schedule = setting(
        0, "The weight of the blurred softmax, which has a gradient everywhere, in the training heatmaps.",
        at_least=0, at_most=1,
    )  # fmt: skip
    subtract_background: bool = setting(False, "Subtract the median frame from the networks' input.")
    networks: Literal["small", "paper"] = setting("small", "Small networks for a CPU, or the papers' with batch norm.")
    channels: int = setting(16, "The number of convolution filters.", at_least=2, needs=("networks", "small"))
