"""Translating Dopamine's gin files. test_lockstep.py holds the resulting updates and the defaults to Dopamine's own."""

from pathlib import Path

import pytest

import graphrl
from graphrl import InputError
from graphrl.cli import main
from graphrl.training.resolve import resolve

PONG = "atari_lib.create_atari_environment.game_name = 'Pong'\n"
GYM = "Runner.create_environment_fn = @gym_lib.create_gym_environment\ncreate_gym_environment.environment_name = "
CARTPOLE = GYM + "'CartPole'\n"


def translated(text, **options):
    """Return the config's settings, and its comments as one line."""
    Path("run.gin").write_text(text)
    config = graphrl.translate("run.gin", "out.yaml", library="dopamine", **options)
    comments = " ".join(line.lstrip("# ") for line in config.read_text().splitlines() if line.startswith("#"))
    return resolve([], config).plain(), comments


def test_the_command_takes_the_agent_and_the_game_from_the_file(capsys):
    Path("dqn.gin").write_text(PONG + "create_agent.agent_name = 'dqn'\nDQNAgent.tf_device = '/gpu:0'")
    assert main(["translate", "dqn.gin", "--from", "dopamine", "--to", "out.yaml"]) == 0
    assert "evaluates for 125,000 steps" in capsys.readouterr().out
    expected = {
        "algo": "dqn", "env": "ALE/Pong-v5", "env_kwargs": {"repeat_action_probability": 0.25}, "noop_max": 0,
        "frame_stack": 4, "frame_stack_padding": "zero", "terminal_on_life_loss": False, "max_episode_steps": 27_000,
        "reward_clip": 1, "total_timesteps": 50_000_000, "eval_freq": 250_000, "eval_epsilon": 0.001,
        "train_freq": 4, "target_period": 2000, "learning_starts": 20_000, "epsilon": [[20_000, 1], [270_000, 0.01]],
        "encoder": "dopamine_cnn", "hidden_sizes": [512], "rmsprop_centered": True, "max_grad_norm": None,
    }  # fmt: skip
    assert resolve([], "out.yaml").plain().items() >= expected.items()
    assert main(["--config", "dqn.gin"]) == 2 and "--from dopamine" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        (PONG + "DQNAgent.update_period = 3\nDQNAgent.target_update_period = 1e2", {"target_period": 33}, "every 99"),
        (PONG + "DQNAgent.target_update_period = 1", {"target_period": 1}, ""),
        (
            "Runner.game_name = 'Qbert'\nRunner.sticky_actions = False\nRunner.max_steps_per_episode = 30000\n"
            "AtariPreprocessing.terminal_on_life_loss = True\nDQNAgent.gamma = 0.9",
            {"env": "ALE/Qbert-v5", "terminal_on_life_loss": True,
             "env_kwargs": {"repeat_action_probability": 0, "max_num_frames_per_episode": 120_000}},
            "After a lost life",
        ),
        (
            PONG + "RainbowAgent.vmax = 3\nRainbowAgent.vmin = 0\nDQNAgent.gamma = 0.5\nAdamOptimizer.epsilon = 1",
            {"algo": "c51", "v_min": -3, "gamma": 0.99, "adam_epsilon": 3.125e-4, "priority_beta": 0.5},
            "no effect on this agent: DQNAgent.gamma, AdamOptimizer.epsilon.",
        ),
        (
            PONG + "ImplicitQuantileAgent.double_dqn = True\nRainbowAgent.update_horizon = 3\nRainbowAgent.vmax = 1",
            {"algo": "iqn", "double_q": True, "n_step": 3, "prioritized": False, "advantage_hidden_sizes": [512]},
            "never updates its priorities",
        ),
        (
            CARTPOLE + "DQNAgent.network = @gym_lib.cartpole_dqn_network\nDQNAgent.epsilon_fn = @identity_epsilon\n"
            "DQNAgent.stack_size = %gym_lib.CARTPOLE_STACK_SIZE\nDQNAgent.optimizer = @q/tf.train.AdamOptimizer()\n"
            "AdamOptimizer.beta1 = 0.5\nAdamOptimizer.epsilon = 1\nq/AdamOptimizer.epsilon = 2",
            {"env": "CartPole-v0", "hidden_sizes": [512, 512], "epsilon": 0.01, "random_steps": 0, "frame_stack": 1,
             "learning_rate": 0.001, "adam_epsilon": 2, "adam_betas": [0.5, 0.999]},
            "",
        ),
        (
            "create_runner.schedule = 'continuous_train'\nTrain" + GYM + "'LunarLander'\nRunner.clip_rewards = False\n"
            "create_gym_environment.version = 'v2'\nJaxDQNAgent.optimizer = 'sgd'\ncreate_optimizer.learning_rate = 1\n"
            "create_optimizer.anneal_learning_rate = True\ncreate_optimizer.anneal_steps = 10\nJaxDQNAgent.seed = 7",
            {"env": "LunarLander-v3", "eval_freq": 0, "reward_clip": None, "terminal_on_time_limit": False, "seed": 7,
             "learning_rate": [[20_000, 2], [20_040, 0]], "huber_delta": None},
            "loss is 2 times",
        ),
    ],
    ids=range(7),
)  # fmt: skip
def test_bindings_become_settings(text, expected, note):
    settings, comments = translated(text)
    assert {key: settings[key] for key in expected} == expected
    assert note in comments


