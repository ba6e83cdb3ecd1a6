"""ONNX and TFLite exports give the live policy's outputs in a process that has no TensorFlow."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from gymnasium import spaces
from numpy.testing import assert_allclose

import graphrl
from graphrl.cli import flags, main
from graphrl.runtime.export_formats import FORMATS

import support
from sample_envs import Sampled

STORED = support.ROOT / "tests" / "stored"
PARTS = spaces.Dict(
    cell=spaces.Discrete(5, start=-2),
    eye=spaces.Box(0, 255, (24, 24, 3), np.uint8),
    gears=spaces.MultiDiscrete([2, 3]),
    x=spaces.Box(-1, 1, (2,)),
)
AGENTS = {
    "all parts": ("drqn", lambda: Sampled(PARTS, spaces.Discrete(3)), {"normalize_obs": True, "optimizer": "sgd"}),
    "sac": ("sac", "Pendulum-v1", {}),
    "normalized": ("ppo", "Pendulum-v1", {"normalize_obs": True}),
    "lstm": ("ppo", "CartPole-v1", {"lstm_size": 8, "sequence_length": 4}),
    "categories": ("ppo", "FrozenLake-v1", {}),
    "pixels": ("dqn", "graphrl/Catch-v0", {}),
    "no critic": ("bc", "Pendulum-v1", {"dataset": "logged.npz"}),
}
WITHOUT_TENSORFLOW = """
import json, pathlib, numpy as np
sys.modules["tensorflow"] = sys.modules["graphrl"] = None
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
inputs, found = dict(np.load("inputs.npz")), {}
session = onnxruntime.InferenceSession("policy.onnx")
found["onnx"] = dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs)))
found["tflite"] = Interpreter("policy.tflite").get_signature_runner()(**inputs)
print(json.dumps(found, default=np.ndarray.tolist))
"""


def run_alone(**inputs):
    np.savez("inputs.npz", **inputs)
    return json.loads(support.python(WITHOUT_TENSORFLOW).stdout).values()


@pytest.mark.parametrize("name", support.first(["all parts"], AGENTS))
def test_exports_act_as_the_live_policy(name):
    algo, env, settings = AGENTS[name]
    if "dataset" in settings:
        support.logged_steps(gym.make(env), settings["dataset"])
    run, rng = support.train(algo, env, total_timesteps=64, **settings), np.random.default_rng(1)
    assert main(["export", str(run.path), "--to", "policy.onnx", "--format", "onnx"]) == 0
    assert graphrl.export(run, "policy.tflite").read_bytes()[4:8] == b"TFL3"  # The suffix names the format.
    policy = graphrl.load(run)
    inputs = {
        key: (rng.random((5, *x.shape[1:])) * (255 if x.dtype == "uint8" else 2)).astype(x.dtype.name)
        for key, x in policy.tensors.items()
        if key.partition(".")[0] in ("obs", "state")
    }
    obs = inputs["obs"] if "obs" in inputs else {key: inputs[f"obs.{key}"] for key in PARTS}
    action, state = policy.predict(obs, inputs.get("state"))
    live = {"action": action} | ({} if name == "no critic" else {"value": policy.value(obs, inputs.get("state"))})
    live |= {} if state is None else {"next_state": state}
    for outputs in run_alone(**{key.replace(".", "_"): array for key, array in inputs.items()}):
        assert outputs.keys() == live.keys()
        for key, expected in live.items():
            assert_allclose(outputs[key], expected, atol=1e-5)


def test_float64_actions_are_exported_within_their_bounds():
    """Neither bound is a float32, and this agent's actions lie beyond both."""
    space = spaces.Box(np.array([0.7, -0.8]), np.array([0.8, -0.7]), dtype=np.float64)
    run = support.train("ppo", lambda: Sampled(spaces.Box(-1, 1, (1,)), space), total_timesteps=32, **support.TINY)
    path = graphrl.export(run, "policy.tflite")
    (action,) = Interpreter(str(path)).get_signature_runner()(obs=np.zeros((1, 1), np.float32))["action"]
    assert action.dtype == np.float64 and space.contains(action)
    assert_allclose(action, [0.7, -0.7], atol=1e-7)


def test_the_suffix_must_agree_with_the_format():
    with pytest.raises(graphrl.InputError, match="named as onnx, and --format is tflite"):
        graphrl.export("run", "policy.onnx", format="tflite")


def test_the_stored_exports_act_as_they_did():
    expected = json.loads((STORED / "format-1/expected.json").read_text())["sac"]
    for form in ("onnx", "tflite"):
        Path(f"policy.{form}").write_bytes((STORED / f"exports-1/sac.{form}").read_bytes())
    for outputs in run_alone(obs=np.array([expected["obs"]], np.float32)):
        assert_allclose(outputs["action"][0], expected["action"], atol=1e-5)
    run = graphrl.train(config=STORED / "format-1/sac", init_from=STORED / "exports-1/sac-saver", stop_at=1, quiet=True)
    assert_allclose(graphrl.load(run).predict(expected["obs"])[0], expected["action"], atol=1e-3)


def test_a_policy_that_does_not_convert_leaves_nothing():
    Path("net.py").write_text("from graphrl.extend import tf\ndef net(x):\n    return tf.math.digamma(1 + x * x)")
    run = support.train("dqn", "CartPole-v1", encoder="net.py:net", total_timesteps=1, hidden_sizes=[], optimizer="sgd")
    for form in ("onnx", "tflite"):
        with pytest.raises(graphrl.InputError, match=f"does not convert to {form}: .*Digamma.*savedmodel"):
            graphrl.export(run, f"out/policy.{form}", format=form)
    assert not list(Path("out").iterdir())


def test_the_command_line_knows_every_format():
    assert tuple(FORMATS) == flags.EXPORT_FORMATS
