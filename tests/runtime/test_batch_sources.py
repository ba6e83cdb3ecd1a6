"""Data on the learner's device, compared with fed data. A second logical CPU stands in for the GPU."""

import collections
import contextlib
import copy

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import graphrl
from graphrl import RunError
from graphrl.core.backend import tf
from graphrl.core.specs import Column, ObsPart
from graphrl.data.replay import Replay
from graphrl.runtime import mirror
from graphrl.runtime.batch_sources import SLOTS, ReplaySource
from graphrl.runtime.function import Function
from graphrl.runtime.gpu_policy import DeviceStack
from graphrl.runtime.tuning import PerformanceTuner
from graphrl.store.folder import RunFolder

import support
from sample_envs import Counter, Sampled


@pytest.fixture(autouse=True)
def _on_a_second_device(monkeypatch, own_graphs):
    monkeypatch.setattr(PerformanceTuner, "device", lambda tuner: "/cpu:1")


def feed_whole_stacks(stack, obs):
    stack._set({"stacks": np.roll(obs[stack._name], 1, axis=1)})
    return dict(zip(stack.feeds, (obs[stack._name][:, -1:], np.zeros(len(obs[stack._name]), bool)), strict=True))


@contextlib.contextmanager
def fed():
    """Feed all data from the host, on the same device. The batches do not fit, and stacks are fed whole."""
    with pytest.MonkeyPatch.context() as patch:
        fail_to_allocate(patch)
        patch.setattr(DeviceStack, "feed_dict", feed_whole_stacks)
        yield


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


CATCH = {"env": "graphrl/Catch-v0", "frame_stack": 3, "batch_size": 4}
CATCH_FRAME = 40 * 40 * 3
# The fewest variables, which build fastest. It acts in the session, as a convolutional network would.
LINEAR = {"encoder": "flat", "hidden_sizes": [], "optimizer": "sgd", "acting_path": "session"}
RING = {"buffer_size": 70, "train_freq": 6, "gradient_steps": 3, "num_envs": 2}
MIXED = spaces.Dict(eye=spaces.Box(0, 255, (8, 8, 2), np.uint8), gear=spaces.Discrete(3), x=spaces.Box(-1, 1, (2,)))
LSTM = {"lstm_size": 4, "sequence_length": 4, "num_envs": 2}
WORKERS = {"workers": 2, "worker_backend": "in_process"}
XLA, IN_NUMPY = {"learner_path": "xla"}, {"acting_path": "auto"}


def open_loop(algo, **settings):
    return contextlib.closing(support.plan(algo, **settings).build_loop())


def results(loop, steps):
    return support.advance(loop, steps).model.weights_sha256(), loop.report()


@pytest.mark.parametrize(
    ("algo", "more"),
    [
        ("dqn", RING | CATCH | XLA | {"prioritized": True, "n_step": 2}),
        ("ppo", CATCH | {"num_envs": 2, "batch_size": 24, "target_kl": 1e-4}),
    ],
)
def test_data_on_the_device_gives_the_fed_results_bit_for_bit_across_a_restore(algo, more, without_xla):
    with fed(), open_loop(algo, **LINEAR | more) as loop:
        expected = results(loop, 200)
    with open_loop(algo, **LINEAR | more) as loop:
        state = copy.deepcopy(support.advance(loop, 131).get_state())
        support.advance(loop, 196).set_state(state)  # The device now holds items, frames and statistics of the future.
        assert results(loop, 200) == expected and loop.learner.updates > 3


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("algo", "more"),
    [
        ("sac", RING | XLA | {"prioritized": True, "n_step": 3, "normalize_obs": True}),
        ("dqn", RING | CATCH | {"n_step": 2}),
        ("drqn", RING | CATCH | {"prioritized": True, "burn_in": 1, "sequence_period": 2}),
        ("ppo", XLA | {"num_envs": 2, "batch_size": 24, "frame_stack": 2}),
        ("ppo", CATCH | XLA | {"num_envs": 2, "batch_size": 24, "target_kl": 1e-4}),
        ("ppo", LSTM | {"env": lambda: Sampled(copy.deepcopy(MIXED)), "frame_stack": 2}),
        ("ppo", WORKERS | {"worker_mode": "rollouts"}),
        ("trpo", {"cg_steps": 3, "fisher_stride": 2}),
        ("td3", RING | XLA | {"train_freq": 100, "gradient_steps": 150}),
        ("td3", RING | XLA | {"train_after_episode": True, "max_episode_steps": 17}),
        ("ddpg", RING | WORKERS | {"env": lambda: Sampled(copy.deepcopy(MIXED)), "block_steps": 9}),
    ],
)
def test_a_whole_run_on_the_device_equals_the_fed_run_across_a_resume(algo, more):
    with fed():
        expected = support.train(algo, **more)
    function = more["env"] if callable(more.get("env")) else None
    run = graphrl.resume(support.train(algo, stop_at=131, **more), env=function, quiet=True)
    assert run.exact and run.updates > 3 and run.weights_sha256 == expected.weights_sha256
    for found, wanted in zip(*(support.rows(one, "progress") for one in (run, expected)), strict=True):
        assert found == wanted


