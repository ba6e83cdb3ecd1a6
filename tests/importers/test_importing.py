"""Imported agents act as in their own libraries. tests/foreign has the agents, and the scripts that trained them."""

import hashlib
import itertools
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import graphrl
from graphrl import InputError
from graphrl.algorithms import registry
from graphrl.cli import main
from graphrl.config.fields import fields_of
from graphrl.config.layers import Layer
from graphrl.envs.source import FUNCTION, EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.importers import adapt_weights, agent_files, fine_tuning, sb2, sb2_names
from graphrl.importers.agent import ForeignAgent, Network
from graphrl.importers.named_arrays import Layer as Weights
from graphrl.store.folder import RunFolder
from graphrl.store.limits import UnreadableError
from graphrl.training.resolve import resolve

import support
from foreign import masked_tasks, tasks
from sample_envs import Sampled

FOREIGN = support.ROOT / "tests" / "foreign"
AGENTS = {
    f"{library.name}-{path.stem}": path for library in FOREIGN.glob("[bs]*/") for path in sorted(library.iterdir())
}


def env_of(task):
    return lambda: Sampled(*tasks.spaces_of(task, gym.spaces))


def expected_of(name):
    return np.load(FOREIGN / "expected" / f"{name}.npz")


def imported(name, path=None, **settings):
    return graphrl.import_agent(path or AGENTS[name], env_of(str(expected_of(name)["task"])), **settings)


def refusal(path, task, **settings):
    with pytest.raises(InputError) as error:
        graphrl.import_agent(path, env_of(task), "run", **settings)
    assert not Path("run").exists()
    return str(error.value)


MASKED = ["sb3-maskable-ppo", "sb3-maskable-ppo-dict"]


@pytest.mark.parametrize("name", sorted({path.stem for path in (FOREIGN / "expected").iterdir()} - {*MASKED}))
def test_actions_and_values_are_the_librarys_own(name):
    expected, policy = expected_of(name), graphrl.load(imported(name))
    obs = tasks.observations(tasks.spaces_of(str(expected["task"]), gym.spaces)[0])
    np.testing.assert_allclose(policy.predict(obs)[0], expected["action"], atol=1e-4, rtol=0)
    if "std" in expected:
        for key, found in policy.distribution(obs).items():
            np.testing.assert_allclose(found, expected[key], atol=1e-4, rtol=1e-5)
    if "value" in expected:
        np.testing.assert_allclose(policy.value(obs), expected["value"], atol=1e-4, rtol=1e-5)
    elif name != "sb3-sac-sde":  # It has critics, but their values were not recorded.
        with pytest.raises(InputError, match="has no critic, or was imported without it"):
            policy.value(obs)


def masked_env(name):
    expected = expected_of(name)
    return lambda: masked_tasks.Masked(env_of(str(expected["task"]))(), in_obs=bool(expected["in_obs"]))


@pytest.mark.parametrize("name", MASKED)
def test_maskable_ppo_acts_under_its_masks_as_in_the_library(name):
    expected, run = expected_of(name), graphrl.import_agent(AGENTS[name], masked_env(name))
    space, actions = tasks.spaces_of(str(expected["task"]), gym.spaces)
    vectors, in_obs, policy = tasks.observations(space), bool(expected["in_obs"]), graphrl.load(run)
    obs = masked_tasks.observe(vectors, actions, in_obs=in_obs)
    masks = {} if in_obs else {"action_masks": masked_tasks.masks_of(vectors, actions)}
    assert (expected["action"] != expected["unmasked"]).mean() > 0.1
    np.testing.assert_array_equal(policy.predict(obs, **masks)[0], expected["action"])
    np.testing.assert_allclose(policy.log_prob(obs, expected["action"], **masks), expected["log_prob"], atol=1e-5)
    np.testing.assert_allclose(policy.value(obs, **masks), expected["value"], atol=1e-4)


def test_maskable_ppo_is_fine_tuned_under_masks_and_is_refused_without_them():
    path, env = AGENTS["sb3-maskable-ppo"], masked_env("sb3-maskable-ppo")  # It raises on a forbidden action.
    assert "the environment offers none. Give it an action_masks()" in refusal(path, "vector-choice")
    assert "masks MultiBinary actions" in refusal(path, "vector-bits")
    settings = {key: value for key, value in support.small("ppo").items() if key != "hidden_sizes"}
    assert graphrl.train(env=env, init_from=graphrl.import_agent(path, env), quiet=True, **settings).exact


