"""An import uses all that the files say about an agent's surroundings, or is refused."""

import base64
import json
import pickle
import shutil
import zipfile
from pathlib import Path

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import yaml

import graphrl
from graphrl import InputError
from graphrl.cli import main
from graphrl.config.layers import Layer
from graphrl.envs.source import EnvSource
from graphrl.envs.vector.backends import describe
from graphrl.importers import agent_files, env_settings, fine_tuning, known_keys, normalizers, spaces
from graphrl.importers.agent import ForeignAgent
from graphrl.importers.zoo_wrappers import Wrapper
from graphrl.store import limits
from graphrl.store.folder import RunFolder
from graphrl.store.limits import UnreadableError
from graphrl.training.resolve import resolve

import support
from foreign import episodes, tasks, zoo_tasks
from sample_envs import Sampled

FOREIGN, TASK = support.ROOT / "tests" / "foreign", "foreign.zoo_tasks:Task-v0"
RUNS = sorted(path.name for path in (FOREIGN / "zoo").iterdir())


def zoo_run(name, config=None, args=None):
    """Copy a run of the Zoo, and change keys of its config.yml and args.yml. The value None removes a key."""
    shutil.rmtree("agent", ignore_errors=True)
    folder = Path(shutil.copytree(FOREIGN / "zoo" / name, "agent"))
    for file, changes in (("config.yml", config), ("args.yml", args)):
        if changes:
            (path,) = folder.glob(f"*/{file}")
            values = dict(yaml.load(path.read_text().partition("\n")[2], yaml.SafeLoader)[0]) | changes
            path.write_text(yaml.dump({key: value for key, value in values.items() if value is not None}))
    return folder


def with_attributes(source, **changes):
    """Copy an agent's zip file alone, with other attributes. As in the library, objects are pickled."""
    members = limits.unzipped(Path(source).read_bytes())
    data = json.loads(members["data"])
    for key, value in changes.items():
        pickled = {":serialized:": base64.b64encode(cloudpickle.dumps(value)).decode()}
        data[key] = value if isinstance(value, int | float | str) else pickled
    Path("edited").mkdir(exist_ok=True)
    with zipfile.ZipFile("edited/agent.zip", "w") as archive:
        for name, content in (members | {"data": json.dumps(data)}).items():
            archive.writestr(name, content)
    return Path("edited/agent.zip")


def read(path):
    return agent_files.read(agent_files.locate(Path(path), ""))


def env_values(path, env=TASK, function=None, wrappers=None):
    agent = read(path)
    return env_settings.from_files(agent, env, function, wrappers), " ".join(agent.assumed)


def refusal(path, env=TASK, **settings):
    with pytest.raises(InputError) as error:
        graphrl.import_agent(path, env, "run", **settings)
    assert not Path("run").exists()
    return str(error.value)


def config_of(run):
    return RunFolder(run).read_config().values


def sampled(task, observation_space=None):
    observations, actions = tasks.spaces_of(task, gym.spaces)
    return lambda: Sampled(observation_space or observations, actions)


@pytest.mark.parametrize("name", RUNS)
def test_whole_episodes_are_those_in_the_zoos_test_environment(name, caplog):
    for theirs, ours in episodes.replay(FOREIGN / "zoo" / name, "run"):
        assert ours["checksums"] == theirs["checksums"]
        np.testing.assert_allclose(ours["actions"], theirs["actions"], atol=1e-4, rtol=0)
        assert ours["score"] == pytest.approx(theirs["score"], abs=1e-4)
    assert not caplog.messages


def test_fine_tuning_leaves_a_key_unnormalized_and_resumes_exactly():
    old = graphrl.import_agent(FOREIGN / "zoo/dict-stack", TASK)
    settings = {"total_timesteps": 64, "eval_episodes": 0, "learner_path": "plain", "tensorboard": False}
    paused = graphrl.train(init_from=old, stop_at=40, quiet=True, **settings)
    new = graphrl.resume(paused, quiet=True)
    statistics = {name for name in support.weights(new) if "normalizer/obs" in name}
    assert new.exact and statistics == {f"main/normalizer/obs.pressure/{name}" for name in ("mean", "std")}


