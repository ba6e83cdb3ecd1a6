"""Compares graphrl's updates with the runs of the original libraries that benchmarks/lockstep.py recorded."""

import contextlib
import json
import runpy
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrl.config.layers import Layer
from graphrl.importers.zoo_settings import ALGORITHMS
from graphrl.runtime.learner import Learner
from graphrl.runtime.model import Model
from graphrl.training.plan import make_plan
from graphrl.training.resolve import resolve

import support

lockstep = SimpleNamespace(**runpy.run_path(str(support.ROOT / "benchmarks" / "lockstep.py")))
WITHOUT_VARIANTS = [name for name in lockstep.PAIRS if name.count("-") == 1 and name.startswith("sb")]
DOPAMINE = [name for name in lockstep.PAIRS if lockstep.is_dopamine(name)]
ON_XLA = {"sb3-dqn"}
# Other pairs use each of their conventions.
REDUNDANT = {"sb2-ppo2", "sb3-ppo-normalized", "sb3-a2c", "sb3-a2c-sde", "sb3-trpo-sde", "sb3-ddpg"}
REDUNDANT |= {"dopamine-c51", "dopamine4-dqn", "dopamine4-quantile", "spinup-vpg-discrete", "xlnwel-ppo-distributed"}
ONE_THREAD = {"intra_op_threads": 1, "inter_op_threads": 1}  # Choosing them would build a second graph.
PLAIN, XLA = ONE_THREAD | {"learner_path": "plain"}, ONE_THREAD | {"learner_path": "xla"}


def metadata(name):
    return json.loads(str(np.load(lockstep.FOLDER / f"{name}.npz")["about"]))


@pytest.mark.parametrize("name", support.first(lockstep.PAIRS.keys() - ON_XLA - REDUNDANT, lockstep.PAIRS))
def test_the_plain_path_matches_the_original(name, own_graphs):
    assert lockstep.difference(name, **PLAIN)[0] <= lockstep.tolerance(name)


@pytest.mark.parametrize("name", support.first(ON_XLA, lockstep.PAIRS))
def test_the_xla_path_matches_the_original(name, own_graphs):
    with mock.patch.object(Model, "start", side_effect=Model.start, autospec=True) as start:
        assert lockstep.difference(name, **XLA)[0] <= lockstep.tolerance(name)

    # No plain op applies a gradient, so the weights were trained by a call that TensorFlow must compile or fail.
    ops = start.call_args.args[0].graph.get_operations()
    assert not [op.name for op in ops if op.type in ("AssignSubVariableOp", "ResourceApplyAdam")]
    assert any("_XlaMustCompile" in op.node_def.attr and op.get_attr("_XlaMustCompile") for op in ops)


@pytest.mark.parametrize("name", support.first(["sb3-dqn"], lockstep.PAIRS))
def test_with_one_convention_changed_it_does_not_match(name, own_graphs):
    control = lockstep.PAIRS[name]["control"]
    assert lockstep.difference(name, **PLAIN, **control)[0] > lockstep.tolerance(name)


@pytest.mark.parametrize("name", WITHOUT_VARIANTS)
def test_a_preset_has_the_defaults_of_the_librarys_constructor(name):
    pair = lockstep.PAIRS[name]
    preset = resolve([Layer("test", {"env": "Task-v0"})], f"{ALGORITHMS[pair['algo']]}/{pair['library']}")
    ignored = ("_init_setup_model", "param_noise_adaption_interval", "critic_l2_reg")
    defaults = {key: value for key, value in metadata(name)["defaults"].items() if key not in ignored}
    for entry in ({}, defaults):
        assert lockstep.settings_for(name, entry, env="Task-v0", restore_env=True, device="auto") == preset


@pytest.mark.parametrize("name", DOPAMINE)
def test_a_translation_has_dopamines_defaults(name):
    """Gin's operative config lists every argument that Dopamine used, with the defaults."""
    operative = metadata(name)["operative_config"]
    assert lockstep.settings_for(name, operative) == lockstep.settings_for(name, lockstep.PAIRS[name]["entry"])


def test_the_spinup_preset_has_the_defaults_of_its_function():
    defaults = {
        k: v for k, v in metadata("spinup-vpg")["defaults"].items() if k not in ("epochs", "save_freq", "max_ep_len")
    }
    assert lockstep.settings_for("spinup-vpg", defaults) == lockstep.settings_for("spinup-vpg", {})


