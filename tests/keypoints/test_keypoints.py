import functools
import runpy
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphrl
from graphrl.cli import main
from graphrl.config.layers import Layer
from graphrl.core.backend import tf
from graphrl.envs.construction import make
from graphrl.envs.source import FUNCTION
from graphrl.extend import Batch
from graphrl.inference.restored import restore
from graphrl.keypoints.encoder import masked_means
from graphrl.keypoints.geometry import blurred_softmax, heatmaps, soft_argmax
from graphrl.keypoints.methods import METHODS
from graphrl.keypoints.transporter import transport
from graphrl.loops.frame_pairs import Frames
from graphrl.runtime.model import Model
from graphrl.store.folder import RunFolder
from graphrl.tf1_compat import tracing
from graphrl.training.plan import make_plan
from graphrl.training.resolve import resolve

import support
from sample_envs import Sampled

CATCH = "graphrl/Catch-v0"
STORED_MODEL = support.ROOT / "tests/stored/format-1/keypoints"
SMALL = {"frames": 60, "batch_size": 4, "channels": 4, "num_keypoints": 3, "total_timesteps": 6, "tensorboard": False}
ODD_SPACE = gym.spaces.Dict({"camera": gym.spaces.Box(0, 255, (2, 21, 18), np.uint8), "n": gym.spaces.Discrete(2)})


def build_loop(method, env=CATCH, **settings):
    function = env if callable(env) else None
    values = {"algo": method, "env": FUNCTION if function else env, **SMALL, **settings}
    return make_plan(resolve([Layer("test", values)]), function).build_loop()


def build_model(method, **settings):
    """A model without a learner, for tests that build only what they need."""
    plan = make_plan(resolve([Layer("test", {"algo": method, "env": CATCH, **SMALL, "frames": 2, **settings})]))
    return Model(METHODS[method](plan.settings, plan.specs))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Returns a run of a method. It is trained in the first test that asks, so that it shares that test's graphs."""
    folder = tmp_path_factory.mktemp("models")
    return functools.cache(lambda method: graphrl.train(method, CATCH, out=folder / method, quiet=True, **SMALL))


def test_a_keypoint_is_the_expected_position_and_its_heatmap_a_gaussian():
    maps = np.zeros((1, 2, 4, 2), np.float32)
    maps[0, 0, 3, 0] = maps[0, 1, 0, 1] = maps[0, 1, 1, 1] = 50
    points = soft_argmax(tf.constant(maps)).numpy()
    assert_allclose(points, [[[-0.5, 0.75], [0.5, -0.5]]], atol=1e-6)
    squared_distances = np.array([[0], [1]]) + np.array([1.5, 1, 0.5, 0]) ** 2
    assert_allclose(heatmaps(points, 2, 4, 0.5).numpy()[0, ..., 0], np.exp(-2 * squared_distances), rtol=1e-5)


def test_transport_erases_both_places_and_pastes_the_targets_features():
    def frame(feature, column):
        return tf.fill([1, 1, 3, 1], feature), heatmaps(tf.constant([[[0, column]]], tf.float32), 1, 3, 0.1)

    assert_allclose(transport(*frame(1.0, -2 / 3), *frame(7.0, 2 / 3)).numpy().ravel(), [0, 1, 7], atol=1e-6)


def test_a_soft_heatmap_is_the_mean_of_those_of_its_peaks():
    maps = np.zeros((2, 2, 4, 3), np.float32)
    maps[1, 0, 3, 2] = maps[1, 1, 0, 2] = 50
    peaks = heatmaps(tf.constant([[[-0.5, 0.75], [0.5, -0.75]]]), 2, 4, 0.5).numpy()
    assert_allclose(blurred_softmax(tf.constant(maps), 0.5).numpy()[1, ..., 2], peaks[0].mean(axis=2), rtol=1e-5)


