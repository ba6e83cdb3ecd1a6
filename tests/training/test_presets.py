"""Every preset fits its environment, and every option that a preset chooses trains."""

import contextlib
import dataclasses

import gymnasium as gym
import numpy as np
import pytest

from graphrl.algorithms import registry
from graphrl.config.layers import Layer
from graphrl.config.presets import presets
from graphrl.training.plan import make_plan
from graphrl.training.resolve import resolve

import support

PRESETS = {preset.name: preset.layer.values for algo in registry.BUILT_IN for preset in presets(algo)}
# These cut what takes memory, processes or a long graph.
CUTS = {
    "buffer_size": 2000, "num_envs": 2, "learner_path": "plain", "intra_op_threads": 1, "inter_op_threads": 1,
    "rollout_steps": 2, "burn_in": 1, "sequence_length": 2, "sequence_period": 2, "batch_size": 2, "block_steps": 4,
    "learning_starts": 24, "train_freq": 8, "gradient_steps": 1, "n_epochs": 1, "samples_per_insert": None,
}  # fmt: skip


def options_of(name):
    """Return the choices that a preset makes between code paths: its switches, and its named alternatives."""
    return {
        (key, value)
        for key, value in PRESETS[name].items()
        if key not in ("algo", "env", *CUTS) and (isinstance(value, bool) or str(value).isidentifier())
    }


def covering_presets():
    """Return a few presets that between them use every option of every preset."""
    chosen, missing = [], set().union(*map(options_of, PRESETS))
    while missing:
        chosen.append(max(PRESETS, key=lambda name: len(options_of(name) & missing)))
        missing -= options_of(chosen[-1])
    return chosen


def plan_preset(name):
    algo, given = name.partition("/")[0], {}
    if support.known(algo, {"dataset": None}):
        given["dataset"] = support.logged_steps(gym.make(PRESETS[name]["env"]))
    if name.endswith("/workers"):
        given |= {"workers": 1, "worker_backend": "in_process", "num_envs": 2}
    settings = resolve([Layer("test", given)], name)
    if not support.can_make(settings.env):
        pytest.skip("needs the box2d extra")
    layers = {key: sizes for key, sizes in settings.plain().items() if key.endswith("hidden_sizes") and sizes}
    narrow = {key: (16,) * len(sizes) for key, sizes in layers.items()}
    cuts = support.known(algo, CUTS) | ({"sde_sample_freq": -1} if getattr(settings, "use_sde", False) else {})
    return make_plan(dataclasses.replace(settings, **cuts, **narrow))


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_valid_and_fits_its_environment(name):
    assert plan_preset(name).settings.algo == name.partition("/")[0]


@pytest.mark.parametrize("name", support.first(covering_presets(), PRESETS))
def test_a_preset_makes_its_first_update(name):
    with contextlib.closing(plan_preset(name).build_loop()) as loop:
        before = loop.model.read("main")
        while not loop.learner.updates and loop.steps < 300:
            loop.advance()
        after = loop.model.read("main")
    assert all(np.isfinite(value).all() for value in after.values())
    assert any((value != before[key]).any() for key, value in after.items() if key.endswith("kernel"))
