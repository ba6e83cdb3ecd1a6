"""TD3 beside Stable-Baselines3's, update for update: the same weights, batches and target noise on both sides.

    python benchmarks/lockstep.py            # compare graphrl with the recorded updates
    python benchmarks/lockstep.py --record   # first record them again, with Stable-Baselines3

The figure is the distance between the two sides' weights after 50 updates, over the distance that the peer's moved.
"""

import argparse
import contextlib
import importlib
import subprocess
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np

HERE = Path(__file__).resolve().parent
RECORD = HERE / "lockstep" / "sb3-td3.npz"
ENV, UPDATES, BATCH_SIZE, HIDDEN_SIZES, RATE = "Pendulum-v1", 50, 32, [32, 32], 1e-3
COLUMNS = ("obs", "action", "reward", "discount", "next_obs")


def record() -> None:
    """Runs under the peer's interpreter. Its own `train` makes the updates."""
    torch, sb3 = importlib.import_module("torch"), importlib.import_module("stable_baselines3")
    options = {"learning_rate": RATE, "policy_kwargs": {"net_arch": HIDDEN_SIZES}, "learning_starts": 10**6}
    model = sb3.TD3("MlpPolicy", gym.make(ENV), seed=0, device="cpu", **options).learn(1000)
    batches = [model.replay_buffer.sample(BATCH_SIZE) for _ in range(UPDATES)]
    noise = np.random.default_rng(0).standard_normal((UPDATES, BATCH_SIZE, 1), np.float32)

    def weights(when: str) -> dict[str, np.ndarray]:
        """Under graphrl's names."""
        found = {}
        for net, actor, critic in (
            ("main", model.actor, model.critic),
            ("target", model.actor_target, model.critic_target),
        ):
            for scope, layers in {"actor": actor.mu, "critic/q1": critic.qf0, "critic/q2": critic.qf1}.items():
                for name, layer in zip(("hidden_0", "hidden_1", "output"), list(layers)[::2], strict=True):
                    found[f"{when}/{net}/{scope}/{name}/kernel"] = layer.weight.detach().numpy().T.copy()
                    found[f"{when}/{net}/{scope}/{name}/bias"] = layer.bias.detach().numpy().copy()
        return found

    arrays: dict[str, Any] = weights("before") | {"noise": noise, "version": np.array(sb3.__version__)}
    draws = iter(noise)
    with (
        mock.patch.object(model.replay_buffer, "sample", side_effect=batches),
        mock.patch.object(torch.Tensor, "normal_", lambda _, mean, std: std * torch.from_numpy(next(draws))),
    ):
        model.train(UPDATES, BATCH_SIZE)
    rows = [
        (b.observations, b.actions, b.rewards[:, 0], model.gamma * (1 - b.dones[:, 0]), b.next_observations)
        for b in batches
    ]
    arrays |= {name: np.array([row[i].numpy() for row in rows]) for i, name in enumerate(COLUMNS)}
    RECORD.parent.mkdir(exist_ok=True)
    arrays |= weights("after")
    np.savez_compressed(RECORD, **arrays)


def difference(update_order: str) -> float:
    from graphrl.backend import tf
    from graphrl.config.layers import Layer
    from graphrl.graph import context
    from graphrl.training.plan import make_plan
    from graphrl.training.resolve import resolve

    recorded = dict(np.load(RECORD))
    before, after = (
        {k.partition("/")[2]: v for k, v in recorded.items() if k.startswith(when)} for when in ("before", "after")
    )

    def recorded_noise(shape: Any) -> tf.Tensor:
        """A pass's key is a seed and the count of updates."""
        return tf.gather(recorded["noise"], tf.unstack(context.current().key)[1])

    settings = {
        "algo": "td3",
        "env": ENV,
        "batch_size": BATCH_SIZE,
        "hidden_sizes": HIDDEN_SIZES,
        "learning_rate": RATE,
    }
    settings |= {"update_order": update_order, "gamma": 0.99, "tau": 0.005, "learner_path": "plain", "device": "cpu"}
    with mock.patch.object(context, "normal", recorded_noise):
        loop = make_plan(resolve([Layer("lockstep", settings)])).build_loop()
    with contextlib.closing(loop):
        loop.model.write(before)
        loop.learner.update({name: recorded[name] for name in COLUMNS}, 0)
        ours = loop.model.read("main", "target")

    def distance(weights: dict[str, np.ndarray]) -> float:
        return float(np.linalg.norm(np.concatenate([(weights[name] - after[name]).ravel() for name in ours])))

    return distance(ours) / distance(before)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--peers", type=Path, default=HERE / ".peers", help="the folder of the peers' environments")
    args = parser.parse_args()
    if args.record:
        from peers import python_for

        subprocess.run(
            [python_for("sb3", args.peers), "-c", "import lockstep; lockstep.record()"], cwd=HERE, check=True
        )
    sys.path.insert(0, str(HERE.parent))
    for order in ("critic_first", "together"):
        print(f"update_order={order}: {difference(order):.2g}")
