"""Running one environment: its episodes' seeds, time limit and score, and its restorable state."""

import copy
import hashlib
import inspect
from typing import Any

import gymnasium as gym
import numpy as np

from graphrl.envs.source import EnvSource, close
from graphrl.errors import InputError
from graphrl.specs import Specs
from graphrl.state import State, Stateful

MAX_RECORDED_ACTIONS = 200_000

_OLD_API = (
    "{name} has the old gym interface: {fault}. Port it to gymnasium, in which reset(seed=None, options=None) "
    "returns (obs, info) and step returns (obs, reward, terminated, truncated, info), or wrap it with shimmy."
)


class EnvRunner(Stateful):
    """Runs one environment, with a new seed for each episode.

    The state is the environment's own if it has `get_state` and `set_state`. Otherwise it is the episode's seed
    and actions, which are replayed: pickling a MuJoCo, Box2D or Atari environment silently gives a fresh one.
    """

    state_keys = {"seeds": "_seeds"}

    def __init__(self, source: EnvSource, specs: Specs, seeds: np.random.Generator) -> None:
        self._source, self._specs, self._seeds = source, specs, seeds
        self.env, self._limit = source.make()
        if not _takes_seed(self.env):
            raise InputError(_OLD_API.format(name=source.name, fault="its reset takes no seed"))
        self._has_state = all(hasattr(type(self.env), name) for name in ("get_state", "set_state"))
        # BipedalWalker keeps its Box2D world across resets, so that earlier episodes show in later ones.
        inner = self.env.unwrapped if isinstance(self.env, gym.Env) else self.env
        self._single_use = any(cls.__name__ == "BipedalWalker" for cls in type(inner).__mro__)
        self.restart_reason: str | None = None  # Why the last `set_state` had to start a new episode.
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        # 32 bits, because many environments hand their seed to libraries that take no more.
        self._seed = int(self._seeds.integers(1 << 32)) if seed is None else seed
        if self._single_use:
            self.close()
            self.env, _ = self._source.make()
        result = self.env.reset(seed=self._seed)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise InputError(_OLD_API.format(name=self._source.name, fault="its reset does not return (obs, info)"))
        self.obs, self.score, self.length, self.over = result[0], 0.0, 0, False
        self._lives = result[1].get("lives", 0)
        self._actions: list[Any] | None = [] if self._source.restorable and not self._has_state else None

    def step(self, action: Any) -> tuple[float, bool, bool]:
        """Returns the reward, whether the agent's episode terminated, and whether it is done for any reason."""
        if self._actions is not None:
            # The environment may write into its argument.
            self._actions.append(action if isinstance(action, int) else action.copy())
            if self.length >= MAX_RECORDED_ACTIONS:
                self._actions = None
        result = self.env.step(action)
        if len(result) != 5:
            raise InputError(_OLD_API.format(name=self._source.name, fault=f"its step returns {len(result)} values"))
        self.obs, raw_reward, terminated, truncated, info = result
        reward = raw_reward.item() if isinstance(raw_reward, np.ndarray) else float(raw_reward)
        self.score += reward
        self.length += 1
        self.over = bool(terminated or truncated or self.length == self._limit)
        if self._source.life_loss_terminates:  # For the agent only: the game and its score go on.
            terminated, self._lives = terminated or info["lives"] < self._lives, info["lives"]
        return reward, bool(terminated), self.over or bool(terminated)

    def close(self) -> None:
        close(self.env)

    def get_state(self) -> State:
        state = {**super().get_state(), "seed": self._seed, "score": self.score, "length": self.length}
        if self._actions is not None:
            state |= {"actions": np.array(self._actions, self._specs.action.dtype), "obs_digest": self.obs_digest()}
        elif self._has_state and self._source.restorable:
            env: Any = self.env
            state |= {"own": env.get_state(), "obs": copy.deepcopy(self.obs)}
            if isinstance(env, gym.Env):
                state["np_random"] = env.np_random.bit_generator.state
        return state

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self.restart_reason = self._restore(state)
        if self.restart_reason:
            self.reset()

    def _restore(self, state: State) -> str | None:
        if not self._source.restorable:
            return "restore_env is off"
        self.reset(state["seed"])
        if "own" in state:
            env: Any = self.env
            if "np_random" in state:
                env.np_random.bit_generator.state = state["np_random"]
            env.set_state(copy.deepcopy(state["own"]))
            self.obs, self.score, self.length = state["obs"], state["score"], state["length"]
            return None
        if "actions" not in state and state["length"] <= MAX_RECORDED_ACTIONS:
            return "restore_env was off"
        if "actions" not in state:
            return f"the episode was longer than the {MAX_RECORDED_ACTIONS:,} actions that are recorded"
        for action in as_env_actions(state["actions"].copy(), self._specs):
            if not self.over:
                self.step(action)
        if self.over or self.obs_digest() != state["obs_digest"] or self.score != state["score"]:
            return "the same seed and actions gave another result, so the environment is not deterministic"
        return None

    def obs_digest(self) -> str:
        parts = (np.asarray(part.pick(self.obs), part.dtype).tobytes() for part in self._specs.obs)
        return hashlib.sha256(b"".join(parts)).hexdigest()


def as_env_actions(actions: np.ndarray, specs: Specs) -> list[Any]:
    """One action for each row: a Python int for Discrete, and otherwise an array, also one without axes."""
    return actions.tolist() if specs.action.kind == "Discrete" else [actions[i, ...] for i in range(len(actions))]


def _takes_seed(env: Any) -> bool:
    parameters = inspect.signature(env.reset).parameters.values()
    return any(parameter.name == "seed" or parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
