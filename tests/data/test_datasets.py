import dataclasses
import json
import sys
import warnings
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from numpy.testing import assert_allclose, assert_array_equal

import graphrl
from graphrl import InputError
from graphrl.data.dataset import Dataset
from graphrl.data.dataset_files import Wanted
from graphrl.extend import CQL

import sample_algorithms
import support
from sample_datasets import ARRAYS, minari_dataset, saved
from sample_envs import Counter, Sampled


@pytest.mark.parametrize("name", ["data.npz", "data.hdf5"])
def test_without_next_observations_no_transition_crosses_an_episodes_end(name):
    dataset = Dataset(saved(name), None)
    batch = dataset.transitions(dataset.rows)
    assert batch["obs"].ravel().tolist() == [0, 1, 2, 3, 5]
    assert batch["next_obs"].ravel().tolist() == [1, 1, 3, 4, 6]
    assert dataset.terminated[dataset.rows].tolist() == [False, True, False, False, False]


def test_a_timeout_bootstraps_and_a_terminal_does_not():
    loop = support.plan(
        "cql", "none", dataset=saved(next_observations=ARRAYS["observations"] + 0.5), batch_size=200
    ).build_loop()
    seen = []
    loop.learner.update = lambda batch, step: seen.append(batch)
    loop.advance()
    obs = seen[0]["obs"].ravel()
    assert set(obs) == set(range(7)) and (seen[0]["next_obs"].ravel() == obs + 0.5).all()
    assert_allclose(seen[0]["discount"].ravel(), 0.99 * (obs != 1))
    assert (seen[0]["behaviour"].argmax(-1) == seen[0]["action"]).all()


def test_probabilities_are_counted_where_observations_are_discrete():
    dataset = Dataset(saved(observations=np.array([5, 5, 5, 5, 7, 7, 7])), None)
    assert_allclose(dataset.action_probs, [[0.5, 0.5]] * 4 + [[2 / 3, 1 / 3]] * 3)
    with pytest.raises(InputError, match="cannot be counted"):
        support.train("cql", dataset=saved(), behaviour="probabilities")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"terminals": None}, "it has no terminals"),
        ({"actions": None}, "it has no actions"),
        ({"rewards": np.zeros(6)}, r"rewards has the shape \(6,\)"),
        ({"observations": np.zeros((7, 3))}, r"observations has the shape \(7, 3\)"),
        ({"actions": np.array([0, 1, 2, 0, 0, 0, 0])}, "actions is 2 in row 2. It must hold whole numbers from 0 to 1"),
        ({"actions": np.full(7, 0.5)}, "its actions are continuous"),
        ({"rewards": np.array([0, 0, 0, np.nan, 0, 0, 0])}, "rewards is NaN or infinite in row 3"),
        ({"action_probs": np.ones((7, 2))}, "action_probs is .* in row 0"),
        ({"observations": np.array([{}] * 7)}, "observations holds Python objects"),
        ({key: value[:0] for key, value in ARRAYS.items()}, "holds no steps"),
        ({"format": np.array([1, 2])}, "format is .* one whole number"),
        ({"format": np.array(2)}, "format version 2"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_fault_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        support.plan("cql", lambda: Counter(discrete=True), dataset=saved(**changes))


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "is empty"), (b"\x80\x04K.", "neither"), (b"PK?", "Cannot read")]
)
def test_a_file_that_is_no_dataset_is_named(content, message):
    Path("data.npz").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Dataset("data.npz", None)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_dataset_keeps_its_spaces_and_makes_no_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    steps = {"actions": [1, 2], "rewards": [0.0, 1.0], "terminations": [False, True], "truncations": [False, False]}
    lake = gym.make("FrozenLake-v1")
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers("lake-v0", [EpisodeBuffer(observations=[0, 4, 5], **steps)], env=lake)
    assert support.plan("cql", "none", dataset="lake-v0").specs == support.plan("dqn", "FrozenLake-v1").specs
    metadata = tmp_path / "lake-v0/data/metadata.json"
    metadata.write_text(metadata.read_text().replace('"observation_space"', '"other"'))
    with pytest.raises(InputError, match="lacks the dataset's spaces"):
        support.plan("cql", "none", dataset="lake-v0")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_dataset_by_id_and_by_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    space = gym.spaces.Dict({"x": gym.spaces.Box(0, 99, (1,)), "image": gym.spaces.Box(0, 255, (32, 32, 3), np.uint8)})

    def episode(first, terminates):
        x = np.arange(first, first + 3, dtype=np.float32)[:, None]
        obs = {"x": x, "image": np.full((3, 32, 32, 3), 200, np.uint8)}
        ends = {"terminations": [False, terminates], "truncations": [False, not terminates]}
        return EpisodeBuffer(observations=obs, actions=[0, 1], rewards=[1.0, 2.0], infos={}, **ends)

    spaces = {"observation_space": space, "action_space": gym.spaces.Discrete(4)}
    minari.create_dataset_from_buffers("tiny/test-v0", [episode(0, True), episode(10, False)], **spaces)
    for name in ("tiny/test-v0", str(tmp_path / "tiny/test-v0")):
        dataset = Dataset(name, None)
        batch = dataset.transitions(dataset.rows)
        assert (batch["obs.x"].ravel().tolist(), batch["next_obs.x"].ravel().tolist()) == (
            [0, 1, 10, 11],
            [1, 2, 11, 12],
        )
        assert dataset.terminated.tolist() == [False, True, False, False] and dataset.specs.action.choices == (4,)
        assert_allclose(batch["obs.image"], 200, atol=2)
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(InputError, match=r'pip install "\.\[minari\]"'):
        Dataset("tiny/test-v0", None)


