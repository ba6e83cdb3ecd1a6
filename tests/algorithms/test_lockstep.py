"""graphrl's loop beside the runs of Stable-Baselines 2 and 3 that benchmarks/lockstep.py recorded."""

import json
import runpy
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from graphrl.config.layers import Layer
from graphrl.importers.zoo_settings import ALGORITHMS
from graphrl.training.plan import make_plan
from graphrl.training.resolve import resolve

import support

lockstep = SimpleNamespace(**runpy.run_path(str(support.ROOT / "benchmarks" / "lockstep.py")))
PLAIN = [name for name in lockstep.PAIRS if name.count("-") == 1]


def about(name):
    return json.loads(str(np.load(lockstep.FOLDER / f"{name}.npz")["about"]))


@pytest.mark.parametrize("name", lockstep.PAIRS)
def test_the_updates_are_the_originals(name, own_graphs):
    assert lockstep.difference(name, learner_path="plain")[0] <= lockstep.limit(name)


@pytest.mark.parametrize(
    "name", support.first(["sb2-ppo2", "sb2-trpo", "sb2-sac", "sb3-dqn", "sb3-td3"], lockstep.PAIRS)
)
def test_control_with_one_other_convention_they_are_not(name, own_graphs):
    assert lockstep.difference(name, learner_path="plain", **lockstep.PAIRS[name]["control"])[0] > lockstep.limit(name)


@pytest.mark.parametrize("name", support.first([], lockstep.PAIRS))
def test_so_are_those_of_the_compiled_loop(name, own_graphs):
    assert lockstep.difference(name, learner_path="xla")[0] <= lockstep.limit(name)


@pytest.mark.parametrize("name", PLAIN)
def test_a_preset_has_the_defaults_of_the_librarys_constructor(name):
    pair = lockstep.PAIRS[name]
    preset = resolve([Layer("test", {"env": "Task-v0"})], f"{ALGORITHMS[pair['algo']]}/{pair['library']}")
    idle = ("_init_setup_model", "param_noise_adaption_interval", "critic_l2_reg")
    defaults = {key: value for key, value in about(name)["defaults"].items() if key not in idle}
    for entry in ({}, defaults):
        assert lockstep.settings_for(name, entry, env="Task-v0", restore_env=True, device="auto") == preset


@pytest.mark.parametrize("name", support.first(["sb2-ppo2", "sb2-dqn", "sb2-sac", "sb2-ddpg", "sb3-td3"], PLAIN))
def test_a_preset_has_the_librarys_networks_and_first_weights(name):
    settings = lockstep.settings_for(name, {}, learner_path="plain")
    loop = make_plan(settings, lambda: lockstep.TASK.make(gym, lockstep.PAIRS[name]["discrete"], 0)).build_loop()
    ours, theirs = loop.model.read("main"), about(name)["first_weights"]
    assert {key: list(value.shape) for key, value in ours.items()} == {key: shape for key, (shape, _) in theirs.items()}
    for key, (_, size) in theirs.items():
        if ours[key].size >= 64 or not size:  # A draw of n numbers is off by about 1 / sqrt(n).
            tolerance = 3 * ours[key].size ** -0.5
            assert lockstep.root_mean_square(ours[key]) == pytest.approx(size, rel=tolerance), key
