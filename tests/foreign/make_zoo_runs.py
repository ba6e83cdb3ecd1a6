"""Trains brief agents with RL Baselines3 Zoo's train.py, and records whole episodes in the Zoo's test environment.

Run it in this folder, with rl_zoo3 and ale-py. Without an argument it writes the small runs in zoo/. With a folder, it
writes there the runs with a CNN, which benchmarks/imported_episodes.py replays.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import episodes
import numpy as np
import yaml
from rl_zoo3 import ALGOS, create_test_env, get_saved_hyperparams
from rl_zoo3.train import train

VEC, ATARI = "stable_baselines3.common.vec_env.", "stable_baselines3.common.atari_wrappers.AtariWrapper"
MLP = {"policy": "MlpPolicy", "policy_kwargs": "dict(net_arch=[6])"}
DICT = MLP | {"policy": "MultiInputPolicy"}
REPLAY = {"learning_starts": 40, "batch_size": 8, "buffer_size": 100}
BRIEF = {"ppo": {"n_steps": 32, "batch_size": 32, "n_epochs": 2}, "a2c": {}, "sac": REPLAY, "dqn": REPLAY}
ONLY_PRESSURE = "dict(norm_obs_keys=['pressure'], clip_obs=1.5)"
TINY_SCREEN = {"screen_size": 12, "frame_skip": 2, "noop_max": 9, "action_repeat_probability": 0.2}
GAME = {"policy": "CnnPolicy", "env_wrapper": [ATARI], "frame_stack": 4}

# Each run's algorithm, environment, config and command line.
SMALL = {
    "vector-wrappers": ("ppo", "Task-v0", MLP | {"learning_rate": "lin_0.002", "clip_range": "lin_0.3",
        "vec_env_wrapper": [{VEC + "VecFrameStack": {"n_stack": 2}}, VEC + "VecCheckNan"], "normalize": True,
        "env_kwargs": {"gain": -1}}, "--env-kwargs gain:0.25"),
    "dict-stack": ("ppo", "Task-v0", DICT | {"env_kwargs": {"mode": "parts"}, "normalize": ONLY_PRESSURE,
        "frame_stack": 3}, ""),
    "stack": ("a2c", "Task-v0", MLP | {"normalize": True, "frame_stack": 2}, ""),
    "off-policy": ("sac", "Task-v0", MLP | {"normalize": True, "gamma": 0.9, "env_wrapper": [
        "gymnasium.wrappers.FlattenObservation", "sb3_contrib.common.wrappers.TimeFeatureWrapper"]},
        ""),
    "grid": ("a2c", "Task-v0", MLP | {"env_kwargs": {"mode": "grid"}, "policy_kwargs": "dict(net_arch=[])"}, ""),
    "starts": ("ppo", "Task-v0", MLP | {"env_kwargs": {"mode": "gear"}}, ""),
    "breakout-v5": ("a2c", "ALE/Breakout-v5", GAME | {"policy": "MlpPolicy", "policy_kwargs": "dict(net_arch=[])",
        "env_wrapper": [{ATARI: TINY_SCREEN}], "frame_stack": 2}, ""),
}  # fmt: skip
LARGE = {
    "sb3-ppo-breakout": ("ppo", "BreakoutNoFrameskip-v4", GAME, ""),
    "sb3-ppo-breakout-v5": ("ppo", "ALE/Breakout-v5", GAME, ""),
    "sb3-dqn-seaquest": ("dqn", "SeaquestNoFrameskip-v4", GAME, ""),
    "sb3-a2c-mspacman": ("a2c", "MsPacmanNoFrameskip-v4", GAME, ""),
    "sb3-a2c-breakout-v5-no-skip": ("a2c", "ALE/Breakout-v5", GAME | {"env_wrapper": [{ATARI: {"frame_skip": 1}}]}, ""),
    "sb3-a2c-qbert-whole-games": ("a2c", "QbertNoFrameskip-v4", GAME | {
        "env_wrapper": [{ATARI: {"terminal_on_life_loss": False}}]}, "--env-kwargs full_action_space:True"),
    "sb3-ppo-float-image": ("ppo", "Task-v0", {"policy": "CnnPolicy", "env_kwargs": {"mode": "depth"},
        "policy_kwargs": "dict(normalize_images=False)", "normalize": True}, ""),
}  # fmt: skip


def train_run(folder, algo, env_id, config, arguments):
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        scratch = Path(scratch).name
        Path(scratch, "brief.yml").write_text(yaml.dump({env_id: {"n_timesteps": 64} | BRIEF[algo] | config}))
        command = f"--algo {algo} --env {env_id} -conf {scratch}/brief.yml -f {scratch} --gym-packages zoo_tasks"
        sys.argv = ["train.py", *f"{command} --seed 0 --eval-freq -1 --verbose 0 {arguments}".split()]
        train()
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(next(Path(scratch, algo).iterdir()), folder, ignore=shutil.ignore_patterns("*.csv", "*.txt"))


def play(model, stats, env_id, seed):
    """Play as the Zoo's enjoy.py does, until the Monitor inside the wrappers reports a whole episode."""
    config, _ = get_saved_hyperparams(str(stats), test_mode=True)
    args = yaml.load((stats / "args.yml").read_text(), yaml.UnsafeLoader)  # This script has just written it.
    env = create_test_env(
        env_id, 1, str(stats), seed, None, False, config, args["env_kwargs"] or config.get("env_kwargs")
    )

    def first(obs):
        return {key: part[0] for key, part in obs.items()} if isinstance(obs, dict) else obs[0]

    def step(action):
        obs, _, _, (info,) = env.step(np.array([action]))
        return first(obs), info.get("episode", {}).get("r")

    count = int(getattr(env.action_space, "n", 0))
    return episodes.play(first(env.reset()), lambda obs: model.predict(obs, deterministic=True)[0], step, count, seed)


if __name__ == "__main__":
    out, runs, seeds = (Path(sys.argv[1]), LARGE, range(3)) if sys.argv[1:] else (Path("zoo"), SMALL, range(2))
    for name, (algo, env_id, *rest) in runs.items():
        train_run(out / name, algo, env_id, *rest)
        stats = out / name / env_id.replace("/", "-")
        model = ALGOS[algo].load(stats.with_suffix(".zip"))
        env = f"foreign.zoo_tasks:{env_id}" if env_id == "Task-v0" else env_id
        episodes.save(out / name, env, [play(model, stats, env_id, seed) for seed in seeds])