@pytest.mark.parametrize("name", ["out.npz", "out.hdf5"])
def test_what_collect_writes_trains_with_and_without_the_environment(name):
    def env():
        obs = gym.spaces.Tuple([gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(3, start=4)])
        return Sampled(obs, gym.spaces.Discrete(3, start=-1))

    source = support.train("dqn", env, total_timesteps=5)
    scores = graphrl.collect(source, name, episodes=60, epsilon=0.3, env=env)
    dataset = Dataset(name, None)
    assert len(dataset.rows) == sum(scores.lengths) and dataset.terminated.sum() == 60
    assert np.mean(dataset.action == dataset.action_probs.argmax(axis=1)) == pytest.approx(0.8, abs=0.06)
    assert_allclose(dataset.action_probs.max(axis=1), 0.8)

    with_env, without = support.train("cql", env, dataset=name), support.train("cql", dataset=name)
    assert with_env.weights_sha256 == without.weights_sha256
    assert with_env.eval_return_mean == 0 and without.eval_return_mean is None
    assert graphrl.evaluate(without, env=env, episodes=1).mean == 0
    with pytest.raises(InputError, match="exists already"):
        graphrl.collect(source, name, episodes=1, env=env)


def test_collect_records_a_time_limit_as_a_timeout():
    run = support.train("ddpg", "graphrl/ConstantReward-v0", total_timesteps=5, hidden_sizes=[])
    graphrl.collect(run, "cut.npz", episodes=2)
    with np.load("cut.npz") as arrays:
        assert np.flatnonzero(arrays["timeouts"]).tolist() == [4, 9] and not arrays["terminals"].any()


def test_a_collected_dataset_keeps_spaces_that_its_steps_do_not_show():
    def env():
        return Sampled(gym.spaces.Discrete(500), gym.spaces.Discrete(9, start=1))

    graphrl.collect(support.train("dqn", env, total_timesteps=5), "few.npz", episodes=1, env=env)
    assert Dataset("few.npz", None).specs == support.plan("dqn", env).specs