@pytest.mark.parametrize(
    ("algo", "more"),
    [
        ("ppo", CATCH | XLA | {"num_envs": 2, "batch_size": 24}),
        support.thorough("ppo", CATCH | LSTM | {"batch_size": 8}),
        support.thorough("dqn", RING | CATCH | XLA | {"noisy_layers": 1, "hidden_sizes": [4]}),
        ("dqn", RING | XLA | {"env": "CartPole-v1", "n_step": 1, "batch_size": 2, "target_period": 7, **IN_NUMPY}),
        support.thorough("td3", RING | {"n_step": 1, "batch_size": 2, "tau": 0.3, **IN_NUMPY}),
    ],
)
def test_acting_and_updating_on_the_device_agree_with_the_cpu(algo, more, without_xla, monkeypatch):
    weights = []
    for device in ("/cpu:0", "/cpu:1"):
        monkeypatch.setattr(PerformanceTuner, "device", lambda tuner, device=device: device)
        with open_loop(algo, learning_rate=0.01, **LINEAR | more) as loop:
            loop.next_event_step = 200 if device == "/cpu:1" else 0  # The device's updates may overlap the steps.
            weights.append(support.advance(loop, 200).model.get_weights())
    np.testing.assert_allclose(*weights, atol=1e-6)


@contextlib.contextmanager
def mirrored_replay(steps_per_item):
    """Yield a function that adds blocks of random items to an empty replay, and compares the mirror after each."""
    model, image = support.model("sac", device="/cpu:1"), ObsPart((), "image", (8, 8, 2)).column
    image = image.over(steps_per_item) if steps_per_item > 1 else image
    columns = {"obs": image, "next_obs": image, "flag": Column((2,), "bool"), "action": Column((), "int32")}
    columns["reward"] = Column(())
    replay = Replay(columns, 13, np.random.default_rng(0))
    source, empty = ReplaySource(model, replay, steps_per_item), copy.deepcopy(replay.get_state())
    with model.building():
        tf.get_variable("main/unused", [1], initializer=tf.zeros_initializer())
        feeds = source.inputs(model.placeholders(columns, None))
        read = source.function(model, feeds, {name: tf.identity(feeds[name]) for name in columns})
    model.start()
    sizes = dict(source._sizes)

    def check(blocks, shades, seed):
        rng, source._sizes = np.random.default_rng(seed), dict(sizes)
        replay.set_state(empty)
        source.invalidate()
        for count in blocks:
            pixels = rng.integers(shades, size=(2, count, *image.shape[:-3], 1, 1, 2), dtype=np.uint8)
            obs, next_obs = pixels + np.zeros((8, 8, 2), np.uint8)
            others = {"flag": rng.random((count, 2)) < 0.5, "action": rng.integers(-5, 5, count)}
            replay.add({"obs": obs, "next_obs": next_obs, "reward": rng.random(count), **others})
            batch = source.batches(slots := np.arange(len(replay)))
            assert list(batch) == [SLOTS]
            np.testing.assert_equal(read(batch), replay.gather(slots))

    with contextlib.closing(model):
        yield check


@pytest.mark.parametrize("steps_per_item", [1, 3])
def test_the_mirror_agrees_with_the_replay_however_items_and_frames_arrive(steps_per_item, without_xla):
    blocks = st.lists(st.integers(1, 16), min_size=1, max_size=12)
    with mirrored_replay(steps_per_item) as check:
        settings(max_examples=15)(given(blocks, st.sampled_from([2, 6, 250]), st.integers(0, 1000))(check))()


def test_the_compiled_mirror_writes_padded_blocks_that_wrap_around():
    with mirrored_replay(1) as check:
        check([13, 6, 7, 3], shades=2, seed=0)


