"""Recording a video of an evaluation's first episode, without a display."""

from __future__ import annotations

import ctypes.util
import math
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.core.errors import InputError, import_extra
from graphrl.envs.vector import VectorEnv

MIN_SIDE = 240  # Smaller frames are enlarged by a whole factor.


class VideoWriter:
    """Streams frames to ffmpeg."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".mp4", ".gif") or not path.parent.is_dir():
            raise InputError(f"Cannot write the video {path}. Pass an .mp4 or .gif file in a folder that exists.")
        try:
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise InputError(f"Cannot write the video {path}: {error.strerror}. Choose another folder.") from None
        self._path, self._ffmpeg = path, import_extra("imageio_ffmpeg", "video", "A video")
        self._writer: Any = None
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        if sys.platform == "linux" and not os.environ.get("DISPLAY") and not os.environ.get("WAYLAND_DISPLAY"):
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
            os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
            if ctypes.util.find_library("EGL"):  # MuJoCo reads this when it is imported.
                os.environ.setdefault("MUJOCO_GL", "egl")

    def add_frame(self, envs: VectorEnv, episode: int) -> None:
        if episode > 0:
            return
        frame = _render(envs)
        factor = math.ceil(MIN_SIDE / max(frame.shape[:2]))
        frame = frame.repeat(factor, axis=0).repeat(factor, axis=1)
        frame = np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)])  # H.264 needs even sides.
        if self._writer is None:
            self._open(frame, getattr(envs.env, "metadata", {}).get("render_fps") or 30)
        try:
            self._writer.send(np.ascontiguousarray(frame))
        except OSError:  # ffmpeg has exited, and has printed why.
            raise InputError(f"Cannot write the video {self._path}. Free some space, or choose another path.") from None

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _open(self, frame: np.ndarray, fps: float) -> None:
        options: dict[str, Any] = {}
        if self._path.suffix.lower() == ".gif":
            palette = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"
            options = {"codec": "gif", "pix_fmt_out": "pal8", "quality": None, "output_params": ["-vf", palette]}
        self._writer = self._ffmpeg.write_frames(
            str(self._path), frame.shape[1::-1], fps=fps, macro_block_size=1, ffmpeg_log_level="error", **options
        )
        self._writer.send(None)


def _render(envs: VectorEnv) -> np.ndarray:
    try:
        frame = envs.render()
    except Exception as error:
        is_mujoco = "mujoco" in type(getattr(envs.env, "unwrapped", envs.env)).__module__
        cure = "Headless MuJoCo needs EGL, such as Debian's libegl1." if is_mujoco else "Fix its render method."
        raise InputError(f"The environment cannot render: {error!r}. {cure}") from None
    if not isinstance(frame, np.ndarray) or frame.ndim != 3:
        raise InputError("The environment's render gave no image. It must support render_mode='rgb_array'.")
    return frame[..., :3].astype(np.uint8)