@pytest.mark.parametrize(
    "name",
    support.first(
        ["sb2-ppo2", "sb2-dqn", "sb2-ddpg", "dopamine-iqn", "xlnwel-td3"],
        [*WITHOUT_VARIANTS, *DOPAMINE, "spinup-vpg", "xlnwel-sac", "xlnwel-td3"],
    ),
)
def test_a_preset_has_the_librarys_networks_and_initial_weights(name, own_graphs):
    settings = lockstep.settings_for(name, lockstep.PAIRS[name]["entry"] if name in DOPAMINE else {}, **PLAIN)
    plan = make_plan(settings, lambda: lockstep.make_task(name))
    with mock.patch.object(Learner, "build_update"):  # Nothing is trained.
        loop = plan.build_loop()
    ours, theirs = loop.model.read("main"), metadata(name)["first_weights"]
    assert {key: list(value.shape) for key, value in ours.items()} == {key: shape for key, (shape, _) in theirs.items()}
    for key, (_, size) in theirs.items():
        if ours[key].size >= 64 or not size:  # A draw of n numbers is off by about 1 / sqrt(n).
            tolerance = 3 * ours[key].size ** -0.5
            assert lockstep.root_mean_square(ours[key]) == pytest.approx(size, rel=tolerance), key


@contextlib.contextmanager
def xlnwel_loop(name, **changes):
    """Yield a recording, and a loop with its initial weights that cannot train."""
    recorded = dict(np.load(lockstep.FOLDER / f"{name}.npz"))
    settings = lockstep.settings_for(name, lockstep.PAIRS[name]["entry"], **PLAIN, **changes)
    plan = make_plan(settings, lambda: lockstep.make_task(name))
    with mock.patch.object(Learner, "build_update"), contextlib.closing(plan.build_loop()) as loop:
        loop.model.write(lockstep.weights_at(recorded, "before"))
        yield recorded, loop


@pytest.mark.parametrize("name", support.first(["xlnwel-td3"], ["xlnwel-td3", "xlnwel-sac"]))
def test_the_noise_of_acting_and_of_evaluating_is_xlnwels(name, own_graphs):
    """The recording has the deciles of 20,000 actions for one observation, with the final weights."""
    with xlnwel_loop(name) as (recorded, loop):
        loop.model.write(lockstep.weights_at(recorded, "after"))
        obs = np.linspace(-1, 1, lockstep.TASK.OBS_SIZE, dtype=np.float32)[None]
        exploring = [loop.actor.explore({"obs": obs, "key": [0, i]})["sample"][0] for i in range(4000)]
        evaluating = [loop.actor.noisy({"obs": obs, "key": [0, i]})["action"][0] for i in range(4000)]
    if name == "xlnwel-sac":  # The original evaluates without the tanh.
        evaluating = np.arctanh(evaluating)
    for ours, theirs in ((exploring, recorded["acting/exploring"]), (evaluating, recorded["acting/evaluating"])):
        errors = np.quantile(ours, np.linspace(0.1, 0.9, 9), axis=0) - theirs
        assert np.abs(errors / (theirs[-1] - theirs[0])).max() < 0.05


def test_xlnwels_items_are_the_same_and_bootstrap_at_a_cut_too(own_graphs):
    with xlnwel_loop("xlnwel-td3", learning_starts=1000) as (recorded, loop):
        with mock.patch("graphrl.loops.collector.uniform_actions", side_effect=recorded["actions"]):
            while loop.steps < len(recorded["actions"]):
                loop.advance()
        rows = np.arange(len(recorded["items/reward"]))
        ours = loop.replay.gather(rows)
    within_episode = ~np.isin(rows, [recorded["cuts"], recorded["cuts"] - 1])  # The others run on into the next one.
    for column in ("reward", "discount"):
        assert_allclose(ours[column][within_episode], recorded[f"items/{column}"][within_episode], atol=1e-5)
    cuts = recorded["cuts"][recorded["cuts"] < len(rows)]
    assert np.median(recorded["items/discount"][cuts]) == pytest.approx(0.99**3)
    assert_allclose(ours["discount"][cuts], 0.99)