def test_a_game_is_fine_tuned_with_its_wrappers_and_not_with_the_preset_and_is_evaluated_without_a_time_limit():
    run = graphrl.import_agent(FOREIGN / "zoo/breakout-v5", "ALE/Breakout-v5")
    settings = resolve([Layer("test", {"init_from": str(run.path)})])
    assert (settings.atari_preprocessing, settings.frame_stack) == (False, 1)
    assert (settings.terminal_on_life_loss, settings.reward_clip) == (True, 1)
    assert describe(EnvSource.for_evaluation(settings)).limit is None


@pytest.mark.parametrize(
    ("trained_on", "given", "kwargs", "warning"),
    [
        ("ALE/Breakout-v5", "ALE/Breakout-v5", {}, ""),
        ("ALE/Breakout-v5", "BreakoutNoFrameskip-v4", {"frameskip": 4}, "trained on ALE/Breakout-v5"),
        ("BreakoutNoFrameskip-v4", "ALE/Breakout-v5", {"frameskip": 1}, "trained on BreakoutNoFrameskip-v4"),
        ("BreakoutNoFrameskip-v4", "gym:BreakoutNoFrameskip-v4", {}, ""),
    ],
)
def test_a_game_keeps_the_frame_skip_of_the_id_that_it_was_trained_on(trained_on, given, kwargs, warning):
    values, assumed = env_values(zoo_run("breakout-v5", args={"env": trained_on}), given)
    assert values["env_kwargs"] == kwargs and warning in assumed and bool(warning) == bool(assumed)


@pytest.mark.parametrize(("shape", "count"), [((4, 84, 84), 2), ((1, 84, 84), 1), ((3, 210, 160), 0)])
def test_an_agent_without_a_config_gets_the_atari_wrappers_only_if_it_read_their_frames(shape, count):
    path = with_attributes(FOREIGN / "sb3/a2c-cnn/agent.zip", observation_space=gym.spaces.Box(0, 255, shape, np.uint8))
    values, assumed = env_values(path, "ALE/Pong-v5")
    expected = ["graphrl.wrappers:AtariWrapper", {"graphrl.wrappers:JoinFrames": {"count": 4}}][:count]
    assert values["wrappers"] == expected and values["env_kwargs"] == ({"frameskip": 1} if count else {})
    assert ("env_kwargs.frameskip=4" in assumed) == bool(count)


def test_the_users_env_kwargs_are_added_to_the_files_and_a_function_without_arguments_gets_none(caplog):
    path = zoo_run("vector-wrappers", args={"env_kwargs": {"gain": 0.25, "render_mode": "human"}})
    kwargs = config_of(graphrl.import_agent(path, TASK, env_kwargs={"mode": "kelvin"}))["env_kwargs"]
    assert kwargs == {"gain": 0.25, "mode": "kelvin"}
    assert env_values(path, function=zoo_tasks.Task)[0]["env_kwargs"] == {"gain": 0.25}
    values, assumed = env_values(path, function=lambda: None)
    assert values["env_kwargs"] == {} and "{'gain': 0.25}" in assumed
    text = refusal(zoo_run("vector-wrappers", args={"env_kwargs": {"wind": 1}}))
    assert "'wind'" in text and "The agent's files have env_kwargs: {'wind': 1}" in text


def test_the_flat_layout_of_an_uploaded_agent_is_read():
    source = FOREIGN / "zoo/stack"
    folder = Path(shutil.copytree(source / "Task-v0", "hub"))
    shutil.copy(source / "Task-v0.zip", folder / "a2c-Task-v0.zip")
    (folder / "vecnormalize.pkl").rename(folder / "vec_normalize.pkl")
    (folder / "env_kwargs.yml").write_text("\ufeffgain: 3\r\nmode: kelvin\r\n")
    assert env_values(folder)[0]["env_kwargs"] == {"gain": 3, "mode": "kelvin"} and read(folder).statistics