def test_another_agent_ignores_the_environments_masks_unless_they_are_asked_for():
    name, obs = "baselines-ppo2-shared", np.zeros(5, np.float32)
    env, first = masked_env("sb3-maskable-ppo"), graphrl.load(imported(name)).predict(obs)[0]
    assert graphrl.load(graphrl.import_agent(AGENTS[name], env)).predict(obs)[0] == first
    masked = graphrl.load(graphrl.import_agent(AGENTS[name], env, action_masks=True))
    assert masked.predict(obs, action_masks=np.arange(3) != first)[0] != first


TRAINING = ["sb2-ppo2-shared", "sb3-ppo-normalized", "sb2-sac", "baselines-deepq", "sb2-ddpg-normalized", "sb3-td3"]
TRAINING += ["sb3-ppo-sde-expln", "sb3-a2c-sde-linear", "sb3-sac-sde"]


@pytest.mark.parametrize("name", support.first(["sb3-ppo-normalized", "sb3-td3"], TRAINING))
def test_init_from_fine_tunes_every_imported_weight_and_inherits_the_networks(name):
    old, env = imported(name), env_of(str(expected_of(name)["task"]))
    algo, first = RunFolder(old).read_config().values["algo"], support.weights(old)
    settings = {key: value for key, value in support.small(algo, total_timesteps=70).items() if key != "hidden_sizes"}
    paused = graphrl.train(env=env, init_from=old, stop_at=1, quiet=True, **settings)
    assert all(np.array_equal(support.weights(paused)[key], value) for key, value in first.items())
    new = graphrl.resume(paused, env=env, quiet=True)
    moved = {key for key, value in first.items() if not np.array_equal(support.weights(new)[key], value)}
    assert new.exact and {key for key in first if key.endswith(("kernel", "sde_log_std"))} <= moved


@pytest.mark.parametrize(
    "name", ["sb2-ppo2-shared", "sb2-sac", "baselines-deepq", "sb2-ddpg-normalized", "sb3-sac-sde"]
)
def test_init_from_inherits_every_setting_that_the_file_decides(name):
    run, env = imported(name), env_of(str(expected_of(name)["task"]))
    agent = agent_files.read(agent_files.locate(AGENTS[name], ""))
    decided = adapt_weights.adapt(agent, read_specs(EnvSource("", function=env))).settings
    settings = resolve([Layer("test", {"init_from": str(run.path), "env": FUNCTION})]).plain()
    assert {key: settings[key] for key in decided} == decided


def test_the_commands_work_on_an_import_and_its_folder_says_where_it_is_from(capsys):
    Path("task.py").write_text(
        "from foreign import tasks\nimport gymnasium\nEnv = lambda: tasks.make_env('vector-uneven', gymnasium)"
    )
    assert main(["import", str(AGENTS["sb3-tqc"]), "--env", "task.py:Env", "--out", "run"]) == 0
    assert "tqc agent of Stable-Baselines3" in capsys.readouterr().out
    record = RunFolder("run").manifest()["imported"]
    assert record["sha256"] == {"agent.zip": hashlib.sha256((AGENTS["sb3-tqc"] / "agent.zip").read_bytes()).hexdigest()}
    assert record["left_behind"][0] == "the critics (8 arrays)"
    for command in (
        "evaluate run --episodes 1 --stochastic --best",
        "export run --to out",
        "collect run --to a.npz --episodes 1",
    ):
        assert main(command.split()) == 0
    for command, text in {
        "resume run": "--init-from",
        "verify run": "--init-from",
        "--init-from run": "policy alone",
    }.items():
        assert main(command.split()) == 2 and text in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "task", "text"),
    [
        ("sb3-td3", "index-uneven", "made for the observations Box(5), and the environment has Discrete(6)"),
        ("sb3-td3", "vector-even", "made for actions from [-1.0, 0.0] to [3.0, 0.5]"),
        ("sb2-acer", "vector-choices", "made for the actions Discrete(3)"),
        ("sb3-sac", "dict-uneven", "made for the observations Dict("),
        ("baselines-ppo2-copy", "index-even", "reads 5 numbers, and the environment gives 6"),
        (
            "baselines-ppo2-shared",
            "vector-choices",
            "it has 3 discrete actions, and the environment has 5 in a MultiDiscrete",
        ),
        ("spinning-up-sac", "vector-choice", "it has 2 continuous actions"),
    ],
)
def test_an_agent_for_other_spaces_is_refused(name, task, text):
    assert text in refusal(AGENTS[name], task)


