"""Every recipe has its source's hyperparameters, which sources.yaml lists under the source's own names."""

import math
from pathlib import Path

import gymnasium as gym
import pytest

from graphrl.config.yaml_files import dump, read_file
from graphrl.experiments import recipes
from graphrl.importers.translating import config_text
from graphrl.training.resolve import resolve

SOURCES = read_file(Path(__file__).with_name("sources.yaml"))
SHIPPED = {recipe.name: recipe for recipe in recipes.shipped()}
WITHOUT_EFFECT = {"eval_freq", "eval_episodes", "log_freq", "checkpoint_freq", "checkpoint_minutes"}
WITHOUT_EFFECT |= {"learner_path", "intra_op_threads", "inter_op_threads"}
# A setting may differ from the translation only if the recipe's known differences have these words.
DECLARED = {
    "update_order": "come from the same weights",
    "critic_loss_scale": "loss is half the source's",
    "unbiased_advantage_std": "population deviation",
    "target_period": "target period in steps",
    "total_timesteps": "last rollout out",
}
UNTRANSLATABLE = "zoo-ppo/cartpole-no-velocity"  # `translate` does not read sb3-contrib's RecurrentPPO.


def named(*prefixes):
    return [name for name in SHIPPED if name.startswith(prefixes) and name != UNTRANSLATABLE]


def translated(text, library, algo, env):
    Path("source.txt").write_text(text)
    Path("config.yaml").write_text(config_text(Path("source.txt"), library, algo, env))
    return resolve([], Path("config.yaml")).plain()


def undeclared_differences(name, expected):
    ours, declared = SHIPPED[name].settings().plain(), " ".join(SHIPPED[name].metadata.differences)
    keys = [key for key in expected if key not in WITHOUT_EFFECT and ours.get(key) != expected[key]]
    return {key: (ours.get(key), expected[key]) for key in keys if key not in DECLARED or DECLARED[key] not in declared}


def falling(start, steps):
    return [[0, start], [steps, 0]]


def test_every_group_is_checked_here():
    assert len(named("tf1", "zoo", "dopamine", "cleanrl", "baselines", "td3-paper", "xlnwel")) == len(SHIPPED) - 1


@pytest.mark.parametrize("name", named("tf1", "zoo"))
def test_a_zoos_recipe_is_the_translation_of_its_entry(name):
    zoo, algo = name.split("/")[0].split("-")
    entry, library = {"default": SOURCES["zoos"][name]}, {"tf1": "sb2", "zoo": "sb3"}[zoo]
    expected = translated(dump(entry), library, algo, SHIPPED[name].settings().env)
    if zoo == "zoo":  # Only the agent of this one recipe is from a version that bootstraps at a time limit.
        expected["terminal_on_time_limit"] = name != "zoo-ppo/bipedal-walker"
    if (zoo, algo) == ("zoo", "ppo"):
        rollout = expected["num_envs"] * expected["rollout_steps"]
        expected["total_timesteps"] = math.ceil(expected["total_timesteps"] / rollout) * rollout
    assert undeclared_differences(name, expected) == {}


@pytest.mark.parametrize("name", named("dopamine"))
def test_a_dopamine_recipe_is_the_translation_of_its_gin_file(name):
    group, game = name.split("/")
    scopes = SOURCES["dopamine"][group].items()
    text = "".join(f"{scope}.{key} = {value}\n" for scope, bindings in scopes for key, value in bindings.items())
    expected = translated(text, "dopamine", None, f"ALE/{game.title()}-v5")
    assert expected["env_kwargs"] == {"repeat_action_probability": 0.25}
    assert SHIPPED[name].protocol.window_steps == expected["eval_freq"]
    expected["total_timesteps"] -= expected["eval_freq"]  # The published curves lack the last iteration.
    assert undeclared_differences(name, expected) == {}
    assert SHIPPED[name].published.curve[-1][:2] == (expected["total_timesteps"], SHIPPED[name].published.mean)


def action_bound(env):
    return 3 if env.startswith("InvertedPendulum") else 1


@pytest.mark.parametrize("env", ["InvertedPendulum", "InvertedDoublePendulum", "Reacher", "Hopper", "Walker2d", "Ant"])
def test_the_action_bounds_that_these_tests_assume(env):
    pytest.importorskip("mujoco")
    with pytest.warns(DeprecationWarning, match="out of date"):
        assert set(gym.make(f"{env}-v4").action_space.high) == {action_bound(env)}