@pytest.mark.parametrize("dtype", [np.float32, "float16", np.dtype("float64"), np.uint8, bool, np.int32])
def test_a_column_keeps_its_values_however_its_dtype_is_given(dtype):
    table = mirror.Table(support.model("sac", device="/cpu:1"), "table", {"x": Column((), dtype)})
    given = np.array([0.5, 100.25]).astype(dtype)
    np.testing.assert_array_equal(given.astype(next(iter(table.variables))), given)


def test_a_burst_is_one_call_that_uploads_only_new_frames_unless_the_replay_does_not_fit(
    without_xla, traffic, monkeypatch, caplog
):
    with open_loop("dqn", train_freq=10, gradient_steps=130, **CATCH | LINEAR | XLA) as loop:
        state = copy.deepcopy(support.advance(loop, 50).get_state())
        traffic.clear()
        expected = results(loop, 70)[0]
        updates = [call for call in traffic if SLOTS in call.feeds]
        assert len(updates) == 2 and loop.learner.updates == 390 and not any(call.fetches for call in updates)
        uploaded = sum(call.pixels for call in traffic if "key" not in call.feeds) / CATCH_FRAME
        assert 10 <= uploaded <= 25  # About one for each of the 20 steps, whose transitions show 120.

        fail_to_allocate(monkeypatch)
        loop.set_state(state)
        assert results(loop, 70)[0] == expected
    assert ["does not fit in the GPU's memory" in message for message in caplog.messages] == [True]


def test_a_ppo_frame_is_uploaded_once_to_act_and_once_to_learn_and_an_epoch_is_one_call(without_xla, traffic):
    with open_loop("ppo", **CATCH | LINEAR | XLA | {"num_envs": 2, "batch_size": 32, "n_epochs": 3}) as loop:
        support.advance(loop, 64)
        traffic.clear()
        support.advance(loop, 128)
    acting, learning = (sum(c.pixels for c in traffic if ("key" in c.feeds) == acts) for acts in (True, False))
    # Also a stack where each of 8 stretches of an episode begins, and one to bootstrap from where it ends.
    assert acting / CATCH_FRAME == 64 and learning / CATCH_FRAME == 64 + 8 * 3 + 8 * 3
    epochs = [call for call in traffic if "advantage" in call.feeds]
    assert len(epochs) == 3 and not any(call.fetches for call in epochs)


@pytest.mark.thorough
def test_an_atari_dqn_update_is_one_call_that_feeds_under_40_kb_and_fetches_nothing(traffic):
    sizes = {"encoder": "small_cnn", "hidden_sizes": [], "batch_size": 32, "max_episode_steps": 45}
    with open_loop("dqn", env="ALE/Pong-v5", **sizes | XLA) as loop:
        before = support.advance(loop, 44).learner.updates
        traffic.clear()
        support.advance(loop, 100)
    updates = [call for call in traffic if "key" not in call.feeds]
    assert len(updates) == loop.learner.updates - before == 14
    assert 4 * 84 * 84 < max(call.bytes for call in updates) < 40_000 and not any(call.fetches for call in updates)


def fail_to_allocate(monkeypatch):
    allocate = mirror.Table.allocate

    def failing(table, size):
        if size:
            raise tf.errors.ResourceExhaustedError(None, None, "OOM")
        allocate(table, size)

    monkeypatch.setattr(mirror.Table, "allocate", failing)


@pytest.mark.thorough
def test_a_rollout_that_does_not_fit_on_the_device_is_fed(monkeypatch, caplog):
    expected = support.train("ppo", **CATCH)
    fail_to_allocate(monkeypatch)
    assert support.train("ppo", **CATCH).weights_sha256 == expected.weights_sha256
    assert ["does not fit in the GPU's memory" in message for message in caplog.messages] == [True]


def test_a_loss_that_is_not_finite_is_found_before_anything_is_saved(without_xla):
    """Its gradient is clipped, so the weights do not show it."""

    def env():
        return Counter(rewards=[1] * 60 + [3e38, 3e38])

    watching = {"log_freq": 0, "checkpoint_freq": 50, "eval_episodes": 0}
    with pytest.raises(RunError, match=r"step 100\. One of the updates up to number 60 gave NaN or infinity in critic"):
        support.train("ddpg", env, "run", huber_delta=1, batch_size=64, **LINEAR | watching)
    assert RunFolder("run").checkpoints.newest()["steps"] == 50
