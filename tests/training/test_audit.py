"""`exact` rests on replays of the run's own episodes, and shared generators are seeded."""

import copy
import os
import random
import threading
import time

import gymnasium as gym
import numpy as np
import pytest

import graphrl
from graphrl import InputError
from graphrl.core import global_rngs
from graphrl.extend import DDPG, Exploration
from graphrl.loops import segment_recorder
from graphrl.store.folder import RunFolder
from graphrl.training import audit

import support

pytestmark = pytest.mark.usefixtures("audited")


class Walk(gym.Env):
    """80 steps, in the middle of which it shows a gust, and at the end of which nothing is left of that."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(2)

    def __init__(self, gust="seeded", after=0):
        self.gust, self.after, self.episodes = gust, after, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.episodes = 0, self.episodes + 1
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        gust = self.np_random.random()
        if self.t == 60 and self.episodes > self.after:
            draws = {"seeded": gust, "entropy": np.random.default_rng().random(), "process": os.getpid() % 1000 / 1e3}
            gust = draws[self.gust]
        return np.float32([gust]), float(action), self.t == 80, False, {}


def reasons(run):
    return " ".join(entry["reason"] for entry in RunFolder(run).manifest()["inexact_because"])


@pytest.mark.parametrize(
    ("kwargs", "settings", "exact"),
    [
        ({}, {"num_envs": 2, "frame_stack": 2, "checkpoint_freq": 200}, True),
        ({}, {"workers": 2, "worker_backend": "in_process"}, True),
        ({"gust": "entropy"}, {}, False),
        ({"gust": "entropy"}, {"workers": 2, "worker_backend": "in_process"}, False),
        ({"gust": "process"}, {}, False),
        ({"gust": "entropy", "after": 40}, {"total_timesteps": 6000, "rollout_steps": 1000, "batch_size": 500}, False),
    ],
)
def test_a_run_is_exact_only_if_its_episodes_repeat(kwargs, settings, exact):
    run = support.train("ppo", Walk, env_kwargs=kwargs, **{"total_timesteps": 700} | settings)
    assert run.exact == support.summary(run)["exact"] == exact and ("did not repeat" in reasons(run)) != exact


@pytest.mark.parametrize("noisy", [False, True])
def test_a_batch_and_what_cannot_leave_the_process_are_replayed_too(noisy):
    lock = threading.Lock()

    def batch(num_envs):
        with lock:
            return gym.vector.SyncVectorEnv([lambda: Walk("entropy" if noisy else "seeded")] * num_envs)

    assert support.train("ppo", batch, num_envs=2, total_timesteps=300).exact != noisy


def test_a_state_does_not_vouch_for_what_a_constructor_drew():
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

    assert support.plan("ppo", make).trial.made_by_shared_generator == each and worlds[0] == expected


def test_a_run_that_cannot_afford_the_evidence_does_not_claim_it(monkeypatch):
    monkeypatch.setattr(audit, "LEAST_SECONDS", 0)
    monkeypatch.setattr(segment_recorder, "cost", lambda stretch: 1e6)
    assert "not known to repeat" in reasons(support.train("ppo", Walk))


def test_few_steps_are_witnessed_but_the_first_and_the_last_ones():
    loop = support.plan("ppo", Walk, total_timesteps=40_000, rollout_steps=4000, batch_size=4000).build_loop()
    segments = support.advance(loop, 40_000).segments(final=True)
    assert (segments[0]["step"], len(segments[0]["actions"])) == (0, 320) and segments[-1]["step"] > 39_500
    assert sum(len(one["actions"]) for one in segments) < 2000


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
def test_a_modules_generator_is_seeded_for_each_episode(generator, tmp_path):
    helper = f"import random, numpy as np\nRNG = {generator}\ndef draw(): return RNG.{GENERATORS[generator]}"
    (tmp_path / "tickets.py").write_text(helper)
    (tmp_path / "lottery.py").write_text(LOTTERY)
    options = [{}, {"env_processes": 2}, {"seed": 1}]
    runs = [support.train("a2c", "lottery.py:Env", num_envs=2, total_timesteps=64, **more) for more in options]
    here, apart, other = (run.episodes["return"].tolist() for run in runs)
    assert here == apart and len({*here, *other}) == 128 and all(run.exact for run in runs)


def test_instances_that_would_all_play_alike_are_refused():
    class Stubborn(Walk):
        def __init__(self):
            super().__init__()
            self.dice = random.Random(5)

        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, self.dice.random(), *rest

    with pytest.raises(InputError, match=r"self\.dice, which no seed reaches"):
        support.plan("ppo", Stubborn, num_envs=2)


class Dice(Exploration):
    def reset(self, envs):
        self.last = None

    def choose(self, policy, step, rng):
        return np.random.default_rng().uniform(-1, 1, policy["sample"].shape)


class Gambler(DDPG):
    def exploration(self):
        return Dice()


def test_an_explorations_own_generator_follows_the_seed_and_a_late_attribute_resumes():
    whole, paused = support.whole_and_paused(f"{__name__}:Gambler", "Pendulum-v1", 100, max_episode_steps=30)
    assert graphrl.resume(paused, quiet=True).weights_sha256 == whole.weights_sha256


def test_two_threads_take_turns_at_the_global_generators():
    def draw(seed, into):
        owner = global_rngs.GlobalGenerators(seed)
        for _ in range(50):
            owner.take()
            time.sleep(1e-4)
            into.append((random.random(), np.random.rand()))
            global_rngs.give_back()

    alone, together = [[], []], [[], []]
    threads = [threading.Thread(target=draw, args=pair) for pair in enumerate(together)]
    for seed, thread in enumerate(threads):
        draw(seed, alone[seed])
        thread.start()
    for thread in threads:
        thread.join()
    assert together == alone
