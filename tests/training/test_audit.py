"""`exact` rests on replays of the run's own episodes, and shared generators are seeded."""

import copy
import random
import threading
import time
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest

import graphrl
from graphrl import InputError
from graphrl.core import global_rngs
from graphrl.extend import DDPG, Exploration
from graphrl.loops import segment_recorder
from graphrl.training import audit

import support
from training import fake_loop
from training.light_envs import Walk
from training.short_runs import reasons

pytestmark = pytest.mark.usefixtures("audited")


@pytest.fixture
def replays_in_this_process(monkeypatch):
    """Skip the replays' subprocess, as the audit does for an environment that cannot be sent there."""
    monkeypatch.setattr(audit, "EnvProcess", lambda name: mock.Mock(**{"serve.side_effect": TypeError}))


def assert_exact(run, exact):
    assert run.exact == support.summary(run)["exact"] == exact and ("did not repeat" in reasons(run)) != exact


LONG = {"total_timesteps": 3000, "rollout_steps": 1000, "n_epochs": 1}


@pytest.mark.parametrize(
    ("kwargs", "settings", "exact"),
    [
        ({}, {"workers": 2, "worker_backend": "in_process"}, True),
        ({"gust": "entropy"}, {}, False),
        ({"gust": "entropy"}, {"workers": 2, "worker_backend": "in_process"}, False),
        ({"gust": "entropy", "after": 20}, LONG, False),
    ],
)
def test_a_run_is_exact_only_if_its_episodes_repeat(kwargs, settings, exact, replays_in_this_process):
    assert_exact(support.train("ppo", Walk, env_kwargs=kwargs, **{"total_timesteps": 700} | settings), exact)


@pytest.mark.parametrize(
    ("gust", "settings"), [("seeded", {"num_envs": 2, "frame_stack": 2, "checkpoint_freq": 200}), ("process", {})]
)
def test_the_episodes_must_repeat_in_another_process(gust, settings):
    run = support.train("ppo", Walk, env_kwargs={"gust": gust}, total_timesteps=700, **settings)
    assert_exact(run, gust == "seeded")


@pytest.mark.parametrize("noisy", [False, True])
def test_a_batch_and_an_unpicklable_environment_are_replayed_too(noisy):
    lock = threading.Lock()

    def batch(num_envs):
        with lock:
            return gym.vector.SyncVectorEnv([lambda: Walk("entropy" if noisy else "seeded")] * num_envs)

    assert support.train("ppo", batch, num_envs=2, total_timesteps=300).exact != noisy


def test_get_state_does_not_hide_an_unseeded_draw_in_the_constructor(replays_in_this_process):
    class Windy(Walk):
        def __init__(self):
            super().__init__()
            self.wind = np.random.default_rng().random()

        def step(self, action):
            obs, *rest = super().step(action)
            return obs + self.wind * (self.t == 60), *rest

        def get_state(self):
            return [self.t, self.wind]

        def set_state(self, state):
            self.t, self.wind = state

    assert "did not repeat" in reasons(support.train("ppo", Windy))


DICE = np.random.default_rng(0)


@pytest.mark.parametrize("each", [False, True])
def test_a_constructor_finds_a_modules_generator_as_it_is(each):
    worlds, expected = [], copy.deepcopy(DICE).random()

    def make():
        worlds.extend([DICE.random()] if each or not worlds else [])
        return Walk()

    assert support.plan("ppo", make).determinism.made_by_shared_generator == each and worlds[0] == expected


def test_a_run_that_has_no_time_for_the_replays_is_not_exact(monkeypatch, replays_in_this_process):
    monkeypatch.setattr(audit, "MIN_BUDGET_SECONDS", 0)
    monkeypatch.setattr(segment_recorder, "cost", lambda segment: 1e6)
    assert "not known to repeat" in reasons(support.train("ppo", Walk))


def test_few_steps_are_recorded_and_they_include_the_first_and_the_last():
    loop = support.plan("ppo", Walk, **LONG | {"total_timesteps": 4000}).build_loop()
    segments = support.advance(loop, 4000).segments(final=True)
    assert (segments[0]["step"], len(segments[0]["actions"])) == (0, 320) and segments[-1]["step"] > 3500
    assert sum(len(one["actions"]) for one in segments) < 1400


GENERATORS = {
    "np.random.default_rng(5)": "random()",
    "np.random.RandomState(5)": "rand()",
    "random.Random(5)": "random()",
}
LOTTERY = """
import gymnasium as gym, numpy as np, tickets
class Env(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}
    def step(self, action):
        return np.zeros(1, np.float32), tickets.draw(), True, False, {}
"""


@pytest.mark.parametrize("generator", support.first(list(GENERATORS)[:1], GENERATORS))
def test_a_modules_generator_is_seeded_for_each_episode(generator, tmp_path, replays_in_this_process):
    helper = f"import random, numpy as np\nRNG = {generator}\ndef draw(): return RNG.{GENERATORS[generator]}"
    (tmp_path / "tickets.py").write_text(helper)
    (tmp_path / "lottery.py").write_text(LOTTERY)
    here, in_subprocesses = (
        support.train("ppo", "lottery.py:Env", num_envs=2, total_timesteps=64, env_processes=processes)
        for processes in (0, 2)
    )
    with fake_loop.installed():  # Another seed would need another graph.
        other_seed = support.train("ppo", "lottery.py:Env", total_timesteps=64, seed=1)
    returns, same, others = (run.episodes["return"].tolist() for run in (here, in_subprocesses, other_seed))
    assert returns == same and len({*returns, *others}) == 128 and here.exact and in_subprocesses.exact


def test_instances_that_would_all_play_alike_are_refused():
    class Stubborn(Walk):
        def __init__(self):
            super().__init__()
            self.dice = random.Random(5)

        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, self.dice.random(), *rest

    with pytest.raises(InputError, match=r"self\.dice, which ignores the seed"):
        support.plan("ppo", Stubborn, num_envs=2)


class Dice(Exploration):
    def reset(self, envs):
        self.last = None

    def choose(self, policy, step, rng):
        return np.random.default_rng().uniform(-1, 1, policy["sample"].shape)


class Gambler(DDPG):
    def exploration(self):
        return Dice()


def test_an_explorations_own_generator_follows_the_seed_and_a_late_attribute_resumes(replays_in_this_process):
    settings = support.TINY | {"max_episode_steps": 30}
    whole, paused = support.whole_and_paused(f"{__name__}:Gambler", "Pendulum-v1", 100, **settings)
    assert graphrl.resume(paused, quiet=True).weights_sha256 == whole.weights_sha256


def test_two_threads_take_turns_at_the_global_generators():
    def draw(seed, into):
        owner = global_rngs.GlobalGenerators(seed)
        for _ in range(50):
            owner.take()
            time.sleep(1e-4)
            into.append((random.random(), np.random.rand()))
            global_rngs.release()

    alone, together = [[], []], [[], []]
    threads = [threading.Thread(target=draw, args=pair) for pair in enumerate(together)]
    for seed, thread in enumerate(threads):
        draw(seed, alone[seed])
        thread.start()
    for thread in threads:
        thread.join()
    assert together == alone