def test_env_replaces_the_game_and_the_file_still_decides_about_sticky_actions():
    settings, comments = translated(PONG, algo="quantile", env="BreakoutNoFrameskip-v4")
    assert (settings["env"], settings["env_kwargs"]) == ("BreakoutNoFrameskip-v4", {"repeat_action_probability": 0.25})
    assert (settings["quantiles"], settings["num_quantiles"], settings["target_period"]) == ("fixed", 200, 2500)
    assert "names ALE/Pong-v5" in comments


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        ("DQNAgent.gama = 0.9", "DQNAgent.gama = 0.9"),
        ("MyWrapper.noise = 1", "MyWrapper.noise = 1"),
        ("eval/DQNAgent.gamma = 0.9", "eval/DQNAgent.gamma = 0.9"),
        ("AtariPreprocessing.frame_skip = 3", "AtariPreprocessing.frame_skip = 3"),
        ("DQNAgent.network = @networks.ImpalaDQNNetwork", "the network @ImpalaDQNNetwork"),
        ("DQNAgent.epsilon_fn = @mine", "the epsilon schedule @mine"),
        ("DQNAgent.optimizer = @AdagradOptimizer()", "the optimizer @AdagradOptimizer()"),
        (
            "DQNAgent.optimizer = @RMSPropOptimizer()\nRMSPropOptimizer:\n learning_rate = 1\n momentum = 0.9",
            "momentum",
        ),
        ("Runner.create_environment_fn = @mine", "the environment of @mine"),
    ],
    ids=range(9),
)
def test_what_graphrl_lacks_is_refused_or_else_listed(text, feature):
    with pytest.raises(InputError, match="--accept-loss") as error:
        translated(text, algo="dqn", env="ALE/Pong-v5")
    assert feature in str(error.value) and not Path("out.yaml").exists()
    assert feature in translated(text, algo="dqn", env="ALE/Pong-v5", accept_loss=True)[1].partition("LEFT OUT")[2]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PONG + "DQNAgent.gamma = '0.9'", {}, "DQNAgent.gamma is '0.9', but must be a number"),
        (PONG + "DQNAgent.update_period = 0", {}, "at least 1"),
        (PONG + "DQNAgent.update_period = 2.5", {}, "whole number"),
        (PONG + "DQNAgent.gamma = 2", {}, "gamma is 2.0, but must be"),
        (PONG + "DQNAgent.stack_size = %mine.SIZE", {}, "is %mine.SIZE"),
        (PONG + "RainbowAgent.replay_scheme = 'ranked'", {}, "prioritized or uniform"),
        (PONG + "RainbowAgent.vmax = 1", {"algo": "dqn"}, "is for the agent rainbow"),
        (PONG + "JaxDQNAgent.gamma = 0.9\nJaxFullRainbowAgent.noisy = True", {"accept_loss": True}, "c51/rainbow"),
        (PONG, {}, "Name one with --algo"),
        (PONG, {"algo": "sac"}, "does not know"),
        (PONG, {"algo": "dqn", "env": "CartPole-v1"}, "sets up an Atari game"),
        ("DQNAgent.gamma = 0.9", {}, "Name one with --env"),
        (GYM + "'my_module:Env'", {"algo": "dqn"}, "plain name"),
        ("# Nothing", {"algo": "dqn"}, "no bindings"),
    ],
    ids=range(14),
)
def test_bad_input_names_its_cause(text, options, message):
    with pytest.raises(InputError, match=message):
        translated(text, **options)