@pytest.mark.parametrize(("kind", "expected"), [("summed", 0.5**2 + 0.3**2), ("uncovered", 1 * 0 + 0.5 * 0.8)])
def test_permakeys_keypoint_loss(kind, expected):
    method = METHODS["permakey"](
        resolve([Layer("test", {"algo": "permakey", "env": CATCH, "keypoint_loss": kind})]), None
    )
    heat, errors = tf.constant([[[[1, 0.5], [0.2, 0]]]]), tf.constant([[[[1], [0.5]]]])
    assert method.keypoint_loss(heat, errors).numpy() == pytest.approx([expected])


@pytest.fixture(scope="module")
def with_background(tmp_path_factory):
    """A Transporter after one update on frames of an odd size, and the background of those frames."""
    folder = tmp_path_factory.mktemp("background")
    background = np.random.default_rng(0).integers(256, size=(2, 21, 18), dtype=np.uint8)
    frames = np.tile(background, (9, 1, 1, 1))
    frames[range(9), :, range(9)] = 0
    np.savez(folder / "frames.npz", observations=frames, terminals=np.zeros(9))
    settings = SMALL | {"frames": 10_000, "subtract_background": True, "total_timesteps": 1}
    run = graphrl.train("transporter", dataset=folder / "frames.npz", out=folder / "run", quiet=True, **settings)
    return run, background


def test_predict_gives_rows_and_columns_in_pixels(with_background):
    """With weights of 0, each keypoint is the frame's centre."""
    run, frame = with_background
    restored = restore(run)
    restored.model.set_weights(np.zeros(restored.model.weight_count))
    assert run.updates == 1
    assert_allclose(restored.act({"obs": frame[None]})["action"], [[[10, 8.5]] * 3], atol=1e-5)


def test_the_background_is_the_median_frame_and_is_passed_to_an_agent(with_background):
    model, background = with_background
    assert_allclose(support.weights(model)["main/background"], background.transpose(1, 2, 0) / 255, atol=1e-7)
    agent = support.train(
        "dqn",
        lambda: Sampled(gym.spaces.Box(0, 255, background.shape, np.uint8), gym.spaces.Discrete(2)),
        keypoints=model,
        hidden_sizes=[],
        optimizer="sgd",
        total_timesteps=1,
    )
    assert_array_equal(
        support.weights(agent)["main/frozen/obs/main/background"], support.weights(model)["main/background"]
    )


@pytest.mark.thorough
@pytest.mark.parametrize("method", METHODS)
def test_the_published_networks_train_on_frames_of_any_size(method):
    space = gym.spaces.Box(0, 255, (13, 10, 3), np.uint8)
    run = graphrl.train(
        method,
        lambda: Sampled(space),
        config="paper",
        frames=9,
        batch_size=2,
        total_timesteps=1,
        tensorboard=False,
        quiet=True,
    )
    weights = support.weights(run)
    assert all(x.any() for name, x in weights.items() if name.startswith("main/") and name.endswith("norm_0/mean"))
    assert graphrl.load(run).predict(space.sample())[0].shape == (7, 2)


def test_pongs_ram_is_calibrated_to_the_colours_on_its_screen():
    benchmark = runpy.run_path(str(support.ROOT / "benchmarks/keypoints.py"))
    env, rng, misses = make(benchmark["GAMES"]["pong"].source).env, np.random.default_rng(0), []
    env.reset(seed=0)
    for _ in range(200):
        env.step(int(rng.integers(6)))
        screen, places = env.unwrapped.ale.getScreenRGB(), benchmark["pong_places"](env.unwrapped.ale.getRAM())
        for colour, place in zip([(236, 236, 236), (213, 130, 74), (92, 186, 92)], places, strict=True):
            pixels = np.argwhere((screen[34:194] == colour).all(axis=2)) + np.array([34.5, 0.5])
            seen = pixels.mean(axis=0) * [84 / 210, 84 / 160] - 0.5 if len(pixels) else np.full(2, np.nan)
            misses.append(not np.allclose(place, seen, atol=1, equal_nan=True))
    assert np.mean(misses) < 0.02


