"""Trains the TF1 libraries' agents in this folder, and records those libraries' outputs for 200 observations.

Run it in this folder, on Python 3.7 with TensorFlow 1.15, Stable-Baselines 2.10, OpenAI Baselines and Spinning Up.
"""

import functools
import importlib
import json
import shutil
from pathlib import Path

import gym
import numpy as np
import stable_baselines as sb
import tensorflow as tf
from stable_baselines.common.vec_env import DummyVecEnv, VecNormalize
from stable_baselines.ddpg import AdaptiveParamNoiseSpec
from tasks import make_env, observations, spaces_of

REPLAY = {"learning_starts": 20, "batch_size": 8, "buffer_size": 100}
DDPG = {"nb_rollout_steps": 20, "nb_train_steps": 5, "batch_size": 8, "buffer_size": 100}
SHORT = {"n_steps": 16}
SB2 = {
    "ppo2-shared.zip": ("vector-uneven", sb.PPO2, SHORT, {"net_arch": [7, {"pi": [6, 4], "vf": [3]}],
        "act_fun": tf.nn.elu}),
    "ppo2-normalized.pkl": ("vector-even", sb.PPO2, SHORT, {"net_arch": [{"pi": [7], "vf": [4, 3]}]}),
    "ppo2-cnn.zip": ("image-choice", sb.PPO2, SHORT, {}),
    "a2c-bits.pkl": ("index-bits", sb.A2C, {}, {"net_arch": [6, 6], "act_fun": tf.nn.leaky_relu}),
    "trpo-tiny.pkl": ("tiny-choices", sb.TRPO, {"timesteps_per_batch": 32}, {"layers": [4]}),
    "acer.zip": ("vector-choice", sb.ACER, SHORT, {"layers": [4]}),
    "dqn-dueling.pkl": ("vector-choice", sb.DQN, REPLAY, {"layers": [7, 4]}),
    "dqn-plain.zip": ("vector-choice", sb.DQN, REPLAY, {"layers": [7], "dueling": False, "act_fun": tf.tanh}),
    "sac.pkl": ("vector-uneven", sb.SAC, REPLAY, {"layers": [7, 4], "layer_norm": True}),
    "td3.zip": ("vector-uneven", sb.TD3, {**REPLAY, "train_freq": 10, "gradient_steps": 5}, {"layers": [7]}),
    "ddpg-normalized.pkl": ("vector-uneven", sb.DDPG, {**DDPG, "normalize_observations": True,
        "normalize_returns": True}, {"layers": [7, 4]}),
    "ddpg-noise.zip": ("vector-even", sb.DDPG, {**DDPG, "param_noise": AdaptiveParamNoiseSpec(),
        "normalize_observations": True}, {"layers": [7, 4], "layer_norm": True}),
}  # fmt: skip


def record(name, task, action, value=None):
    space = spaces_of(task, gym.spaces)[1]
    action = np.clip(action, space.low, space.high) if hasattr(space, "low") else action
    np.savez_compressed(
        f"expected/{name}.npz", task=task, action=action, **({} if value is None else {"value": np.ravel(value)})
    )


def sb2_outputs(model, obs):
    """Return the model's actions, and its critics' values of them."""
    action, run = model.predict(obs, deterministic=True)[0], model.sess.run
    if isinstance(model, sb.DQN):
        return action, model.step_model.step(obs)[1].max(1)
    if isinstance(model, (sb.SAC, sb.TD3, sb.DDPG)):
        unit = 2 * (action - model.action_space.low) / (model.action_space.high - model.action_space.low) - 1
        if isinstance(model, sb.DDPG):
            return action, run(model.critic_tf, {model.obs_train: obs, model.actions: unit})
        q = run(
            model.step_ops[4:6] if isinstance(model, sb.SAC) else first_q(model),
            {model.observations_ph: obs, model.actions_ph: unit},
        )
        return action, np.min(q, axis=0)
    policy = model.policy_pi if isinstance(model, sb.TRPO) else getattr(model, "act_model", None) or model.step_model
    return action, None if isinstance(model, sb.ACER) else policy.value(obs)


def first_q(model):
    return [model.graph.get_tensor_by_name("model/values_fn/qf1/qf1/BiasAdd:0")]


def stable_baselines(name):
    task, cls, options, network = SB2[name]
    env = DummyVecEnv([lambda: make_env(task, gym)])
    env = VecNormalize(env, clip_obs=1.5, epsilon=0.1) if name == "ppo2-normalized.pkl" else env
    policy = "CnnPolicy" if "cnn" in name else "LnMlpPolicy" if name == "dqn-dueling.pkl" else "MlpPolicy"
    model = cls(policy, env, policy_kwargs=network, seed=0, **options).learn(100)
    folder = Path("sb2", name.split(".")[0])
    folder.mkdir(parents=True)
    if name.endswith(".pkl"):  # As before version 2.6: a list without names.
        save = model._save_to_file_cloudpickle
        model._save_to_file = lambda path, data, params, **_: save(path, data, list(params.values()))
    model.save(str(folder / ("agent" + name[-4:])))
    obs = observations(env.observation_space)
    if isinstance(env, VecNormalize):
        env.save(str(folder / "vecnormalize.pkl"))
        obs = env.normalize_obs(obs)
    record(f"sb2-{folder.name}", task, *sb2_outputs(model, obs))


