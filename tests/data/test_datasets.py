import json
import sys
import warnings
from pathlib import Path

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from numpy.testing import assert_allclose

import graphrl
from graphrl import InputError
from graphrl.data.dataset import Dataset

import support
from sample_envs import Counter, Sampled

# Three episodes: one terminates, one times out, and the last is cut off by the end of the file.
ARRAYS = {
    "observations": np.arange(7.0)[:, None],
    "actions": np.array([0, 1, 1, 0, 1, 0, 0]),
    "rewards": np.arange(7.0),
    "terminals": np.array([0, 1, 0, 0, 0, 0, 0], bool),
    "timeouts": np.array([0, 0, 0, 0, 1, 0, 0], bool),
}


def saved(name="data.npz", **changes):
    arrays = {key: value for key, value in (ARRAYS | changes).items() if value is not None}
    if name.endswith(".npz"):
        np.savez(name, **arrays)
    else:
        with h5py.File(name, "w") as file:
            file.update(arrays | {"infos/qpos": np.zeros(3)})
    return name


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
    with pytest.raises(InputError, match="needs discrete actions"):
        support.train("cql", env, dataset=saved(observations=np.zeros((7, 4)), actions=np.full((7, width), 0.5)))


def test_a_run_of_format_1_still_ignores_other_libraries_field_names():
    whole, paused = support.whole_and_paused("cql", "none", 20, dataset=saved(), total_timesteps=40)
    manifest = json.loads((paused.path / "manifest.json").read_text())
    del manifest["environment"], manifest["input_rules"]
    manifest["format"], manifest["versions"]["graphrl"] = 1, "0.1.0"
    (paused.path / "manifest.json").write_text(json.dumps(manifest))
    saved(next_obs=ARRAYS["observations"])  # Today's rules would read this as next_observations.
    assert graphrl.resume(paused).weights_sha256 == whole.weights_sha256
