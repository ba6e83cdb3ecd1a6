"""Small datasets, as files and in Minari's format."""

import os
import warnings
from pathlib import Path
from unittest import mock

import h5py
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

# Three episodes: one terminates, one times out, and the last is cut off by the end of the file.
ARRAYS = {
    "observations": np.arange(7.0)[:, None],
    "actions": np.array([0, 1, 1, 0, 1, 0, 0]),
    "rewards": np.arange(7.0),
    "terminals": np.array([0, 1, 0, 0, 0, 0, 0], bool),
    "timeouts": np.array([0, 0, 0, 0, 1, 0, 0], bool),
}


def saved(name="data.npz", **changes):
    arrays = {key: value for key, value in (ARRAYS | changes).items() if value is not None}
    if name.endswith(".npz"):
        np.savez(name, **arrays)
    else:
        with h5py.File(name, "w") as file:
            file.update(arrays | {"infos/qpos": np.zeros(3)})
    return name


def minari_dataset(observation_space, action_space, **episode):
    """Let Minari write an episode of two steps, which a time limit ends. Return the dataset's folder."""
    buffer = EpisodeBuffer(rewards=[1.0, 2.0], terminations=[False, False], truncations=[False, True], **episode)
    spaces = {"observation_space": observation_space, "action_space": action_space}
    with warnings.catch_warnings(action="ignore"), mock.patch.dict(os.environ, MINARI_DATASETS_PATH=str(Path.cwd())):
        minari.create_dataset_from_buffers("mine-v0", [buffer], **spaces)
    return "mine-v0"
