"""Trains brief Atari agents with the TF1 libraries, and records whole games under those libraries' own wrappers.

Run it with an output folder, in the interpreter of make_tf1.py, with atari-py. benchmarks/imported_episodes.py replays
the games.
"""

import sys
from pathlib import Path

import episodes
import numpy as np
import stable_baselines as sb
import tensorflow as tf
from baselines import deepq
from baselines.common import cmd_util, tf_util
from baselines.common.vec_env.dummy_vec_env import DummyVecEnv
from baselines.common.vec_env.vec_frame_stack import VecFrameStack
from baselines.ppo2 import ppo2
from stable_baselines.common.cmd_util import make_atari_env

REPLAY = {"learning_starts": 40, "batch_size": 8, "buffer_size": 100}


def record(folder, env_id, make_env, predict):
    """`make_env` returns a vector environment of one game."""
    games = []
    for seed in range(3):
        env = make_env()
        game = layer = env.unwrapped.envs[0]
        while "override_num_noops" not in vars(layer):
            layer = layer.env
        layer.override_num_noops = np.random.default_rng([seed, 1]).integers(1, 31)  # As graphrl draws it.
        game.seed(seed)

        def step(action, env=env):
            obs, _, _, (info,) = env.step([action])
            return obs[0], info.get("episode", {}).get("r")

        games.append(episodes.play(env.reset()[0], predict, step, env.action_space.n, seed))
    episodes.save(folder, f"gym:{env_id}", games)


def stable_baselines(folder, env_id, cls, options):
    def make_env():
        return sb.common.vec_env.VecFrameStack(make_atari_env(env_id, 1, 0), 4)  # As the Zoo does.

    model = cls("CnnPolicy", make_env(), seed=0, **options).learn(64)
    model.save(str(folder / f"{env_id}.zip"))
    record(folder, env_id, make_env, lambda obs: model.predict(obs, deterministic=True)[0])


def baselines_ppo2(folder, env_id):
    def make_env():
        return VecFrameStack(cmd_util.make_vec_env(env_id, "atari", 1, 0), 4)  # As baselines.run does.

    model = ppo2.learn(network="cnn", env=make_env(), total_timesteps=64, nsteps=32, seed=0)
    model.save(str(folder / "model"))
    policy = model.act_model
    mode = policy.pd.mode()
    record(folder, env_id, make_env, lambda obs: policy._evaluate(mode, obs[None])[0])


def baselines_deepq(folder, env_id):
    def make_game():
        return cmd_util.make_env(env_id, "atari", seed=0, wrapper_kwargs={"frame_stack": True})

    act = deepq.learn(make_game(), "cnn", 0, total_timesteps=64, checkpoint_freq=None, **REPLAY)
    act.save_act(str(folder / "model.pkl"))
    record(folder, env_id, lambda: DummyVecEnv([make_game]), lambda obs: act(obs[None], stochastic=False)[0])


AGENTS = {
    "sb2-ppo2-breakout": (stable_baselines, "BreakoutNoFrameskip-v4", sb.PPO2, {"n_steps": 32}),
    "sb2-dqn-spaceinvaders": (stable_baselines, "SpaceInvadersNoFrameskip-v4", sb.DQN, REPLAY),
    "baselines-ppo2-qbert": (baselines_ppo2, "QbertNoFrameskip-v4"),
    "baselines-deepq-breakout": (baselines_deepq, "BreakoutNoFrameskip-v4"),
}

if __name__ == "__main__":
    for name, (train, *arguments) in AGENTS.items():
        Path(sys.argv[1], name).mkdir(parents=True, exist_ok=True)
        with tf.Graph().as_default(), tf_util.make_session().as_default():
            train(Path(sys.argv[1], name), *arguments)