def cleanrl_ppo(env):
    is_continuous = env.endswith("v4")
    a = SOURCES["cleanrl"]["ppo_continuous_action" if is_continuous else "ppo"]
    assert a["anneal_lr"] and a["clip_vloss"]
    return a, {
        "learning_rate": falling(a["learning_rate"], a["total_timesteps"]), "rollout_steps": a["num_steps"],
        "batch_size": a["num_envs"] * a["num_steps"] // a["num_minibatches"], "n_epochs": a["update_epochs"],
        "normalize_advantage": a["norm_adv"], "clip_range": a["clip_coef"], "value_clip": a["clip_coef"],
        "vf_coef": a["vf_coef"] / 2, "normalize_obs": is_continuous, "normalize_reward": is_continuous,
        "terminal_on_time_limit": True, "adam_epsilon": 1e-5, "activation": "tanh", "initializer": "orthogonal",
    }  # fmt: skip


def cleanrl_dqn(env):
    a = SOURCES["cleanrl"]["dqn"]
    return a, {
        "train_freq": a["train_frequency"], "target_period": a["target_network_frequency"] // a["train_frequency"],
        "epsilon": [[0, a["start_e"]], [a["exploration_fraction"] * a["total_timesteps"], a["end_e"]]],
        "random_steps": 0, "double_q": False, "dueling": False, "huber_delta": None, "max_grad_norm": None,
    }  # fmt: skip


def cleanrl_sac(env):
    a, bound = SOURCES["cleanrl"]["sac"], action_bound(env)
    assert a["autotune"]
    return a, {
        "actor_learning_rate": a["policy_lr"], "learning_rate": a["q_lr"], "temperature_mode": "scalar",
        "target_period": a["target_network_frequency"], "temperature_loss": "value", "log_std_min": -5,
        "log_std_bound": "tanh", "critic_action_scale": bound,
        "target_entropy": None if bound == 1 else pytest.approx(-1 - math.log(bound), abs=1e-4),
    }  # fmt: skip


def cleanrl_ddpg(env, algo="ddpg"):
    a = SOURCES["cleanrl"][algo]
    return a, {
        "noise": "gaussian", "noise_std": a["exploration_noise"], "policy_delay": a["policy_frequency"],
        "update_order": "critic_first", "critic_loss_scale": 2, "critic_action_scale": action_bound(env),
    }  # fmt: skip


def cleanrl_td3(env):
    a, expected = cleanrl_ddpg(env, "td3")
    return a, expected | {"target_noise": a["policy_noise"], "target_noise_clip": a["noise_clip"]}


@pytest.mark.parametrize("name", named("cleanrl"))
def test_a_cleanrl_recipe_has_its_scripts_defaults(name):
    settings = SHIPPED[name].settings()
    convert = {"ppo": cleanrl_ppo, "dqn": cleanrl_dqn, "sac": cleanrl_sac, "ddpg": cleanrl_ddpg, "td3": cleanrl_td3}
    arguments, converted = convert[settings.algo](settings.env)
    same_names = {key: value for key, value in arguments.items() if key in vars(settings)}
    assert undeclared_differences(name, same_names | converted | {"hidden_sizes": arguments["widths"]}) == {}


@pytest.mark.parametrize("name", named("baselines"))
def test_a_baselines_recipe_has_ppo2s_defaults(name):
    a, is_atari = SOURCES["baselines"][name.split("/")[0]], "atari" in name
    steps = a["num_timesteps"]
    expected = {
        "total_timesteps": steps, "num_envs": a["num_env"], "rollout_steps": a["nsteps"], "n_epochs": a["noptepochs"],
        "batch_size": a["num_env"] * a["nsteps"] // a["nminibatches"], "gae_lambda": a["lam"], "gamma": a["gamma"],
        "learning_rate": falling(a["lr"], steps), "ent_coef": a["ent_coef"], "vf_coef": a["vf_coef"] / 2,
        "max_grad_norm": a["max_grad_norm"], "adam_epsilon": 1e-5, "terminal_on_time_limit": True,
        "normalize_obs": not is_atari, "normalize_reward": not is_atari, "shared_network": is_atari,
    }  # fmt: skip
    if is_atari:
        expected |= {
            "clip_range": falling(a["cliprange"], steps), "clip_range_for_value": True, "encoder": "nature_cnn",
            "hidden_sizes": [], "frame_stack": 4, "noop_max": 30, "reward_clip": 1, "terminal_on_life_loss": True,
        }  # fmt: skip
    else:
        expected |= {"clip_range": a["cliprange"], "value_clip": a["cliprange"], "hidden_sizes": [64, 64]}
    assert undeclared_differences(name, expected) == {}


