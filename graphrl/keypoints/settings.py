"""The settings of learning keypoints."""

from dataclasses import dataclass
from typing import Literal

from graphrl.config.fields import default, setting
from graphrl.config.settings import Initializer
from graphrl.config.training import FrameSettings
from graphrl.core.schedules import Schedule


@dataclass(frozen=True, kw_only=True)
class KeypointSettings(FrameSettings):
    """Step counts are updates."""

    total_timesteps: int = default(3000)
    learning_rate: Schedule = default([[0, 2e-3], ["50%", 2e-3], ["100%", 1e-4]])
    initializer: Initializer = default("kaiming")
    log_freq: int = default(100)
    num_keypoints: int = setting(8, "How many the model places on each frame.", at_least=1)
    heatmap_std: float = setting(0.12, "Their heatmaps' deviation, in coordinates from -1 to 1.", above=0)
    soft_heatmaps: Schedule = setting(
        0, "The share of each training heatmap that is its blurred softmax, which has a gradient everywhere.",
        at_least=0, at_most=1,
    )  # fmt: skip
    subtract_background: bool = setting(False, "The networks read each frame less the frames' median.")
    networks: Literal["small", "paper"] = setting("small", "Networks for a CPU, or the published ones with batch norm.")
    channels: int = setting(16, "The width of the convolutions.", at_least=2, needs=("networks", "small"))

    @property
    def has_soft_heatmaps(self) -> bool:
        return any(share for _, share in self.soft_heatmaps.points)