def test_a_resume_takes_a_moved_dataset_but_not_another():
    run = support.train("cql", dataset=saved(), stop_at=50)
    Path("data.npz").rename("moved.npz")
    saved(rewards=np.ones(7))
    with pytest.raises(InputError, match="not the dataset"):
        graphrl.resume(run)
    assert graphrl.verify(run).causes == ("the dataset has changed",)
    assert graphrl.verify(run, dataset="moved.npz").identical
    assert (
        graphrl.resume(run, dataset="moved.npz").weights_sha256
        == support.train("cql", dataset="moved.npz").weights_sha256
    )


@pytest.mark.parametrize("name", ["data.npz", "data.hdf5"])
def test_other_libraries_names_give_the_same_transitions(name):
    after = ARRAYS["observations"][::-1]
    expected = Dataset(saved("usual.npz", next_observations=after), None).sha256()
    gone = dict.fromkeys(ARRAYS)
    common = gone | {"obs": ARRAYS["observations"], "acts": ARRAYS["actions"], "reward": ARRAYS["rewards"]}
    for others in (
        {"next_obs": after, "dones": ARRAYS["terminals"]},
        {"obs2": after, "done": ARRAYS["terminals"] | ARRAYS["timeouts"], "truncated": ARRAYS["timeouts"]},
        {"next_states": after, "terminations": ARRAYS["terminals"]},
    ):
        assert Dataset(saved(name, **common | others), None).sha256() == expected


def test_missing_timeouts_mean_none_and_a_field_under_an_unknown_name_is_named():
    assert Dataset(saved(timeouts=None), None).rows.tolist() == [0, 1, 2, 3, 4, 5]
    for changes, text in [
        ({"the_next_frames": ARRAYS["observations"]}, "has the_next_frames, but no next_observations"),
        ({"timeouts": None, "was_truncated": ARRAYS["timeouts"]}, "has was_truncated, but no timeouts"),
        ({"next_obs": ARRAYS["observations"], "obs2": ARRAYS["observations"]}, "either may be"),
    ]:
        with pytest.raises(InputError, match=text):
            Dataset(saved(**changes), None)


@pytest.mark.parametrize("env", ["none", "CartPole-v1"])
@pytest.mark.parametrize("width", [1, 2])
def test_continuous_actions_are_named_as_the_cause(env, width):
    cause = "has Box actions. These fit: bc, td3_bc.$" if env == "none" else "needs discrete actions"
    with pytest.raises(InputError, match=cause):
        support.train("cql", env, dataset=saved(observations=np.zeros((7, 4)), actions=np.full((7, width), 0.5)))


def test_a_run_of_format_1_still_ignores_other_libraries_field_names():
    whole, paused = support.whole_and_paused("cql", "none", 20, dataset=saved(), total_timesteps=40)
    manifest = json.loads((paused.path / "manifest.json").read_text())
    del manifest["environment"], manifest["input_rules"]
    manifest["format"], manifest["versions"]["graphrl"] = 1, "0.1.0"
    (paused.path / "manifest.json").write_text(json.dumps(manifest))
    saved(next_obs=ARRAYS["observations"])  # Today's rules would read this as next_observations.
    assert graphrl.resume(paused).weights_sha256 == whole.weights_sha256


def test_cloning_keeps_every_step_and_ignores_what_it_does_not_need():
    unusable = {"rewards": np.full(7, np.nan), "terminals": None, "timeouts": None, "the_next_frames": np.zeros(7)}
    dataset = Dataset(saved(**unusable), None, wanted=Wanted(transitions=False))
    assert dataset.rows.tolist() == list(range(7)) and dataset.transitions(dataset.rows).keys() == {"obs", "action"}
    with pytest.raises(InputError, match=r"it has no observations\. It needs observations and actions"):
        support.plan("bc", "none", dataset=saved(observations=None))


def d4rl_file(actions):
    """Write a file in the layout of D4RL's MuJoCo datasets."""
    groups = {"infos/action_log_probs": np.zeros(7), "infos/qvel": np.zeros((7, 6)), "metadata/algorithm": "SAC"}
    groups |= {
        "metadata/iteration": 100,
        "metadata/policy/fc0/bias": np.zeros(7),
        "metadata/policy/nonlinearity": "relu",
    }
    return saved("hopper.hdf5", actions=np.float32(actions), next_observations=ARRAYS["observations"] + 1, **groups)