@pytest.mark.parametrize("name", named("td3-paper"))
def test_a_td3_recipe_has_the_authors_arguments(name):
    a, env = SOURCES["td3-paper"]["main"], SHIPPED[name].published.env
    noises = {"noise_std": a["expl_noise"], "target_noise": a["policy_noise"], "target_noise_clip": a["noise_clip"]}
    expected = {key: pytest.approx(value / action_bound(env), rel=1e-5) for key, value in noises.items()} | {
        "total_timesteps": int(name.rpartition("-")[2][:-1]) * 1000 if name.endswith("k") else a["max_timesteps"],
        "random_steps": SOURCES["td3-paper"]["start_timesteps"][env], "learning_starts": 0, "train_after_episode": True,
        "batch_size": a["batch_size"], "gamma": a["discount"], "tau": a["tau"], "policy_delay": a["policy_freq"],
        "learning_rate": a["lr"], "hidden_sizes": a["widths"], "critic_action_scale": action_bound(env),
        "noise": "gaussian", "terminal_on_time_limit": False, "buffer_size": a["max_timesteps"],
    }  # fmt: skip
    assert undeclared_differences(name, expected) == {} and SHIPPED[name].settings().eval_freq == a["eval_freq"]


@pytest.mark.parametrize("name", named("xlnwel/sac", "xlnwel/td3", "xlnwel/apex"))
def test_an_off_policy_xlnwel_recipe_has_its_arguments(name):
    a, s = SOURCES["xlnwel"][name.split("/")[1].removesuffix("-400")], SHIPPED[name].settings()

    def step_of(update):
        return a["min_size"] + update * s.train_freq

    expected = {
        "gamma": a["gamma"], "tau": pytest.approx(1 - a["polyak"]), "batch_size": a["batch_size"],
        "n_step": a["n_steps"], "workers": a.get("n_workers", 0), "action_repeat": a.get("max_action_repetitions", 1),
        "hidden_sizes": a["units"], "critic_hidden_sizes": a["critic_units"], "noisy_layers": a["n_noisy"],
        "noisy_sigma": a["noisy_sigma"], "reward_scale": a["reward_scale"], "buffer_size": a["capacity"],
        "learning_starts": a["min_size"], "priority_alpha": a["alpha"], "priority_epsilon": a["epsilon"],
        "priority_beta": [[step_of(0), a["beta0"]], [step_of(a["beta_steps"]), 1]], "noisy_evaluation": True,
    }  # fmt: skip
    assert undeclared_differences(name, expected) == {}
    assert (s.max_episode_steps or gym.spec(s.env).max_episode_steps) == a["max_episode_steps"]
    for loss, source in (("actor", a["actor_lr"]), ("temperature", a["actor_lr"]), ("critic", a["critic_lr"])):
        rate = s.for_loss(loss, "learning_rate")
        if s.workers:
            assert rate.plain() == [[step_of(update), value] for update, value in source]
            continue
        for update in range(0, 400_000, 2500):  # A line through the steps of 5% is within 7% of them.
            stairs = source * a["decay_rate"] ** (update // a["decay_steps"])
            assert rate(step_of(update)) == pytest.approx(stairs, rel=0.07)


@pytest.mark.parametrize("name", ["xlnwel/ppo", "xlnwel/distributed-ppo"])
def test_an_on_policy_xlnwel_recipe_has_its_sizes(name):
    """benchmarks/lockstep.py compares the other hyperparameters, on smaller networks and rollouts."""
    a = SOURCES["xlnwel"][name.split("/")[1]]
    rollout = a.get("n_workers", 1) * a["n_envs"] * a["seq_len"]
    expected = {
        "workers": a.get("n_workers", 0), "num_envs": a["n_envs"], "rollout_steps": a["seq_len"],
        "max_episode_steps": a["seq_len"], "batch_size": rollout // a["n_minibatches"], "target_kl": a["max_kl"],
        "total_timesteps": a["n_epochs"] * rollout, "hidden_sizes": a["common_dense_units"],
        "lstm_size": a["common_lstm_units"][0], "policy_hidden_sizes": a["actor_units"],
        "value_hidden_sizes": a["critic_units"],
    }  # fmt: skip
    assert undeclared_differences(name, expected) == {}
    if "policy_decay_steps" in a:
        assert SHIPPED[name].settings().policy_learning_rate.last_step == a["policy_decay_steps"] * rollout
