"""The keypoint methods, by their names in configs."""

from typing import Any

from graphrl.keypoints.model import KeypointModel
from graphrl.keypoints.permakey import PermaKey
from graphrl.keypoints.transporter import Transporter

METHODS: dict[str, type[KeypointModel[Any]]] = {"transporter": Transporter, "permakey": PermaKey}