@pytest.mark.parametrize(
    ("config", "text"),
    [
        ({"obs_noise": 0.1}, "has 'obs_noise', which neither Zoo writes"),
        ({"vec_env_wrapper": "my.VecDelay"}, "vector wrapper VecDelay"),
        ({"env_wrapper": "my.Delay"}, "'wrappers=[my:Delay, graphrl.wrappers:JoinFrames]'"),
        ({"env_wrapper": "gymnasium.wrappers.NormalizeObservation"}, "statistics are in none of its files"),
        ({"vec_env_wrapper": "stable_baselines3.common.vec_env.VecNormalize"}, "VecNormalize twice"),
        ({"env_kwargs": {"robot": Path}}, "env_kwargs holds a Python object"),
        ({"env_wrapper": {"my.Delay": {"by": Path("a")}}}, "env_wrapper holds a Python object"),
        ({"env_kwargs": "dict(a=1)"}, "not a mapping"),
        ({"frame_stack": 10**6}, "must be from 1 to 1,000"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(config, text):
    assert text in refusal(zoo_run("stack", config))


@pytest.mark.parametrize(
    ("config", "args", "text"),
    [
        ({"callback": [{"my.Curriculum": {"steps": 3}}]}, None, "callback my.Curriculum"),
        ({"policy": None, "n_timesteps": None, "lr": 0.1}, None, "config.yml has 'lr'"),
        (None, {"action_delay": 2}, "args.yml has 'action_delay'"),
        (None, {"env": "Other-v3"}, "trained on Other-v3"),
        ({"policy_kwargs": {"activation_fn": Path}, "callback": "rl_zoo3.callbacks.RawStatisticsCallback"}, None, ""),
    ],
)
def test_what_may_have_changed_the_environment_gets_a_warning(config, args, text):
    assumed = env_values(zoo_run("stack", config, args))[1]
    assert text in assumed and bool(text) == bool(assumed)


def test_a_stack_that_cut_normalized_observations_to_integers_is_refused():
    path = zoo_run("stack") / "Task-v0.zip"
    shutil.copy(with_attributes(path, observation_space=gym.spaces.Box(280, 320, (4,), np.int32)), path)
    assert "cut its normalized observations to integers" in refusal(path)


def test_an_unknown_attribute_gets_a_warning_and_an_unknown_option_of_the_policy_is_refused():
    for library in ("sb2", "sb3"):
        source = FOREIGN / library / "td3/agent.zip"
        assert "'action_delay'" in read(with_attributes(source, action_delay=2)).assumed[0]
        assert "policy_kwargs have 'gain'" in refusal(with_attributes(source, policy_kwargs={"gain": 2}))


def test_the_libraries_own_files_have_no_unknown_key():
    files = [*FOREIGN.glob("sb?/*/agent.*"), *FOREIGN.glob("zoo/*/*.zip")]
    assert {key for file in files for key in read(file).hyperparameters} <= known_keys.ATTRIBUTES


def test_the_users_wrappers_replace_the_files_and_keep_their_arguments():
    path = zoo_run("stack", {"env_wrapper": [{"my.Delay": {"by": 2}}, "my.Noise"]})
    own = [Wrapper("mine.py:Delay", {}), Wrapper("graphrl.wrappers:JoinFrames", {})]
    values, assumed = env_values(path, wrappers=own)
    assert values["wrappers"] == [
        {"mine.py:Delay": {"by": 2}},
        env_values(FOREIGN / "zoo/stack")[0]["wrappers"][0],
    ]
    assert "call for Noise," in assumed


def test_the_tf1_zoos_time_feature_sees_no_time_limit_through_another_wrapper():
    folder = Path(shutil.copytree(FOREIGN / "sb2/td3", "agent"))
    (folder / "config.yml").write_text(
        "env_wrapper: [gymnasium.wrappers.ClipAction, utils.wrappers.TimeFeatureWrapper]"
    )
    assert env_values(folder)[0]["wrappers"][1] == {"graphrl.wrappers:TimeFeature": {"use_time_limit": False}}


def test_a_normalizer_in_vec_env_wrapper_or_under_any_name_is_found():
    config = {"normalize": None, "vec_env_wrapper": "stable_baselines3.common.vec_env.VecNormalize"}
    assert read(zoo_run("off-policy", config)).statistics
    folder = Path(shutil.copytree(FOREIGN / "sb2/ppo2-normalized", "mine"))
    (folder / "vecnormalize.pkl").rename(folder / "stats.pkl")
    assert read(folder).statistics
    shutil.copy(folder / "stats.pkl", folder / "env.pkl")
    assert "several normalizers beside it, such as env.pkl and stats.pkl" in refusal(folder)


def test_a_missing_normalizer_is_refused_if_the_files_show_it_and_is_called_unknown_otherwise(capsys):
    assert "trained under VecNormalize" in refusal(with_attributes(FOREIGN / "zoo/off-policy/Task-v0.zip"))
    folder = Path(shutil.copytree(FOREIGN / "sb2/td3", "old"))
    assert read(folder).may_lack_normalizer and not read(FOREIGN / "sb3/ppo-sizes").may_lack_normalizer
    Path("task.py").write_text("from foreign import tasks\nimport gymnasium\n")
    Path("task.py").write_text(Path("task.py").read_text() + "Env = lambda: tasks.make_env('vector-uneven', gymnasium)")
    assert main(["import", str(FOREIGN / "sb3/td3"), "--env", "task.py:Env"]) == 0
    assert "under VecNormalize is unknown" in capsys.readouterr().err
    (folder / "ret_rms.pkl").write_bytes(pickle.dumps(Path()))
    assert "trained under VecNormalize" in refusal(folder)


def test_the_score_of_the_last_training_episodes_is_shown(capsys):
    assert main(["import", str(FOREIGN / "zoo/starts"), "--env", TASK, "--out", "run"]) == 0
    data = json.loads(limits.unzipped((FOREIGN / "zoo/starts/Task-v0.zip").read_bytes())["data"])
    returns = [episode["r"] for episode in pickle.loads(base64.b64decode(data["ep_info_buffer"][":serialized:"]))]
    assert f"last 5 training episodes, with exploration, returned {np.mean(returns):.2f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("seen", "original", "verdict"),
    [
        (np.float32([[1.5, 0.1]]), np.float32([[0.5, 0.2]]), (True, False)),  # Far outside the bounds.
        (np.float32([[1.1, 0.1]]), np.float32([[0.5, 0.2]]), (None, False)),  # Just outside.
        (np.float32([[1.5, 0.1]]), np.float32([[1.6, 0.2]]), (None, False)),  # The environment ignores its bounds.
        (np.float32([[0.3, 0.1]]), np.float64([[0.5, 0.2]]), (True, False)),
        (np.float32([[0.3, 0.2]]), np.float32([[0.5, 0.2]]), (None, True)),  # An entry has not changed.
        (np.float32([[0.3, 0.0]]), np.float32([[0.5, 0.0]]), (None, False)),
        (None, np.float32([[0.5, 0.0]]), (None, False)),
    ],
)
def test_what_an_off_policy_agents_last_observations_show(seen, original, verdict):
    agent = ForeignAgent("", "", spaces.Space("Box", (2,), low=-np.ones(2), high=np.ones(2)))
    normalizers.judge_last_observations(agent, seen, original)
    assert (agent.was_normalized, agent.has_raw_obs) == verdict


@pytest.mark.parametrize(("name", "low", "high"), [("sb3-a2c-cnn", 0, 1), ("sb2-ppo2-cnn", [-1, 2], [3, 2.5])])
def test_a_cnn_reads_float_images_as_its_library_does(name, low, high):
    """The agent's pixels are moved to the range that the library would map back to [0, 1], so its outputs stay."""
    expected = np.load(FOREIGN / "expected" / f"{name}.npz")
    pixels = tasks.observations(tasks.spaces_of(str(expected["task"]), gym.spaces)[0])
    low, high = (np.broadcast_to(np.float32(bound), pixels.shape[1:]) for bound in (low, high))
    obs, changes = low + (high - low) * pixels / np.float32(255), {}
    if name.startswith("sb3"):
        obs, low, high = (np.moveaxis(x, -1, -3) for x in (obs, low, high))
        changes = {"policy_kwargs": {"normalize_images": False}}
    space = gym.spaces.Box(low, high)
    path = with_attributes(FOREIGN / name.replace("-", "/", 1) / "agent.zip", observation_space=space, **changes)
    policy = graphrl.load(graphrl.import_agent(path, sampled(str(expected["task"]), space)))
    np.testing.assert_allclose(policy.value(obs), expected["value"], atol=1e-4, rtol=1e-5)


def test_other_bounds_get_a_warning_and_for_an_image_are_refused():
    vector = spaces.Space("Box", (2,), low=np.zeros(2), high=np.ones(2))
    assert not spaces.compare_bounds(vector, gym.spaces.Box(0, 1, (4,)))
    assert not spaces.compare_bounds(vector, gym.spaces.Box(0, np.inf, (2,)))
    assert "0 to 1, and the environment's span 0 to 9" in spaces.compare_bounds(vector, gym.spaces.Box(0, 9, (2,)))[0]
    image = spaces.Space("Box", (9, 9, 1), low=np.zeros(81), high=np.ones(81))
    with pytest.raises(UnreadableError, match="pixels from 0 to 1"):
        spaces.compare_bounds(image, gym.spaces.Box(0, 255, (9, 9, 1), np.uint8))


def test_a_policy_class_of_the_users_own_needs_its_activation():
    class Own:
        def __init__(self):
            self.act_fun = np.relu  # Never run. Only its name is in the file.

    path, env = with_attributes(FOREIGN / "sb3/td3/agent.zip", policy_class=Own), sampled("vector-uneven")
    assert not read(path).needs_activation  # Its policy_kwargs name one.
    path = with_attributes(path, policy_kwargs={})
    assert "Name it with --set activation=NAME" in refusal(path, env)
    action = graphrl.load(graphrl.import_agent(path, env, activation="tanh")).predict(
        tasks.observations(env().observation_space)
    )[0]
    np.testing.assert_allclose(action, np.load(FOREIGN / "expected/sb3-td3.npz")["action"], atol=1e-4)
    assert read(with_attributes(FOREIGN / "sb2/acer/agent.zip", policy=Own)).needs_activation
    assert not read(with_attributes(FOREIGN / "sb2/td3/agent.zip", policy=Own)).needs_activation  # It is the default.


def test_spinning_ups_episodes_end_at_its_max_ep_len():
    assert (
        config_of(graphrl.import_agent(FOREIGN / "spinning-up/vpg", sampled("vector-choice")))["max_episode_steps"]
        == 1000
    )


def linear_schedule(initial_value):
    return lambda progress_remaining: progress_remaining * initial_value


def tuning_of(path):
    agent = read(path)
    return fine_tuning.settings_for(agent, agent.settings["algo"]), agent.left_behind


def test_fine_tuning_gets_the_schedules_that_the_agent_has_pickled():
    values, _ = tuning_of(with_attributes(FOREIGN / "zoo/vector-wrappers/Task-v0.zip", _last_original_obs=None))
    assert (values["learning_rate"], values["clip_range"]) == (0.0002, 0.15)
    path = with_attributes(
        FOREIGN / "sb3/ppo-sizes/agent.zip", learning_rate=linear_schedule(0.01), clip_range=lambda p: p / 3.0
    )
    values, lost = tuning_of(path)
    assert values["learning_rate"] == 0.001 and "clip_range" not in values and "function of clip_range" in lost[-1]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("baselines/deepq.pkl", {"epsilon": 0.02}),
        ("sb3/qrdqn", {"epsilon": 0.01, "learning_rate": 5e-6, "batch_size": 8}),
        ("spinning-up/ppo", {"policy_learning_rate": 3e-5, "value_learning_rate": 1e-4, "gae_lambda": 0.97}),
        ("spinning-up/td3", {"actor_learning_rate": 1e-4, "critic_learning_rate": 1e-4, "tau": 0.005, "batch_size": 8}),
    ],
)
def test_fine_tuning_starts_gently(path, expected):
    values, _ = tuning_of(FOREIGN / path)
    assert {key: values[key] for key in expected} == pytest.approx(expected)


def test_rewards_are_normalized_with_the_gamma_of_the_agents_normalizer():
    assert config_of(graphrl.import_agent(FOREIGN / "zoo/off-policy", TASK))["normalize_reward_gamma"] == 0.9