def test_what_the_file_decides_cannot_be_set_and_what_it_does_not_record_gets_a_warning(caplog):
    assert "hidden_sizes cannot be set" in refusal(AGENTS["sb3-td3"], "vector-uneven", hidden_sizes=[3])
    imported("baselines-ppo2-shared", normalize_obs=False)
    assert len(caplog.messages) == 1 and "--set activation" in caplog.text
    run = imported("baselines-ppo2-shared", activation="relu", normalize_obs=False)
    assert len(caplog.messages) == 1 and RunFolder(run).read_config().values["activation"] == "relu"


ZOO_CONFIG = "!!python/object/apply:collections.OrderedDict\n- - [gamma, 0.9]\n  - [learning_rate, lin_0.01]\n"


def in_a_zoo(name, config):
    """Copy an agent into a Zoo's layout: it is named after its environment, and so is a folder beside it."""
    Path("zoo/Task-v0").mkdir(parents=True)
    for file in AGENTS[name].iterdir():
        shutil.copy(file, f"zoo/Task-v0{file.suffix}" if file.stem == "agent" else "zoo/Task-v0")
    Path("zoo/Task-v0/config.yml").write_text(ZOO_CONFIG + config)
    return "zoo"


def test_a_zoos_config_brings_the_time_feature_and_the_fine_tuning_settings():
    config = "  - [env_wrapper, utils.wrappers.TimeFeatureWrapper]\n"
    space, actions = tasks.spaces_of("vector-uneven", gym.spaces)

    def env():
        return gym.wrappers.TimeLimit(Sampled(gym.spaces.Box(-9, 9, (4,)), actions), 8)

    run = graphrl.import_agent(in_a_zoo("sb2-td3", config), env)
    values = RunFolder(run).read_config().values
    assert (values["gamma"], values["learning_rate"]) == (0.9, 0.001)
    assert values["wrappers"] == ["graphrl.wrappers:TimeFeature"]
    graphrl.collect(run, "steps.npz", episodes=1, env=env)
    assert np.load("steps.npz")["observations"][:3, 4].tolist() == [1, 7 / 8, 6 / 8] and space.shape == (5,)


