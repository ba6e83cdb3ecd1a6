"""Measure how well each keypoint method finds the objects of Catch or Pong, and how well drqn learns from it.

    python benchmarks/keypoints.py catch|pong [--seeds N...] [--encoders cnn gnn]

Each result is printed as one line of JSON. Among the test frames that show an object, `tracked` is the fraction in
which one fixed keypoint is near it, and `found` is the fraction in which any keypoint is.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

import graphrl
from graphrl.config.layers import Layer
from graphrl.envs.construction import make
from graphrl.envs.source import EnvSource
from graphrl.keypoints.methods import METHODS

FRAMES = 3000
FIELD = 34, 194  # The rows of Pong's screen between its two walls.
SCALE = np.array([84 / 210, 84 / 160])


class Game(NamedTuple):
    source: EnvSource
    objects: tuple[str, ...]
    radius: float  # A keypoint within this many pixels of an object is near it.


GAMES = {
    "catch": Game(EnvSource("graphrl/Catch-v0"), ("ball", "paddle"), 4),
    "pong": Game(EnvSource("ALE/Pong-v5", atari=True), ("ball", "left paddle", "right paddle"), 6),
}


def pong_places(ram: np.ndarray) -> np.ndarray:
    """Return the (row, column) of each object's visible part in an 84x84 frame, [3, 2], or NaN if it is hidden.

    The offsets are calibrated against the objects' colours on the emulator's screen, which a test repeats.
    """
    ball_x, left_y, right_y, ball_y = ram[[49, 50, 51, 54]].astype(int)
    boxes = [(ball_y - 14, 4, ball_x - 48), (left_y - 15, 16, 18), (right_y - 13.5, 16, 142)]  # Top, height, column.
    places = np.full((3, 2), np.nan)
    for place, (top, height, column) in zip(places, boxes, strict=True):
        top, bottom = max(top, FIELD[0]), min(top + height, FIELD[1])
        if bottom > top:
            place[:] = np.array([(top + bottom) / 2, column]) * SCALE - 0.5
    return places


def labelled_frames(game: Game, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return frames of random play, and the true positions of their objects, [N, objects, 2]."""
    env: gym.Env[Any, Any] = make(game.source).env
    rng, frames, places = np.random.default_rng(10**6), [], []
    frame, info = env.reset(seed=10**6)
    for _ in range(count):
        frames.append(frame)
        ale = getattr(env.unwrapped, "ale", None)
        places.append(pong_places(ale.getRAM()) if ale else np.array([info[name] for name in game.objects]))
        frame, _, over, _, info = env.step(int(rng.integers(env.action_space.n)))  # type: ignore[attr-defined]
        if over:
            frame, info = env.reset()
    return np.array(frames), np.array(places)


def hit_rates(points: np.ndarray, places: np.ndarray, game: Game) -> dict[str, dict[str, float]]:
    """Return how often the keypoints, [N, K, 2], track and find each object."""
    result: dict[str, dict[str, float]] = {"tracked": {}, "found": {}}
    for name, place in zip(game.objects, places.swapaxes(0, 1), strict=True):
        near = (np.linalg.norm(points - place[:, None], axis=2) <= game.radius)[~np.isnan(place[:, 0])]
        result["tracked"][name], result["found"][name] = near.mean(0).max().round(3), near.any(1).mean().round(3)
    return result


def predict_keypoints(run: Any, frames: np.ndarray) -> np.ndarray:
    policy = graphrl.load(run)
    return np.concatenate([policy.predict(frames[i : i + 100])[0] for i in range(0, len(frames), 100)])


def measure(game: Game, method: str, seed: int, args: argparse.Namespace, truth: tuple[np.ndarray, np.ndarray]) -> None:
    name, env, start = {"method": method, "seed": seed}, game.source.name, time.monotonic()
    settings: dict[str, Any] = {"seed": seed, "quiet": True, **Layer.from_assignments(args.set).values}
    settings["config"] = "atari" if game.source.atari else None
    model = graphrl.train(method, env, out=args.out / f"{method}-{seed}", **settings)
    result = name | {"minutes": round((time.monotonic() - start) / 60, 1)}
    print(json.dumps(result | hit_rates(predict_keypoints(model, truth[0]), truth[1], game)), flush=True)
    if seed == args.seeds[0]:
        settings |= {"learning_rate": 0, "total_timesteps": 1, "frames": 1000}
        untrained = graphrl.train(method, env, out=args.out / f"{method}-untrained", **settings)
        print(
            json.dumps(
                name | {"control": "untrained"} | hit_rates(predict_keypoints(untrained, truth[0]), truth[1], game)
            )
        )
    for encoder in args.encoders:
        folder, start = args.out / f"{method}-{seed}-{encoder}", time.monotonic()
        agent = graphrl.train("drqn", env, out=folder, seed=seed, quiet=True, keypoints=model, keypoint_encoder=encoder)
        minutes = round((time.monotonic() - start) / 60, 1)
        scores = {"best": graphrl.evaluate(agent, best=True).mean, "final": graphrl.evaluate(agent).mean}
        print(json.dumps(name | {"encoder": encoder, "minutes": minutes} | scores), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("game", choices=GAMES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--encoders", nargs="*", choices=("cnn", "gnn"), default=[])
    parser.add_argument("--set", action="append", default=[], help="a setting of the keypoint models")
    parser.add_argument("--out", type=Path, help="keep the runs here")
    args = parser.parse_args()
    frames, places = truth = labelled_frames(game := GAMES[args.game], FRAMES)
    # With a keypoint on every pixel, `tracked` is the score of the best constant point.
    grid = np.indices(frames.shape[1:3]).reshape(1, 2, -1).swapaxes(1, 2)
    print(json.dumps({"control": "constant", "tracked": hit_rates(grid, places, game)["tracked"]}), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        args.out = args.out or Path(scratch)
        for seed in args.seeds:
            for method in args.methods:
                measure(game, method, seed, args, truth)


if __name__ == "__main__":
    main()