def her():
    model = sb.HER("MlpPolicy", make_env("goal-even", gym), sb.SAC, policy_kwargs={"layers": [7]}, **REPLAY)
    model.learn(60)
    Path("sb2/her").mkdir()
    model.save("sb2/her/agent.zip")
    obs = observations(spaces_of("goal-even", gym.spaces)[0])
    joined = np.array(
        [model.env.convert_dict_to_obs({key: obs[key][i] for key in obs}) for i in range(len(obs["observation"]))]
    )
    record("sb2-her", "goal-even", *sb2_outputs(model.model, joined))


def baselines():
    from baselines import deepq
    from baselines.common import tf_util, vec_env
    from baselines.common.vec_env.dummy_vec_env import DummyVecEnv
    from baselines.ppo2 import ppo2

    Path("baselines").mkdir()
    for name, task, options in (
        ("ppo2-copy", "vector-even", {"value_network": "copy"}),
        ("ppo2-shared", "vector-choice", {"layer_norm": True}),
    ):
        with tf.Graph().as_default(), tf_util.make_session().as_default():
            env = DummyVecEnv([functools.partial(make_env, task, gym)])
            env = vec_env.VecNormalize(env, use_tf=True) if name == "ppo2-copy" else env
            model = ppo2.learn(network="mlp", env=env, total_timesteps=64, nsteps=16, num_hidden=7, seed=0, **options)
            model.save(f"baselines/{name}")
            obs, policy = observations(env.observation_space), model.act_model
            if name == "ppo2-copy":
                obs = np.clip((obs - env.ob_rms.mean) / np.sqrt(env.ob_rms.var + env.epsilon), -env.clipob, env.clipob)
            outputs = [policy.pd.mode(), policy.vf]
            record(
                f"baselines-{name}",
                task,
                *map(np.concatenate, zip(*(policy._evaluate(outputs, row[None]) for row in obs))),
            )
    with tf.Graph().as_default(), tf_util.make_session().as_default() as session:
        env = make_env("vector-choice", gym)
        act = deepq.learn(
            env,
            "mlp",
            0,
            total_timesteps=60,
            learning_starts=20,
            checkpoint_freq=None,
            num_hidden=7,
            hiddens=[4],
            activation=tf.nn.elu,
        )
        act.save_act("baselines/deepq.pkl")
        obs = observations(env.observation_space)
        q = session.run("deepq/q_func/add:0", {"deepq/observation:0": obs})
        record("baselines-deepq", "vector-choice", act(obs, stochastic=False), q.max(1))


def spinning_up():
    replay = {
        "start_steps": 20,
        "update_after": 20,
        "update_every": 10,
        "batch_size": 8,
        "replay_size": 100,
        "num_test_episodes": 1,
    }
    for algo, task, options in (
        ("ppo", "vector-uneven", {}), ("vpg", "vector-choice", {}), ("sac", "vector-even", replay), ("td3",
            "vector-uneven", replay), ("ddpg", "vector-even", replay),
    ):  # fmt: skip
        train = getattr(importlib.import_module(f"spinup.algos.tf1.{algo}.{algo}"), algo)
        folder = Path("spinning-up", algo)
        with tf.Graph().as_default():
            network = {"hidden_sizes": [7, 4], **({"activation": tf.nn.elu} if algo == "sac" else {})}
            train(
                functools.partial(make_env, task, gym),
                ac_kwargs=network,
                steps_per_epoch=40,
                epochs=1,
                logger_kwargs={"output_dir": str(folder)},
                **options,
            )
        for name in ("progress.txt", "vars.pkl"):
            (folder / name).unlink() if (folder / name).exists() else None
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(
            json.dumps({key: value for key, value in config.items() if key not in ("logger", "env_fn")})
        )
        with tf.Session(graph=tf.Graph()) as session:
            tf.saved_model.loader.load(session, ["serve"], str(folder / "tf1_save"))
            feed = {"Placeholder:0": observations(spaces_of(task, gym.spaces)[0])}
            if algo in ("ppo", "vpg"):
                output, value = session.run(["pi/dense_2/BiasAdd:0", "v/Squeeze:0"], feed)
                action = output if algo == "ppo" else output.argmax(1)
            else:
                action = feed["Placeholder_1:0"] = session.run("main/mul:0" if algo == "sac" else "main/pi/mul:0", feed)
                names = {"sac": ["q1", "q2"], "td3": [], "ddpg": ["q"]}[algo]
                value = (
                    np.min(session.run([f"main/{name}/Squeeze:0" for name in names], feed), axis=0) if names else None
                )
        record(f"spinning-up-{algo}", task, action, value)


if __name__ == "__main__":
    Path("expected").mkdir(exist_ok=True)
    for library in ("sb2", "baselines", "spinning-up"):
        shutil.rmtree(library, ignore_errors=True)
    for name in SB2:
        stable_baselines(name)
    her()
    baselines()
    spinning_up()