def box_env(low, high):
    return lambda: Sampled(Counter.observation_space, gym.spaces.Box(low, high, (2,)))


def test_without_an_environment_the_bounds_are_the_range_of_the_logged_actions():
    name = d4rl_file(np.linspace([-0.9, 0], [1.0000002, 0.5], 7))
    dataset = support.plan("td3_bc", "none", dataset=name).dataset
    assert_allclose(dataset.specs.action.bounds, [[-0.9, 0], [1, 0.5]], atol=1e-6)
    assert_allclose(dataset.action, np.linspace([-1, -1], [1, 1], 7), atol=1e-6)
    run = support.train("td3_bc", dataset=name, total_timesteps=4, **support.TINY)
    assert graphrl.evaluate(run, env=box_env(-1, 1), episodes=1).mean == 0
    with pytest.raises(InputError, match="another action space"):
        graphrl.evaluate(run, env=box_env(0, 1), episodes=1)


def test_an_action_past_its_bounds_is_clipped_only_if_that_is_a_rounding_error():
    actions = np.linspace([-1.000001, -1], [1.000001, 1], 7)
    dataset = support.plan("td3_bc", box_env(-1, 1), dataset=d4rl_file(actions)).dataset
    assert_array_equal(dataset.action[[0, -1]], [[-1, -1], [1, 1]])
    with pytest.raises(InputError, match="in row 0, outside the bounds"):
        support.plan("td3_bc", box_env(-1, 1), dataset=d4rl_file(1.01 * actions))


@pytest.mark.parametrize(
    ("actions", "space"),
    [
        (np.linspace(2, 3, 7), gym.spaces.Box(2, 3, (1,))),
        (np.arange(14).reshape(7, 2) % [3, 4] + [0, 1], gym.spaces.MultiDiscrete([3, 5])),
        (np.eye(7, 2, dtype=bool), gym.spaces.MultiBinary(2)),
    ],
    ids=["Box", "MultiDiscrete", "MultiBinary"],
)
def test_the_kind_of_actions_is_inferred(actions, space):
    envs = ("none", lambda: Sampled(Counter.observation_space, space))
    inferred, given = (support.plan("bc", env, dataset=saved(actions=actions)).dataset for env in envs)
    assert (inferred.specs, inferred.sha256()) == (given.specs, given.sha256())


NESTED = gym.spaces.Dict(arm=gym.spaces.Tuple([gym.spaces.Box(0, 4, (2,))]), grip=gym.spaces.Box(-2, 0, (1,)))


@pytest.mark.parametrize(
    ("space", "actions"),
    [
        (gym.spaces.Box(np.float32([0, 0, -2]), np.float32([4, 4, 0])), np.float32([[0, 1, -2], [2, 4, 0]])),
        (NESTED, {"grip": np.float32([[-2], [0]]), "arm": (np.float32([[0, 1], [2, 4]]),)}),
    ],
    ids=["Box", "Dict"],
)
def test_minaris_continuous_actions_are_scaled_by_its_recorded_bounds(space, actions):
    name = minari_dataset(Counter.observation_space, space, observations=np.float32([[0], [1], [2]]), actions=actions)
    batch = support.plan("td3_bc", "none", dataset=name).dataset.transitions(np.arange(2))
    assert_array_equal(batch["action"], [[-1, -0.5, -1], [0, 1, 1]])
    assert (batch["reward"].tolist(), batch["next_obs"].ravel().tolist()) == ([1, 2], [1, 2])
    assert_array_equal(support.plan("bc", "none", dataset=name).dataset.action, [[0, 1, -2], [2, 4, 0]])


