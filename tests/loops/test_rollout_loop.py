import contextlib
import dataclasses

import numpy as np
import pytest

from graphrl.data.rollout import stack
from graphrl.loops.collector import Collector
from graphrl.runtime.actor import Actor

import support


@pytest.mark.parametrize(
    "options", [{"env": "Pendulum-v1"}, {"env": "CartPole-v1", "lstm_size": 8, "sequence_length": 4}]
)
def test_a_rollouts_log_probabilities_are_computed_at_once_and_ppos_first_ratio_is_one(options):
    settings = {"n_epochs": 1, "batch_size": 32, "num_envs": 1, "hidden_sizes": [], "optimizer": "sgd"}
    with contextlib.closing(support.plan("ppo", **options, **settings).build_loop()) as loop:
        assert loop.collector.defers_extras
        report = support.advance(loop, 32).report()
    assert loop.learner.updates == 1 and abs(report["approx_kl"]) < 1e-7 and report["clip_fraction"] == 0


@pytest.mark.parametrize("more", [{"env": "CartPole-v1"}, {"terminal_on_time_limit": True, "reward_scale": 2}])
def test_many_steps_at_once_equal_those_steps_one_by_one(more):
    settings = {"num_envs": 2, "max_episode_steps": 17, **more}
    source, model = support.plan("ppo", **settings).source, support.model("ppo", **settings)
    actor = Actor(model)
    model.start()
    fast, slow, lengths = Collector(model, actor, source), Collector(model, actor, source), []
    with contextlib.closing(model), contextlib.closing(fast), contextlib.closing(slow):
        while (first := sum(lengths)) < 60:
            steps = fast.steps(2 * first, 2, 12)
            lengths.append(len(steps.reward))
            expected = stack([slow.step(2 * t, 2 * t + 2) for t in range(first, sum(lengths))])
            np.testing.assert_equal(dataclasses.asdict(steps), dataclasses.asdict(expected))
    assert max(lengths) > 1 and fast.episodes == slow.episodes != []
