"""Check that a change leaves every algorithm's weights as they were, bit for bit, alone and on workers.

    python benchmarks/hashes.py --record    # before the change: write hashes.json
    python benchmarks/hashes.py             # after it: compare

Rounding differs between kinds of CPU and between package versions, so hashes.json names those that it holds for.
"""

import argparse
import contextlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import graphrl

ROOT = Path(__file__).resolve().parents[1]
RECORD, STORED = ROOT / "benchmarks" / "hashes.json", ROOT / "tests" / "stored" / "format-1"

COMMON: dict[str, Any] = {"total_timesteps": 240, "batch_size": 16, "log_freq": 60, "tensorboard": False}
AGENT = COMMON | {"hidden_sizes": [16, 16], "eval_freq": 0, "eval_episodes": 1, "max_episode_steps": 23}
AGENT |= {"normalize_obs": True, "learning_rate": [[0, 1e-3], ["100%", 1e-4]], "learner_path": "plain"}
ONLINE = AGENT | {"num_envs": 2, "normalize_reward": True}
REPLAY = ONLINE | {"learning_starts": 40, "buffer_size": 150, "prioritized": True, "n_step": 3}
REPLAY |= {"train_freq": 20, "gradient_steps": 5}
ROLLOUT = ONLINE | {"algo": "ppo", "rollout_steps": 20, "n_epochs": 3}
WORKERS = {"workers": 2, "worker_backend": "in_process"}
FRAMES = COMMON | {"env": "graphrl/Catch-v0", "total_timesteps": 8, "frames": 60, "channels": 4}

REPLAY_CASES: dict[str, dict[str, Any]] = {
    "sac": {"algo": "sac", "noisy_layers": 1, "critic_action_layers": 2, "temperature_mode": "state_action"},
    "td3": {"algo": "td3", "norm": "batch", "action_repeat": 2, "weight_decay": 0.01},
    "ddpg": {"algo": "ddpg", "noise": "ou", "max_grad_norm": 0.5},
    "d4pg": {"algo": "d4pg", "exploration_ladder": True},
    "dqn": {"algo": "dqn", "noisy_layers": 1, "dueling": True, "target_period": 7},
    "drqn": {"algo": "drqn", "lstm_size": 8, "burn_in": 2, "sequence_length": 4, "sequence_period": 3},
    "iqn": {"algo": "iqn", "dueling": True, "target_period": 7},
    "own": {"algo": f"{ROOT}/examples/own_algorithm.py:EnsembleDDPG"},
}
ROLLOUT_CASES: dict[str, dict[str, Any]] = {
    "ppo": {"env": "Pendulum-v1", "target_kl": 1e-4, "value_updates": 2, "value_clip": 0.2},
    "ppo-sde": {"env": "Pendulum-v1", "use_sde": True, "sde_sample_freq": 4},
    "ppo-masked": {"env": "Taxi-v4"},
    "ppo-lstm": {"lstm_size": 8, "sequence_length": 4},
    "ppo-shared": {"shared_network": True, "normalize_advantage": False, "ent_coef": 0.01},
    "ppo-separate": {"shared_network": True, "separate_optimizers": True},
}
CASES: dict[str, dict[str, Any]] = {name: REPLAY | own for name, own in REPLAY_CASES.items()}
CASES |= {f"{name}-workers": REPLAY | own | WORKERS | {"block_steps": 7} for name, own in REPLAY_CASES.items()}
CASES |= {name: ROLLOUT | own for name, own in ROLLOUT_CASES.items()}
CASES |= {f"{name}-workers": ROLLOUT | own | WORKERS for name, own in ROLLOUT_CASES.items()}
CASES |= {f"{name}-xla": CASES[name] | {"learner_path": "xla"} for name in ("sac", "td3", "dqn", "ppo")}
CASES |= {f"{name}-ray": CASES[f"{name}-workers"] | {"worker_backend": "ray"} for name in ("sac", "ppo")}
CASES |= {
    "ppo-rollouts": CASES["ppo-workers"] | {"worker_mode": "rollouts"},
    "cql": AGENT | {"algo": "cql", "env": "CartPole-v1", "dataset": STORED / "steps.npz", "target_period": 7},
    "bc": AGENT | {"algo": "bc", "env": "CartPole-v1", "dataset": STORED / "steps.npz"},
    "dqn-pixels": CASES["dqn"] | {"env": "graphrl/Catch-v0", "normalize_obs": False},
    "drqn-keypoints": CASES["drqn"]
    | {"env": "graphrl/Catch-v0", "normalize_obs": False, "keypoints": STORED / "keypoints"},
    "transporter": FRAMES | {"algo": "transporter"},
    "permakey": FRAMES | {"algo": "permakey"},
}


def train(name: str) -> tuple[str | None, dict[str, Any]]:
    """Return the hash of the final weights, and the CPU and versions that it depends on."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        run = graphrl.train(quiet=True, device="cpu", **CASES[name])
        manifest = json.loads((run.path / "manifest.json").read_text())
    versions = {package: manifest["versions"][package] for package in ("tensorflow", "numpy", "gymnasium")}
    return run.weights_sha256, {"cpu": manifest["cpu"], **versions}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--record", action="store_true")
    record = None if parser.parse_args().record else json.loads(RECORD.read_text())
    hashes = {}
    for name in CASES:
        hashes[name], conditions = train(name)
        if record and record["conditions"] != conditions:
            sys.exit(f"The hashes hold for {record['conditions']}. Record them here, before your change.")
        if record:
            print(f"{name:22} {'same' if record['hashes'].get(name) == hashes[name] else 'CHANGED'}")
        else:
            print(f"{name:22} {hashes[name]}")
    if not record:
        RECORD.write_text(json.dumps({"conditions": conditions, "hashes": hashes}, indent=2) + "\n")
    sys.exit(bool(record and record["hashes"] != hashes))