def test_the_mean_under_an_empty_mask_is_zero():
    features, masks = np.arange(4.0).reshape(1, 2, 2, 1), np.zeros((1, 2, 2, 2))
    masks[0, 1, :, 0] = 1
    assert masked_means(tf.constant(features), tf.constant(masks)).numpy().tolist() == [[[2.5], [0]]]


def test_pairs_are_two_frames_of_one_episode_within_the_gap():
    episode = np.repeat([0, 1, 2], [6, 1, 3])
    pairs = set(zip(*Frames(np.zeros(10), episode).pairs(3000, 2, np.random.default_rng(0)), strict=True))
    near = {(a, b) for a in range(10) for b in range(10) if episode[a] == episode[b] and 0 < abs(a - b) <= 2}
    assert pairs == near | {(6, 6)}


def test_no_gradient_flows_through_transporters_source_frame():
    model = build_model("transporter")
    with model.building(), model.forward_pass().active():
        source, target = (tf.placeholder(tf.float32, [1, 40, 40, 3]) for _ in range(2))
        batch = Batch(obs={"obs": target}, next_obs={"obs": source}, soft_heatmaps=0.5)
        reached = tracing.ancestors([model.algorithm.objective(batch).losses["frame"].value], for_gradient=True)
    assert source.op not in reached and target.op in reached


def test_each_of_permakeys_losses_reaches_only_its_own_network():
    model = build_model("permakey")
    with model.building(), model.forward_pass().active():
        losses = model.algorithm.objective(Batch(obs={"obs": tf.zeros([1, 40, 40, 3])}, soft_heatmaps=0.5)).losses
        for name, loss in losses.items():
            reached = tracing.variable_names(tracing.ancestors([loss.value], for_gradient=True))
            own = {var.op.name for var in tf.trainable_variables(f"main/{name}/")}
            assert reached - {"main/background"} == own and loss.scopes == (f"main/{name}",)


def test_a_patch_is_predicted_without_being_seen():
    """The squared error is then a parabola in the patch's own value, with the curvature 1."""
    model = build_model("permakey")
    maps = np.tile(np.random.default_rng(0).random((1, 8, 8, 2), np.float32), (3, 1, 1, 1))
    maps[:, :2, :2] += np.array([-3, 0, 3])[:, None, None, None]
    with model.building(), model.forward_pass().active():
        errors = model.algorithm.prediction_errors([tf.constant(maps)] * 2, True)
    model.start()
    low, middle, high = model.session.run(errors)[:, 0, 0]
    assert_allclose(low - 2 * middle + high, [18, 18], rtol=1e-4)


@pytest.mark.parametrize("method", support.first(["permakey"], METHODS))
def test_frames_of_any_size_and_layout_train(method):
    assert support.advance(build_loop(method, lambda: Sampled(ODD_SPACE), optimizer="sgd"), 1).learner.updates == 1


def test_the_command_draws_and_its_run_resumes_exactly(trained, capsys):
    command = ["keypoints", "--method", "permakey", "--env", CATCH, *support.flags(SMALL), "--out", "model"]
    assert main([*command, "--stop-at", "3"]) == 0 and "--set keypoints=model" in capsys.readouterr().out
    before = Path("model/keypoints.png").read_bytes()
    assert graphrl.resume("model").weights_sha256 == trained("permakey").weights_sha256
    assert Path("model/keypoints.png").read_bytes() != before


