"""How well each keypoint method finds Catch's ball, and how drqn does with it.

    python benchmarks/keypoints.py [--seeds N...] [--encoders cnn gnn]

Each result is printed as one line of JSON.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import graphrl
from graphrl.envs.catch import SIDE, Catch
from graphrl.keypoints.methods import METHODS

ENV, FRAMES = "graphrl/Catch-v0", 2000


def share_found(folder: Path, thing: str) -> float:
    """The share of new frames in which a keypoint is within a tenth of the width of the ball or the paddle."""
    env, rng, frames, places = Catch(), np.random.default_rng(10**6), [], []
    frame, info = env.reset(seed=10**6)
    for _ in range(FRAMES):
        frames.append(frame)
        places.append(info[thing])
        frame, _, over, _, info = env.step(int(rng.integers(3)))
        if over:
            frame, info = env.reset()
    points, _ = graphrl.load(folder).predict(np.array(frames))
    distances = np.linalg.norm(points - np.array(places)[:, None], axis=2).min(axis=1)
    return float(np.mean(distances <= SIDE / 10))


def measure(method: str, seed: int, encoders: list[str], out: Path) -> None:
    name, model, start = {"method": method, "seed": seed}, out / f"{method}-{seed}", time.monotonic()
    graphrl.train(method, ENV, out=model, seed=seed, quiet=True)
    minutes = round((time.monotonic() - start) / 60, 1)
    untrained = out / f"{method}-{seed}-untrained"
    graphrl.train(method, ENV, out=untrained, seed=seed, quiet=True, learning_rate=0, total_timesteps=1)
    found = {thing: share_found(model, thing) for thing in ("ball", "paddle")}
    print(json.dumps(name | found | {"ball_untrained": share_found(untrained, "ball"), "minutes": minutes}), flush=True)
    for encoder in encoders:
        agent, start = out / f"{method}-{seed}-{encoder}", time.monotonic()
        graphrl.train("drqn", ENV, out=agent, seed=seed, quiet=True, keypoints=model, keypoint_encoder=encoder)
        minutes = round((time.monotonic() - start) / 60, 1)
        scores = {"best": graphrl.evaluate(agent, best=True).mean, "final": graphrl.evaluate(agent).mean}
        print(json.dumps(name | {"encoder": encoder, "minutes": minutes} | scores), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--encoders", nargs="*", choices=("cnn", "gnn"), default=["cnn", "gnn"])
    parser.add_argument("--out", type=Path, help="keep the runs here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in args.seeds:
            for method in args.methods:
                measure(method, seed, args.encoders, args.out or Path(scratch))
