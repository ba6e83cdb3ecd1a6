from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import graphrl
from graphrl import InputError
from graphrl.core.specs import ActionSpec
from graphrl.envs import ids
from graphrl.envs.source import EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.envs.vector import make_vector_env, python

import support
from sample_envs import Counter, KeepsOwnState, Sampled, Unseeded


@given(st.floats(-1e4, 1e4, width=32), st.floats(0, 1e4, width=32), st.floats(-1, 1, width=32))
def test_actions_reach_both_bounds_and_never_leave_them(low, width, action):
    low, high = np.float32(low), np.float32(low + width)
    spec = ActionSpec("Box", (1,), "float32", (float(low),), (float(high),), unit=True)
    ends, inside = spec.to_env(np.float32([[-1], [1]])), spec.to_env(np.float32([[action]]))
    assert np.allclose(ends.ravel(), [low, high], rtol=0, atol=1e-37) and low <= inside <= high


def test_infinite_bounds_are_refused_by_name():
    with pytest.raises(InputError, match=r"sac needs finite action bounds.*low=\[-inf\]"):
        support.plan("sac", lambda: gym.wrappers.ClipAction(Counter()))
    assert support.train("ppo", lambda: gym.wrappers.ClipAction(Counter()), total_timesteps=40).updates


def test_a_mismatch_names_both_spaces():
    with pytest.raises(
        InputError, match=r"td3 acts in Box spaces, but CartPole-v1 has Discrete actions\. These fit:.* ppo"
    ):
        support.plan("td3", "CartPole-v1")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Pendulum-v0", "Use Pendulum-v1: the speed"),
        ("HalfCheetah-v2", "Use HalfCheetah-v4, which runs on the official"),
        ("HalfCheetah-v1", "Use HalfCheetah-v4"),
        ("LunarLander-v2", "Use LunarLander-v3: the physics"),
        ("Taxi-v1", "Use Taxi-v"),
        ("pendulum-v1", "Did you mean 'Pendulum-v1'"),
        ("no_such_module:Env-v0", "Cannot import 'no_such_module'"),
        ("missing.py:Env", "no file missing.py"),
        (f"{support.SAMPLE_ENVS}:Countr", "Did you mean 'Counter'"),
    ],
    ids=lambda value: value[-20:],
)
def test_an_unusable_environment_is_explained_and_leaves_no_folder(name, message):
    with pytest.raises(InputError, match=message):
        support.train("sac", name, out="run")
    assert not Path("run").exists()


@pytest.mark.parametrize(("name", "extra"), [("Hopper-v5", "mujoco"), ("BipedalWalker-v3", "box2d")])
def test_a_missing_extra_gets_its_install_command(name, extra):
    assert f'pip install ".[{extra}]"' in ids.advice(name, gym.error.DependencyNotInstalled())


def test_the_time_limit_can_be_raised_under_other_wrappers():
    run = support.train("ddpg", lambda: gym.Wrapper(gym.make("Pendulum-v1")), max_episode_steps=300, total_timesteps=5)
    assert support.rows(run, "eval")[0]["length"] == "300"


def test_an_id_keeps_its_preset_behind_a_module():
    assert support.plan("dqn", "graphrl.envs:graphrl/Catch-v0").settings.frame_stack == 2


def test_a_wrong_argument_is_named():
    with pytest.raises(InputError, match="unexpected keyword argument 'gravity'"):
        support.plan("sac", env_kwargs={"gravity": 1})


def test_a_module_may_register_its_environment(tmp_path, monkeypatch):
    Path("my_envs.py").write_text("import gymnasium\ngymnasium.register('Mine-v0', 'sample_envs:Counter')")
    monkeypatch.syspath_prepend(tmp_path)
    assert read_specs(EnvSource("my_envs:Mine-v0")) == read_specs(EnvSource("sample_envs:Counter"))


OBSERVATION_SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 0]]),
    spaces.MultiBinary([2, 2]),
    spaces.Box(-1, 1, (), np.float64),
    spaces.Box(-1, 1, (2, 3, 2), np.float64),
    spaces.Tuple([spaces.Discrete(2), spaces.Dict({"left arm": spaces.Box(0, 9, (2,), int), "b": spaces.Discrete(4)})]),
]


@pytest.mark.parametrize("space", OBSERVATION_SPACES, ids=lambda space: type(space).__name__)
@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("ddpg", {"n_step": 2}),
        support.thorough("ppo", {"lstm_size": 4, "sequence_length": 4}),
        support.thorough("drqn", {}),
    ],
)
def test_any_observation_space_trains_and_predicts(space, algo, settings):
    actions = spaces.Discrete(3, start=-1) if algo == "drqn" else spaces.Box(0, 3, (2, 2), np.float64)
    real = isinstance(space, spaces.Box | spaces.Tuple)
    run = support.train(algo, lambda: Sampled(space, actions), total_timesteps=50, normalize_obs=real, **settings)
    policy = graphrl.load(run)
    assert actions.contains(policy.predict(space.sample())[0])
    assert policy.predict(gym.vector.utils.batch_space(space, 5).sample())[0].shape == (5, *actions.shape)


def test_categories_are_one_hot_from_their_start():
    model = support.model("sac", lambda: Sampled(spaces.MultiDiscrete([3, 2], start=[-1, 5])))
    assert model.algorithm.prepare_obs({"obs": np.array([[-1, 6], [1, 5]])})["obs"].numpy().tolist() == [
        [1, 0, 0, 0, 1],
        [0, 0, 1, 1, 0],
    ]


def vector(source, seed=0):
    return make_vector_env(source, read_specs(source), [np.random.default_rng(seed)])


def walk(envs, steps):
    size = envs.env.action_space.shape
    return [envs.step(np.full((1, *size), np.sin(t), np.float32)) for t in range(steps)]


@pytest.mark.parametrize(
    "source",
    [
        EnvSource("Pendulum-v1", limit=37),
        EnvSource("Hopper-v5"),
        support.with_box2d(EnvSource("LunarLanderContinuous-v3")),
        support.with_box2d(EnvSource("BipedalWalker-v3", limit=60)),
        EnvSource("own", function=KeepsOwnState),
    ],
    ids=lambda source: source.name,
)
def test_a_restored_environment_goes_on_in_the_same_way(source):
    original = vector(source)
    for _ in range(8):
        walk(original, 71)
        restored = vector(source, seed=1)
        restored.set_state(original.get_state())
        assert restored.restart_reasons == [None]
        np.testing.assert_equal(walk(restored, 70), walk(original, 70))


def test_what_cannot_be_restored_starts_a_new_episode(monkeypatch):
    monkeypatch.setattr(python, "MAX_RECORDED_ACTIONS", 5)
    for source, steps, reason in [
        (EnvSource("unseeded", function=Unseeded), 2, "not deterministic"),
        (EnvSource("Pendulum-v1", restorable=False), 2, "restore_env is off"),
        (EnvSource("Pendulum-v1"), 9, "longer than the 5 actions"),
    ]:
        original, restored = vector(source), vector(source)
        walk(original, steps)
        restored.set_state(original.get_state())
        assert reason in restored.restart_reasons[0] and restored.lengths[0] == 0
