"""What shared code needs to know of any algorithm's settings.

These are functions, because a property of a settings class would take a name that a user's own setting may need.
"""

from graphrl.config.settings import AgentSettings, OnlineSettings, Settings
from graphrl.config.training import FrameSettings, OfflineSettings, ReplaySettings


def data_source(s: Settings) -> str:
    """Return the environment or dataset that the run learns from."""
    return (s.dataset or s.env) if isinstance(s, OfflineSettings | FrameSettings) else s.env


def worker_count(s: Settings) -> int:
    return s.workers if isinstance(s, OnlineSettings) else 0


def uses_ray(s: Settings) -> bool:
    return isinstance(s, OnlineSettings) and s.workers > 0 and s.worker_backend == "ray"


def random_steps(s: Settings) -> int:
    """Return the steps of random actions. Trained weights fill the replay buffer better than random actions do."""
    if not isinstance(s, ReplaySettings):
        return 0
    usual = 0 if s.init_from else s.learning_starts
    return usual if s.random_steps is None else s.random_steps


def critic_only(s: AgentSettings) -> tuple[str, ...]:
    """Return the keys of the observation that the actor does not see."""
    return getattr(s, "critic_only_keys", ())


def image_encoder(s: AgentSettings) -> tuple[str, str] | None:
    """Return the setting that names a pretrained encoder for images, and that encoder's class as `module:Name`."""
    return ("keypoints", "graphrl.keypoints.encoder:KeypointEncoder") if s.keypoints else None


def stores_frozen_outputs(s: ReplaySettings) -> bool:
    """Return whether the replay buffer holds the outputs of the `image_encoder`'s frozen stage instead of images."""
    return s.store_keypoints
