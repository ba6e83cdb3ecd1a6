"""Dict and Tuple actions from training to exports, and leaves of a Dict observation that some networks do not see."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose
from sample_masks import NESTED, numbers

import graphrl
from graphrl import InputError
from graphrl.core.backend import tf
from graphrl.graph.observations import Leaves

import support
from sample_envs import Sampled

PAIR = spaces.Box(-1, 1, (2,))


def with_secret():
    return Sampled(spaces.Dict(seen=PAIR, secret=spaces.Box(-1, 1, (3,)), noise=spaces.Box(-1, 1, (7,))), PAIR)


def run_export(path, **inputs):
    with tf.Session(graph=tf.Graph()) as session:
        signature = tf.saved_model.load(session, ["serve"], str(path)).signature_def["serving_default"]
        feed_dict = {signature.inputs[name].name: value for name, value in inputs.items()}
        return session.run({name: output.name for name, output in signature.outputs.items()}, feed_dict)


@pytest.mark.parametrize(
    ("algo", "kind", "best"),
    [("ppo", "discrete", 9), support.thorough("td3", "boxes", 13), support.thorough("dqn", "single", 2)],
)
def test_an_agent_learns_nested_actions_and_returns_them(algo, kind, best):
    settings = {"env_kwargs": {"kind": kind}, "learning_rate": 0.03, "total_timesteps": 900, "gamma": 0}
    run = support.train(algo, "sample_masks:Nested", **settings | support.known(algo, {"train_freq": 1}))
    assert_allclose(run.eval_return_mean, 3 * best, rtol=0.02)
    policy = graphrl.load(run)
    action, batch = policy.predict([1])[0], policy.predict([[1], [1]])[0]
    assert NESTED[kind].contains(action) and len(numbers(batch)) == 2 * len(numbers(action))
    score = policy.log_prob if algo == "ppo" else policy.q_values
    assert_allclose(score([[1], [1]], batch), [score([1], action)] * 2, rtol=1e-4, atol=1e-6)
    outputs = run_export(graphrl.export(run, "out"), obs=[[1]])
    assert_allclose(outputs.pop("action").ravel(), numbers(action), rtol=1e-5)
    assert_allclose(numbers(dict(sorted(outputs.items()))), numbers(action), rtol=1e-5)
    assert algo != "ppo" or sorted(outputs) == ["action_0", "action_1_0", "action_1_1"]


@pytest.mark.parametrize(
    ("algo", "actor", "critic", "inputs"),
    [("ppo", "policy", "value", 5), support.thorough("sac", "actor", "critic/q1", 7)],
)
def test_a_critic_can_see_more_than_its_actor(algo, actor, critic, inputs):
    settings = {"critic_only_keys": ["secret"], "encoders": {"noise": "none"}, "total_timesteps": 64}
    run = support.train(algo, with_secret, **settings)
    weights = support.weights(run)
    assert [len(weights[f"main/{network}/hidden_0/kernel"]) for network in (actor, critic)] == [2, inputs]
    policy, obs = graphrl.load(run), {"seen": [0.5, 1]}
    action = policy.predict(obs)[0]
    assert np.isfinite(policy.value(obs | {"secret": [1, 1, 1], "noise": [0] * 7}))
    with pytest.raises(InputError, match=r"Cannot read obs\.(secret|noise)"):
        policy.value(obs)
    path = graphrl.export(run, "out")
    assert list(json.loads((path / "graphrl.json").read_text())["inputs"]) == ["obs_seen"]
    assert_allclose(run_export(path, obs_seen=[obs["seen"]])["action"], [action], atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"critic_only_keys": ["secert"]}, "no key 'secert' of the observation. Choose from seen, secret, noise"),
        ({"critic_only_keys": ["seen", "secret", "noise"]}, "would see nothing"),
        ({"critic_only_keys": ["secret"], "shared_network": True}, "critic_only_keys has no effect"),
        ({"encoder": "none"}, "leaves out the whole observation"),
    ],
)
def test_a_wrong_choice_of_leaves_is_refused(settings, text):
    with pytest.raises(InputError, match=text):
        support.plan("ppo", with_secret, **settings)


def test_a_leaf_is_found_by_its_key_and_a_missing_one_lists_the_others():
    obs = Leaves({"obs.arm.angle": 1, "action_mask": 2})
    assert (obs["arm.angle"], obs["obs.arm.angle"], obs["action_mask"]) == (1, 1, 2)
    with pytest.raises(KeyError, match=r"no leaf 'angle'. Its leaves are obs.arm.angle, action_mask"):
        obs["angle"]
