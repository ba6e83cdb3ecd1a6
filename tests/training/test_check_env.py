"""What the `check` command reports about an environment."""

import gymnasium as gym
import numpy as np
import pytest

from graphrl.cli import main

import support
from sample_envs import Counter, KeepsOwnState


class LeavesItsSpace(Counter):
    observation_space = gym.spaces.Box(0, 2, (1,))


class Remembers(Counter):
    total = 0

    def step(self, action):
        obs, _, *rest = super().step(action)
        self.total += 1
        return obs, self.total, *rest


class SavesTooLittle(KeepsOwnState):
    def get_state(self):
        return {"shown": self.shown.copy(), "total": (0.0,)}


class Idle(Counter):
    action_space = gym.spaces.Box(-np.inf, np.inf, (1,))

    def step(self, action):
        return self.shown, 0, False, False, {}


def sample(name):
    return f"{support.SAMPLE_ENVS}:{name}"


@pytest.mark.parametrize(
    ("arguments", "status", "texts"),
    [
        (
            "CartPole-v1",
            0,
            ["Discrete(2)", "fit: dqn, c51, iqn, drqn", "bc, cql\n", "500 steps", "steps/s", "resume will be exact"],
        ),
        ("graphrl/Catch-v0 --set frame_stack=2", 0, ["(2, 40, 40, 3)"]),
        ("Blackjack-v1", 0, ["Tuple(", "A seed repeats"]),
        (sample("KeepsOwnState"), 0, ["through its own get_state"]),
        (sample("Counter --set env_kwargs.rewards=[500]"), 0, ["Rewards reach 500"]),
        (f"{__file__}:Idle", 0, ["fit: ppo", "unbounded", "No episode ended", "Every reward", "never changed"]),
        (f"{__file__}:LeavesItsSpace", 1, ["outside its space: obs holds 3"]),
        (f"{__file__}:Remembers", 1, ["A seed repeats", "Clear it in reset"]),
        (f"{__file__}:SavesTooLittle", 1, ["get_state omits some state"]),
        (sample("Unseeded"), 1, ["only from self.np_random"]),
        (sample("FourValueStep"), 0, ["A seed repeats"]),
        (sample("Breaks --set env_kwargs.at=3 --set env_kwargs.what=raises"), 1, ["broke", "sample_envs.py, line"]),
        (sample("Breaks --set env_kwargs.at=3 --set env_kwargs.what=observation"), 1, ["NaN or infinite observation"]),
        (sample("Breaks --set env_kwargs.at=3 --set env_kwargs.what=reward"), 1, ["NaN or infinite reward"]),
        (sample("Breaks --set env_kwargs.at=3 --set env_kwargs.what=shape"), 1, ["the shape (7,)"]),
        ("CartPole-v1 --set gamma=1", 2, ["not a setting of the environment"]),
        ("Pendulum-v0", 2, ["Pendulum-v1"]),
    ],
)
def test_what_check_finds(arguments, status, texts, capsys, monkeypatch):
    monkeypatch.setattr("graphrl.training.check_env.MAX_STEPS", 300)
    assert main(["check", "--env", *arguments.split()]) == status
    printed = "".join(capsys.readouterr())
    assert [text for text in texts if text not in printed] == []