@pytest.mark.parametrize(
    ("space", "name"),
    [
        (NESTED, "out.hdf5"),
        support.thorough(gym.spaces.Tuple([gym.spaces.Discrete(3, start=4), gym.spaces.MultiBinary(2)]), "out.npz"),
        support.thorough(gym.spaces.Dict(only=gym.spaces.Discrete(3, start=4)), "out.npz"),
        support.thorough(gym.spaces.Box(-np.inf, np.inf, (2,)), "out.npz"),
    ],
    ids=["Dict", "Tuple", "one part", "unbounded"],
)
def test_collect_writes_the_actions_that_the_environment_got(space, name):
    got = []

    class Recording(Sampled):
        def step(self, action):
            got.append(gym.spaces.flatten(space, action))
            return super().step(action)

    def env():
        return Recording(Counter.observation_space, space)

    run = support.train("a2c", env, total_timesteps=1, **support.TINY)
    got.clear()
    graphrl.collect(run, name, episodes=3, epsilon=0 if isinstance(space, gym.spaces.Box) else 0.5, env=env)
    dataset = support.plan("bc", "none", dataset=name).dataset
    spec = dataset.specs.action
    assert_array_equal(
        [gym.spaces.flatten(space, spec.nest(spec.to_env(dataset.action), i)) for i in dataset.rows], got
    )


def test_nested_actions_need_their_spaces():
    with pytest.raises(InputError, match=r"a Dict or Tuple.*Pass its --env"):
        support.plan("bc", "none", dataset=saved(actions=None, **{"actions/gear": ARRAYS["actions"]}))


class Costly(Counter):
    """Costs ten times the observation that an action is taken in."""

    def __init__(self):
        super().__init__(discrete=True)

    def step(self, action):
        cost = 10 * float(self.shown[0])
        return *super().step(action)[:4], {"cost": cost}


class ReadsCost(CQL):
    def objective(self, batch):
        stats = {"cost": batch.info["cost"], "miss": abs(batch.info["cost"] - 10 * batch.obs["obs"][:, 0])}
        return dataclasses.replace(super().objective(batch), stats=stats)


def collected_costs():
    run = support.train("dqn", Costly, total_timesteps=5, info_keys=["cost"])
    graphrl.collect(run, "costs.hdf5", episodes=2, env=Costly)
    return "costs.hdf5"


def minari_costs(costs):
    episode = {"observations": np.float32([[1], [2], [3]]), "actions": [0, 1], "infos": {"cost": costs, "x": [0] * 3}}
    return minari_dataset(Counter.observation_space, gym.spaces.Discrete(2), **episode)


COSTS = {
    "collect": collected_costs,
    "D4RL": lambda: saved("data.hdf5", **{"infos/cost": 10 * ARRAYS["observations"]}),
    "Minari": lambda: minari_costs([99, 10, 20]),
    "Minari without the first info": lambda: minari_costs([10, 20]),
}


@pytest.fixture
def reads_cost(monkeypatch):
    monkeypatch.setattr(sample_algorithms, "ReadsCost", ReadsCost, raising=False)
    return support.sample_algorithm("ReadsCost")


@pytest.mark.parametrize("source", COSTS)
def test_info_reaches_the_batch_with_its_own_step(source, reads_cost):
    plan = support.plan(reads_cost, "none", dataset=COSTS[source](), info_keys=["cost"], **support.TINY)
    report = support.advance(plan.build_loop(), 3).report()
    assert report["miss"] == 0 and report["cost"] > 10


def test_info_is_needed_and_hashed_only_if_the_objective_reads_it(reads_cost):
    def sha256(algo, costs):
        name = saved(**{"infos/cost": costs})
        return support.plan(algo, "none", dataset=name, info_keys=["cost"], **support.TINY).build_loop().data_sha256

    assert sha256("cql", None) == sha256("cql", np.array([{}] * 7)) == Dataset(saved(), None).sha256()
    assert sha256(reads_cost, np.zeros(7)) != sha256(reads_cost, np.ones(7))
    with pytest.raises(InputError, match=r"reads info\['cost'\]\. Add it as the array infos/cost"):
        sha256(reads_cost, None)
