import pytest
from gymnasium import spaces

from graphrl.runtime import devices

import support
from sample_envs import Sampled

AUTO = {"learner_path": "auto", "intra_op_threads": None, "inter_op_threads": None, "batch_size": 256}


def choice(algo, env, **settings):
    s = support.plan(algo, env, **AUTO | settings).tuned().settings
    return s.learner_path, s.intra_op_threads, s.inter_op_threads


@pytest.mark.parametrize(("inputs", "expected"), [(10, ("xla", 1, 1)), (5000, ("plain", 1, 2))])
def test_the_choice_follows_the_real_width_of_the_inputs(inputs, expected):
    assert choice("sac", lambda: Sampled(spaces.Box(-1, 1, (inputs,)))) == expected


@pytest.mark.parametrize(
    ("algo", "env", "settings", "on_cpu", "on_gpu"),
    [
        ("dqn", "graphrl/Catch-v0", {}, ("plain", 1, 2), ("xla", 1, 1)),
        ("ppo", "graphrl/Catch-v0", {"workers": 2, "worker_mode": "gradients"}, ("plain", 1, 2), ("plain", 1, 2)),
        ("ppo", "graphrl/Catch-v0", {"workers": 2, "shared_network": True}, ("plain", 1, 2), ("xla", 1, 1)),
        ("dqn", "CartPole-v1", {}, ("xla", 1, 1), ("xla", 1, 1)),
    ],
)
def test_a_gpu_gets_xla_unless_workers_take_the_gradients(algo, env, settings, on_cpu, on_gpu, monkeypatch):
    assert choice(algo, env, **settings) == on_cpu
    monkeypatch.setattr(devices, "pick", lambda device: "/gpu:0")
    assert choice(algo, env, device="gpu", **settings) == on_gpu
