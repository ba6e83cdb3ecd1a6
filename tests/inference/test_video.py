import sys

import imageio_ffmpeg
import numpy as np
import pytest

import graphrl
from graphrl import InputError

import support


@pytest.mark.parametrize("name", ["film.mp4", "film.gif"])
def test_a_video_shows_the_first_episode(name):
    graphrl.evaluate(support.train("sac", total_timesteps=5, max_episode_steps=4), episodes=2, video=name)
    about, *frames = imageio_ffmpeg.read_frames(name, output_params=["-fps_mode", "passthrough"])
    assert about["size"] == (500, 500) and len(frames) == 4
    assert frames[0] != frames[-1] and np.frombuffer(frames[0], np.uint8).std() > 10


def test_what_a_video_needs_is_checked_first(monkeypatch):
    with pytest.raises(InputError, match=r"\.mp4 or \.gif"):
        graphrl.evaluate("run", video="film.txt")
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(InputError, match=r'pip install "\.\[video\]"'):
        graphrl.evaluate("run", video="film.gif")
