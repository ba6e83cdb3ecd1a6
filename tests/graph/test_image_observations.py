"""How image observations reach their encoders."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import graphrl
from graphrl import InputError
from graphrl.core.backend import tf

import support
from sample_envs import Sampled


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


@pytest.mark.parametrize("layout", ["HW", "HWC", "CHW", "SHW", "SHWC", "SCHW"])
def test_every_layout_reaches_the_network_as_channels_last(layout):
    canonical = np.random.default_rng(0).integers(256, size=(10, 12, 2, 3), dtype=np.uint8)  # H, W, S, C
    canonical = canonical[:, :, : 2 if "S" in layout else 1, : 3 if "C" in layout else 1]
    obs = np.einsum(f"HWSC->{layout}", canonical)
    model = support.model("sac", lambda: Sampled(image(*obs.shape)))
    assert model.algorithm.specs.obs_columns()["obs"].dtype == "uint8"
    found = model.algorithm.prepare_obs({"obs": tf.constant(obs[None])})["obs"]
    np.testing.assert_allclose(found[0], canonical.reshape(10, 12, -1) / 255, rtol=1e-6)


MIXED = spaces.Dict({"camera": image(12, 12, 3), "signal": spaces.Box(-1, 1, (9, 2)), "gear": spaces.Discrete(3)})


def test_the_nature_network_has_its_published_size():
    model = support.model("dqn", lambda: Sampled(image(4, 84, 84), spaces.Discrete(4)), hidden_sizes=[])
    with model.building(), model.forward_pass().active():
        model.algorithm.q("main", model.algorithm.prepare_obs({"obs": tf.zeros([2, 4, 84, 84], tf.uint8)}))
        count = sum(var.shape.num_elements() for var in tf.global_variables())
    assert count == (8 * 8 * 4 + 1) * 32 + (4 * 4 * 32 + 1) * 64 + (3 * 3 * 64 + 1) * 64 + 3137 * 512 + 513 * 4


def test_a_users_encoder_moves_with_the_run():
    Path("net.py").write_text("from graphrl.extend import conv2d\ndef tiny(x): return conv2d('mine', x, 2, (3, 3), 4)")
    settings = {"encoders": {"camera": "net.py:tiny"}, "hidden_sizes": [], "optimizer": "sgd", "total_timesteps": 45}
    run = support.train("ddpg", lambda: Sampled(MIXED), **settings)
    Path("net.py").unlink()
    assert "main/actor/encoder/obs.camera/mine/kernel" in support.weights(run.path.rename("moved"))
    assert graphrl.load("moved").predict(MIXED.sample())[0].shape == (1,)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoders": {"camera": "nature_cnn"}}, "at least 36 pixels"),
        ({"encoder": "conv1d"}, r"needs a Box of the shape \(time, channels\)"),
        ({"encoders": {"camara": "flat"}}, "keys are camera, gear, signal"),
        ({"encoder": "resnet"}, "no encoder 'resnet'"),
    ],
)
def test_an_encoder_that_does_not_fit_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        support.plan("sac", lambda: Sampled(MIXED), **settings)
