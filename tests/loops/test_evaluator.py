import contextlib

import numpy as np
import pytest

from graphrl.loops.evaluator import Evaluator
from graphrl.runtime.actor import Actor

import support
from sample_envs import Counter


def actions(algo, env, **settings):
    """The actions of 200 evaluation episodes, each of which has one step from the same observation."""
    source = support.plan(algo, env, **settings).evaluation.source
    with contextlib.closing(support.model(algo, env, hidden_sizes=[4], **settings)) as model:
        actor = Actor(model)
        model.start()
        return np.ravel([step.action for step in Evaluator(actor, source, np.random.default_rng(0)).steps(200)])


@pytest.mark.parametrize("epsilon", [0, 0.5])
def test_evaluations_have_their_own_epsilon(epsilon):
    taken = actions("dqn", lambda: Counter(rewards=[0], discrete=True), epsilon=1, eval_epsilon=epsilon)
    assert np.bincount(taken, minlength=2).min() / 200 == pytest.approx(epsilon / 2, rel=0.3)


@pytest.mark.parametrize("noisy", [False, True])
def test_noisy_layers_are_off_in_evaluations_unless_they_are_asked_for(noisy):
    taken = actions("td3", lambda: Counter(rewards=[0]), noisy_layers=1, noisy_evaluation=noisy)
    assert len(set(taken)) > 100 if noisy else len(set(taken)) == 1
