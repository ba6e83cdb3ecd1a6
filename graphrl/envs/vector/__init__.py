"""Vector environments: one interface, `VectorEnv`, over Python environments and native batches."""

from graphrl.envs.vector.backends import make_vector_env
from graphrl.envs.vector.base import EnvStep, EpisodeResult, VectorEnv

__all__ = ["EnvStep", "EpisodeResult", "VectorEnv", "make_vector_env"]
