"""Trains briefly with the TF1 libraries, for the logs that they write into logs/.

Run it in this folder, on Python 3.7 with TensorFlow 1.15, Stable-Baselines 2.10, OpenAI Baselines and Spinning Up.
It needs LibreOffice, which saves some of the logs again.
"""

import functools
import importlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import gym
import stable_baselines as sb
import tensorflow as tf
from stable_baselines.common.cmd_util import make_vec_env

LOGS = Path("logs")
REPLAY = {"learning_starts": 50, "batch_size": 8, "buffer_size": 500}


def pendulum():
    return gym.wrappers.TimeLimit(gym.make("Pendulum-v0"), 20)


def stable_baselines():
    for name, cls, options, interval in (
        ("ppo2-0", sb.PPO2, {"n_steps": 48}, 1), ("ppo2-1", sb.PPO2, {"n_steps": 48}, 1), ("a2c", sb.A2C, {}, 20),
        ("trpo", sb.TRPO, {"timesteps_per_batch": 100}, 1), ("dqn", sb.DQN, REPLAY, 4), ("sac", sb.SAC, REPLAY, 4),
        ("ddpg", sb.DDPG, {"nb_train_steps": 1, "batch_size": 8}, 1),
    ):  # fmt: skip
        folder, seed = str(LOGS / "sb2" / name), int(name == "ppo2-1")
        sb.logger.configure(folder, ["csv"])
        if cls is sb.PPO2:
            env = make_vec_env("CartPole-v1", 2, seed=10 * seed, monitor_dir=folder)
        else:
            env = sb.bench.Monitor(pendulum() if cls in (sb.SAC, sb.DDPG) else gym.make("CartPole-v1"), None)
        cls("MlpPolicy", env, seed=seed, verbose=1, **options).learn(300, log_interval=interval)


def baselines():
    from baselines import deepq, logger
    from baselines.common import cmd_util, tf_util
    from baselines.ppo2 import ppo2

    for name in ("ppo2", "deepq"):
        logger.configure(str(LOGS / "baselines" / name), ["csv"])
        with tf.Graph().as_default(), tf_util.make_session().as_default():
            if name == "ppo2":
                env = cmd_util.make_vec_env("CartPole-v0", "classic_control", 1, 0)
                ppo2.learn(network="mlp", env=env, total_timesteps=300, nsteps=96, seed=0, log_interval=1)
            else:
                deepq.learn(gym.make("CartPole-v0"), "mlp", 0, total_timesteps=300, print_freq=4, checkpoint_freq=None)


def spinning_up():
    replay = {"start_steps": 20, "update_after": 20, "update_every": 10, "batch_size": 8, "num_test_episodes": 1}
    for algo, seed, options in (("vpg", 0, {}), ("sac", 0, replay), ("sac", 10, replay)):
        train = getattr(importlib.import_module(f"spinup.algos.tf1.{algo}.{algo}"), algo)
        folder = LOGS / "spinning-up" / algo / f"{algo}_s{seed}"
        with tempfile.TemporaryDirectory() as scratch, tf.Graph().as_default():
            make = functools.partial(gym.make, "Pendulum-v0")
            short = {"steps_per_epoch": 40, "epochs": 3, "max_ep_len": 20, "ac_kwargs": {"hidden_sizes": [8]}}
            train(make, seed=seed, logger_kwargs={"output_dir": scratch}, **short, **options)
            folder.mkdir(parents=True)
            shutil.copy(Path(scratch, "progress.txt"), folder)


def save_again():
    """Open a log of each kind in LibreOffice Calc, and save it with the separators of English and of German."""
    logs = ("baselines/ppo2/0.0.monitor.csv", "sb2/sac/progress.csv", "spinning-up/vpg/vpg_s0/progress.txt")
    for language, locale, separator in (("english", "en_US", ","), ("german", "de_DE", ";")):
        for log in map(Path, logs):
            read = "\t" if log.suffix == ".txt" else ","
            kind = "Text - txt - csv (StarCalc)"
            with tempfile.TemporaryDirectory() as home:
                subprocess.run(
                    [
                        shutil.which("soffice"), "--headless", f"--infilter={kind}:{ord(read)},34,76,1,,1033",
                        "--convert-to", f"{log.suffix[1:]}:{kind}:{ord(separator)},34,76,1",
                        "--outdir", str(LOGS / f"saved-in-{language}" / log.parent), str(LOGS / log),
                    ],
                    env={"HOME": home, "LC_ALL": f"{locale}.UTF-8", "PATH": "/usr/bin:/bin"}, check=True,
                )  # fmt: skip


if __name__ == "__main__":
    for library in ("sb2", "baselines", "spinning-up"):
        shutil.rmtree(LOGS / library, ignore_errors=True)
    stable_baselines()
    baselines()
    spinning_up()
    save_again()