@pytest.mark.parametrize(
    ("name", "config", "text"),
    [
        ("sb2-td3", "  - [normalize, true]\n", "no vecnormalize.pkl or obs_rms.pkl"),
        ("sb2-td3", "  - [env_wrapper, os.system]\n", "imports no code that a file names"),
        ("sb2-td3", "  - [frame_stack, 2]\n", "the environment has Box(10)"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(name, config, text):
    assert text in refusal(in_a_zoo(name, config), "vector-uneven")


def test_a_normalizer_is_found_by_name_and_is_not_taken_from_another_agent(caplog):
    def normalizes(name, path, **settings):
        return RunFolder(imported(name, path, **settings)).read_config().values["normalize_obs"]

    Path("mine").mkdir()
    shutil.copy(AGENTS["sb3-ppo-normalized"] / "agent.zip", "mine/rl_model_9_steps.zip")
    assert "trained under VecNormalize" in refusal("mine", "parts-bits")
    shutil.copy(AGENTS["sb3-ppo-normalized"] / "vecnormalize.pkl", "mine/rl_model_vecnormalize_9_steps.pkl")
    assert normalizes("sb3-ppo-normalized", "mine")
    shutil.copy(AGENTS["sb2-ppo2-normalized"] / "vecnormalize.pkl", "mine")
    for name in ("sb3-ppo-sizes", "sb3-td3"):
        shutil.copy(AGENTS[name] / "agent.zip", f"mine/{name}.zip")
    assert not normalizes("sb3-ppo-sizes", "mine/sb3-ppo-sizes.zip")  # Its file shows that it had none.
    assert not normalizes("sb3-td3", "mine/sb3-td3.zip", normalize_obs=False) and not caplog.text
    assert normalizes("sb3-td3", "mine/sb3-td3.zip") and "several agents and one normalizer" in caplog.text


def test_a_cnns_last_layer_is_not_confused_with_the_hidden_layer_of_the_same_name():
    found = agent_files.read(AGENTS["sb2-ppo2-cnn"] / "agent.zip")
    arrays = {}
    for scope in ("model/pi", "model/values_fn"):
        for name, layer in zip(("c1", "c2", "c3", "fc1"), found.cnns["main/shared"][""], strict=True):
            arrays |= {f"{scope}/{name}/w": layer.kernel, f"{scope}/{name}/b": layer.bias}
    for scope, output in (("model/pi", "dense"), ("model/values_fn/qf1", "qf1"), ("model/values_fn/qf2", "qf2")):
        for name, shape in {"fc0": (512, 3), "fc1": (3, 2), output: (2, 1)}.items():
            arrays |= {f"{scope}/{name}/kernel": np.zeros(shape), f"{scope}/{name}/bias": np.zeros(shape[1])}
    data = agent_files.read(AGENTS["sb2-td3"] / "agent.zip").hyperparameters
    assert sb2.read(data, arrays).settings["hidden_sizes"] == [3, 2]


def test_a_folder_must_hold_one_agent_or_one_with_the_environments_name():
    Path("many").mkdir()
    assert "holds no agent's file" in refusal("many", "vector-uneven")
    for name in ("A-v0", "B-v0"):
        shutil.copy(AGENTS["sb3-td3"] / "agent.zip", f"many/{name}.zip")
    assert "holds 2 agents, such as A-v0.zip, B-v0.zip" in refusal("many", "vector-uneven")
    gym.register("B-v1", env_of("vector-uneven"))
    assert list(RunFolder(graphrl.import_agent("many", "B-v1")).manifest()["imported"]["sha256"]) == ["B-v0.zip"]
    assert imported("sb3-td3", "many/A-v0").status == "imported"


def test_a_list_without_names_is_rejected_if_its_shapes_are_ambiguous():
    arrays = [np.zeros(shape) for size in (4, 4, 1, 2, 2) for shape in ((4, size), (size,))]
    assert "model/shared_fc1/w" in sb2_names.infer_names("ppo2", arrays, {"policy_kwargs": {"net_arch": [4, 4]}})
    assert "model/vf_fc0/w" in sb2_names.infer_names("ppo2", arrays, {"policy_kwargs": {"layers": [4]}})
    with pytest.raises(UnreadableError):
        sb2_names.infer_names("ppo2", arrays, {})


def test_an_agent_whose_learning_rate_was_a_function_is_fine_tuned_at_a_tenth_of_the_librarys_default():
    agent = agent_files.read(FOREIGN / "sb3/ppo-sizes/agent.zip")
    agent.hyperparameters["learning_rate"] = object()
    assert fine_tuning.settings_for(agent, "ppo")["learning_rate"] == pytest.approx(3e-5)


@pytest.mark.parametrize("name", ["baselines-ppo2-shared", "baselines-deepq", "spinning-up-td3"])
def test_an_agent_whose_hyperparameters_do_not_translate_is_fine_tuned_at_a_tenth_of_the_default_rate(name):
    agent = agent_files.read(agent_files.locate(AGENTS[name], ""))
    default = fields_of(registry.find(algo := agent.settings["algo"]).settings_class)["learning_rate"].default
    assert fine_tuning.settings_for(agent, algo)["learning_rate"] == default / 10


def test_a_deep_actor_that_is_imported_without_its_critics_keeps_the_order_of_its_layers():
    sizes = [5, *range(3, 15), 2]
    layers = [Weights(np.zeros(shape), np.zeros(shape[1])) for shape in itertools.pairwise(sizes)]
    agent = ForeignAgent("Spinning Up", "ddpg", action_scale=3)  # The environment's bounds are different.
    agent.set_actor_and_critics("ddpg", Network(layers, {}), [layers], {})
    settings = adapt_weights.adapt(agent, read_specs(EnvSource("", function=env_of("vector-uneven")))).settings
    assert settings["output"] == "tanh" and settings["hidden_sizes"] == sizes[1:-1]