def test_frames_can_come_from_a_dataset():
    dataset = support.logged_steps(gym.make(CATCH))
    loop, batches = build_loop("transporter", "none", dataset=dataset, frames=10_000, batch_size=50), []
    update = loop.learner.update
    loop.learner.update = lambda batch, step: batches.append(batch) or update(batch, step)
    assert loop.model.weights_sha256() != support.advance(loop, 1).model.weights_sha256()
    episodes = {}  # Of each logged frame. Catch's episodes have 12 steps.
    for step, frame in enumerate(np.load(dataset)["observations"]):
        episodes.setdefault(frame.tobytes(), set()).add(step // 12)
    pairs = list(zip(batches[0]["obs"][0], batches[0]["next_obs"][0], strict=True))
    assert len(pairs) == 50 and all(episodes[a.tobytes()] & episodes[b.tobytes()] for a, b in pairs)


@pytest.mark.parametrize(("method", "encoder"), [support.thorough("transporter", "cnn"), ("permakey", "gnn")])
def test_an_agent_keeps_the_model_frozen_and_needs_its_folder_no_longer(trained, method, encoder):
    shutil.copytree(trained(method), "model")
    settings = {"keypoints": "model", "keypoint_encoder": encoder, "weight_decay": 0.1, "total_timesteps": 80}
    workers = {"workers": 1, "worker_backend": "in_process", "block_steps": 20, "exploration_ladder": False}
    settings |= {"keypoint_threshold": 0.999} if encoder == "gnn" else workers  # That threshold leaves masks empty.
    settings |= {"hidden_sizes": [], "frame_stack": 1, "batch_size": 4, "optimizer": "sgd"}
    whole, paused = support.whole_and_paused("dqn", CATCH, 60, **settings)
    shutil.rmtree("model")
    moved = shutil.move(paused.path, "moved")
    assert whole.updates and graphrl.resume(moved).weights_sha256 == whole.weights_sha256
    assert graphrl.export(moved, "export").is_dir()

    source, prefix = support.weights(trained(method)), "main/frozen/obs/"
    frozen = {name.removeprefix(prefix): x for name, x in support.weights(whole).items() if name.startswith(prefix)}
    assert len(frozen) >= 12
    for name, array in frozen.items():
        assert_array_equal(array, source[name])


@pytest.mark.parametrize(
    ("algo", "more"),
    [
        ("drqn", {"keypoint_encoder": "gnn", "message_steps": 0, "sequence_length": 1, "n_step": 1}),
        support.thorough("dqn", {"frame_stack": 1, "workers": 2, "worker_backend": "in_process", "block_steps": 5}),
    ],
)
def test_stored_outputs_train_as_recomputed_ones_do(algo, more):
    settings = {"keypoints": STORED_MODEL, "hidden_sizes": [], "batch_size": 4, "total_timesteps": 80}
    settings |= {"optimizer": "sgd", "learning_rate": 0.1} | more
    plain = support.train(algo, CATCH, store_keypoints=False, **settings)
    stored, paused = support.whole_and_paused(algo, CATCH, 60, store_keypoints=True, **settings)
    assert plain.updates and graphrl.resume(paused).weights_sha256 == stored.weights_sha256
    assert not RunFolder(stored).checkpoints.newest()["replay"]["images"]
    found = support.weights(stored)
    for name, value in support.weights(plain).items():
        assert_allclose(found[name], value, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"--algo drqn --env {CATCH} --set keypoints=MODEL --set frame_stack=2", "shape (40, 40, 3), but"),
        ("--algo drqn --set keypoints=MODEL", "no image observation"),
        (f"--algo drqn --env {CATCH} --set keypoints=nowhere", "does not exist"),
        (f"--algo drqn --env {CATCH} --set keypoints=AGENT", "is not a keypoint model"),
        (f"--algo drqn --env {CATCH} --set keypoint_encoder=gnn", "no effect while keypoints"),
        ("keypoints --method permakey", "Pass --env or --dataset"),
        ("keypoints --method permakey --env CartPole-v1", "shows 0"),
        (f"keypoints --method permakey --env {CATCH} --set gamma=0.9", "no setting 'gamma'"),
        (f"evaluate MODEL --env {CATCH}", "not an agent"),
    ],
)
def test_a_mistake_is_reported_and_leaves_no_folder(arguments, message, capsys):
    paths = {"MODEL": STORED_MODEL, "AGENT": support.ROOT / "tests/stored/format-1/sac"}
    for word, path in paths.items():
        arguments = arguments.replace(word, str(path))
    assert main(arguments.split()) == 2 and message in capsys.readouterr().err
    assert not list(Path().glob("runs/*"))
