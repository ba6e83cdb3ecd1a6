"""Data on the learner's device beside fed data. A second logical CPU stands in for the GPU."""

import collections
import contextlib
import copy
import functools

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import graphrl
from graphrl import RunError
from graphrl.core.backend import tf
from graphrl.core.specs import Column, ObsPart
from graphrl.data import frames
from graphrl.data.replay import Replay
from graphrl.runtime import mirror
from graphrl.runtime.batch_sources import SLOTS, ReplaySource
from graphrl.runtime.function import Function
from graphrl.runtime.model import Model
from graphrl.runtime.tuning import Tuner
from graphrl.store.folder import RunFolder

import support
from sample_envs import Counter, Sampled


@pytest.fixture(autouse=True)
def _on_a_second_device(monkeypatch, own_graphs):
    monkeypatch.setattr(Tuner, "device", lambda tuner: "/cpu:1")


@contextlib.contextmanager
def fed():
    """On the same device."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Model, "data_on_device", False)
        yield


CATCH = {"env": "graphrl/Catch-v0", "frame_stack": 3, "batch_size": 4}
RING = {"buffer_size": 70, "train_freq": 6, "gradient_steps": 3, "num_envs": 2}
MIXED = spaces.Dict(eye=spaces.Box(0, 255, (8, 8, 2), np.uint8), gear=spaces.Discrete(3), x=spaces.Box(-1, 1, (2,)))
LSTM = {"lstm_size": 4, "sequence_length": 4, "num_envs": 2}
WORKERS = {"workers": 2, "worker_backend": "in_process"}
XLA = {"learner_path": "xla"}


@pytest.mark.parametrize(
    ("algo", "more"),
    [
        ("sac", RING | XLA | {"prioritized": True, "n_step": 3, "normalize_obs": True}),
        ("dqn", RING | CATCH | {"n_step": 2}),
        ("drqn", RING | CATCH | {"prioritized": True, "burn_in": 1, "sequence_period": 2}),
        ("ppo", XLA | {"num_envs": 2, "batch_size": 24, "frame_stack": 2}),
        support.thorough("ppo", CATCH | XLA | {"num_envs": 2, "batch_size": 24, "target_kl": 1e-4}),
        support.thorough("ppo", LSTM | {"env": lambda: Sampled(copy.deepcopy(MIXED)), "frame_stack": 2}),
        support.thorough("ppo", WORKERS | {"worker_mode": "rollouts"}),
        support.thorough("trpo", {"cg_steps": 3, "fisher_stride": 2}),
        support.thorough("td3", RING | XLA | {"train_freq": 100, "gradient_steps": 150}),
        support.thorough("td3", RING | XLA | {"train_after_episode": True, "max_episode_steps": 17}),
        support.thorough("ddpg", RING | WORKERS | {"env": lambda: Sampled(copy.deepcopy(MIXED)), "block_steps": 9}),
    ],
)
def test_resident_data_gives_the_fed_run_bit_for_bit_across_a_resume(algo, more):
    with fed():
        expected = support.train(algo, **more)
    function = more["env"] if callable(more.get("env")) else None
    run = graphrl.resume(support.train(algo, stop_at=131, **more), env=function, quiet=True)
    assert run.exact and run.updates > 3 and run.weights_sha256 == expected.weights_sha256
    for found, wanted in zip(*(support.rows(one, "progress") for one in (run, expected)), strict=True):
        if more.get("gradient_steps", 0) < 128:  # Longer bursts add their statistics up in another order.
            assert found == wanted


@functools.cache
def rig():
    """One graph for all examples."""
    model = support.model("sac", device="/cpu:1")
    image = ObsPart((), "image", (8, 8, 2)).column
    columns = {"obs": image, "next_obs": image, "flag": Column((2,), "bool"), "action": Column((), "int32")}
    source = ReplaySource(model, Replay(columns, 13, np.random.default_rng(0)), 1)
    with model.building():
        tf.get_variable("main/unused", [1], initializer=tf.zeros_initializer())
        feeds = source.inputs(model.placeholders(columns, None))
        read = source.function(model, feeds, {name: tf.identity(feeds[name]) for name in columns})
    model.start()
    return source, read, dict(source._sizes)


@settings(max_examples=15)
@given(st.lists(st.integers(1, 16), min_size=1, max_size=12), st.sampled_from([2, 6, 250]), st.integers(0, 1000))
def test_the_mirror_agrees_with_the_replay_however_items_and_frames_come(blocks, shades, seed):
    (source, read, sizes), rng = rig(), np.random.default_rng(seed)
    replay = source._replay = Replay(source._replay.columns, 13, rng)
    source._sizes = dict(sizes)
    source.invalidate()
    for count in blocks:
        obs, next_obs = rng.integers(shades, size=(2, count, 1, 1, 2), dtype=np.uint8) + np.zeros((8, 8, 2), np.uint8)
        others = {"flag": rng.random((count, 2)) < 0.5, "action": rng.integers(-5, 5, count)}
        replay.add({"obs": obs, "next_obs": next_obs, **others})
        batch = source.batches(slots := np.arange(len(replay)))
        assert list(batch) == [SLOTS]
        np.testing.assert_equal(read(batch), replay.gather(slots))


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30), st.integers(1, 4), st.booleans())
def test_unstacked_frames_stack_again(shades, size, last):
    """A shade of 0 begins an episode."""
    stacks, stack = [], [9] * size
    for t, shade in enumerate(shades):
        stacks.append(stack := [*stack[1:], shade] if shade else [10 + t] * size)
    images = np.array(stacks, np.uint8)[..., None, None] + np.zeros((8, 8), np.uint8)
    column = Column((8, 8, size) if last else (size, 8, 8), "uint8", (8, 8), last)
    distinct, indices = frames.unstack(np.moveaxis(images, 1, -1) if last else images, column)
    np.testing.assert_array_equal(distinct[indices].reshape(images.shape), images)
    assert len(distinct) <= len(shades) + 1


@pytest.mark.parametrize("dtype", [np.float32, "float16", np.dtype("float64"), np.uint8, bool, np.int32])
def test_a_column_keeps_its_values_however_its_type_is_spelled(dtype):
    table = mirror.Table(support.model("sac", device="/cpu:1"), "table", {"x": Column((), dtype)})
    given = np.array([0.5, 100.25]).astype(dtype)
    np.testing.assert_array_equal(given.astype(table.variables["x"].dtype.as_numpy_dtype), given)


@pytest.fixture
def traffic(monkeypatch):
    """Each call into the session, with the bytes that it feeds and the names that it fetches."""
    calls, call = [], Function.__call__
    Call = collections.namedtuple("Call", "feeds bytes pixels fetches")

    def counting(function, feed_dict):
        arrays = [np.asarray(feed_dict[name]) for name in function.feeds]
        pixels = sum(x.nbytes for x in arrays if x.dtype == np.uint8)
        calls.append(Call(set(function.feeds), sum(x.nbytes for x in arrays), pixels, set(function.fetches)))
        return call(function, feed_dict)

    monkeypatch.setattr(Function, "__call__", counting)
    return calls


def pong(algo, **more):
    sizes = {"encoder": "small_cnn", "hidden_sizes": [], "batch_size": 32, "max_episode_steps": 45}
    return contextlib.closing(support.plan(algo, "ALE/Pong-v5", **sizes | XLA | more).build_loop())


def test_an_atari_dqn_update_is_one_call_that_feeds_under_40_kb_and_fetches_nothing(traffic):
    with pong("dqn") as loop:
        before = support.advance(loop, 44).learner.updates
        traffic.clear()
        support.advance(loop, 100)
    updates = [call for call in traffic if "key" not in call.feeds]
    assert len(updates) == loop.learner.updates - before == 14
    assert 4 * 84 * 84 < max(call.bytes for call in updates) < 40_000 and not any(call.fetches for call in updates)


def test_a_ppo_frame_is_sent_once_for_acting_and_once_for_learning_and_an_epoch_is_one_call(traffic):
    with pong("ppo", num_envs=2, rollout_steps=32, n_epochs=3) as loop:
        support.advance(loop, 64)
        traffic.clear()
        support.advance(loop, 128)
    acting, learning = (sum(c.pixels for c in traffic if ("key" in c.feeds) == acts) / 84**2 for acts in (True, False))
    # Beside those: the 3 older frames of each environment's first stack, and a stack to bootstrap from at each cut.
    assert acting == 64 and 32 < learning <= 64 + 2 * 3 + 4 * 4
    epochs = [call for call in traffic if "/count" in call.feeds]
    assert len(epochs) == 3 and not any(call.fetches for call in epochs)


def test_a_whole_burst_is_one_call(traffic):
    with contextlib.closing(support.plan("ddpg", train_freq=50, gradient_steps=300, **XLA).build_loop()) as loop:
        support.advance(loop, 150)
    assert sum(SLOTS in call.feeds for call in traffic) == 3 and loop.learner.updates == 900


@pytest.mark.parametrize(("algo", "more"), [("dqn", CATCH | RING), support.thorough("ppo", CATCH)])
def test_data_that_does_not_fit_on_the_device_is_fed(algo, more, monkeypatch, caplog):
    expected, allocate = support.train(algo, **more), mirror.Table.allocate

    def failing(table, size):
        if size:
            raise tf.errors.ResourceExhaustedError(None, None, "OOM")
        allocate(table, size)

    monkeypatch.setattr(mirror.Table, "allocate", failing)
    assert support.train(algo, **more).weights_sha256 == expected.weights_sha256
    assert ["does not fit in the GPU's memory" in message for message in caplog.messages] == [True]


def test_a_loss_that_is_not_finite_is_found_before_anything_is_saved():
    """Its gradient is clipped, so the weights do not show it."""

    def env():
        return Counter(rewards=[1] * 60 + [3e38, 3e38])

    watching = {"log_freq": 0, "checkpoint_freq": 50, "eval_episodes": 0}
    with pytest.raises(RunError, match=r"step 100\. One of the updates up to number 60 gave NaN or infinity in critic"):
        support.train("ddpg", env, "run", huber_delta=1, batch_size=64, **watching)
    assert RunFolder("run").checkpoints.newest()["steps"] == 50


def test_going_back_to_a_boundary_drops_the_statistics_since():
    with contextlib.closing(support.plan("ddpg").build_loop()) as loop:
        state = copy.deepcopy(support.advance(loop, 50).get_state())
        expected = support.advance(loop, 60).report()
        support.advance(loop, 70).set_state(state)
        assert support.advance(loop, 60).report() == expected
