"""Wrappers that imported agents and translated configs use. Each matches its counterpart in the RL Zoo."""

from typing import Any

import gymnasium as gym
import numpy as np

from graphrl.core.errors import import_extra
from graphrl.core.specs import image_layout
from graphrl.envs.gym_compat.compat_env import GymCompatEnv, action_meanings
from graphrl.envs.gym_compat.standalone.introspection import inner_time_limit, wrapper_chain

__all__ = ["AtariWrapper", "CountFromZero", "JoinFrames", "PressFire", "TimeFeature"]

_NEW_LIFE = "new_life"  # The key of `info` by which `AtariWrapper` makes `JoinFrames` start a new stack.
_NOOP, _FIRE = 0, 1


class TimeFeature(gym.ObservationWrapper[Any, Any, Any]):
    """Appends the remaining fraction of the episode, 1 - t / max_steps, to the observation.

    In a Dict space it is appended to the key `observation`. If the environment has a time limit, that limit is used
    instead of `max_steps`, unless `use_time_limit` is false.
    """

    def __init__(self, env: gym.Env[Any, Any], max_steps: int = 1000, use_time_limit: bool = True) -> None:
        super().__init__(env)
        inner = wrapper_chain(env)[-1]
        adapted_limit = inner.env_description["inner_limit"] if isinstance(inner, GymCompatEnv) else None
        limit = (inner_time_limit(env, None) or adapted_limit) if use_time_limit else None
        self._max_steps, self._steps = limit or max_steps, 0
        space: Any = env.observation_space
        box = space["observation"] if isinstance(space, gym.spaces.Dict) else space
        if not isinstance(box, gym.spaces.Box) or len(box.shape) != 1:
            raise ValueError(f"it needs a vector to append to, and the observation space is {space}")
        extended = gym.spaces.Box(np.append(box.low, 0), np.append(box.high, 1), dtype=np.float64)
        self.observation_space = extended if box is space else gym.spaces.Dict({**space, "observation": extended})

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**options)
        self._steps = 0
        return self.observation(obs), info

    def step(self, action: Any) -> Any:
        self._steps += 1
        return super().step(action)

    def observation(self, obs: Any) -> Any:
        if isinstance(obs, dict):
            return obs | {"observation": self.observation(obs["observation"])}
        return np.append(obs, 1 - self._steps / self._max_steps)


class JoinFrames(gym.Wrapper[Any, Any, Any, Any]):
    """Concatenates the last `count` observations, like `VecFrameStack`. Each Box of a Dict is stacked by itself.

    Args:
        count: The number of observations.
        blank: The frame from before the start of an episode, or "first" to repeat the first one.
        channels_order: Stack along the "first" or the "last" axis. By default it is the last, or an image's channels.

    For a Dict, `blank` and `channels_order` may be mappings by key.
    """

    def __init__(self, env: gym.Env[Any, Any], count: int, blank: Any = 0, channels_order: Any = None) -> None:
        super().__init__(env)
        space = env.observation_space
        boxes: dict[Any, Any] = dict(space.spaces) if isinstance(space, gym.spaces.Dict) else {None: space}
        if not all(isinstance(box, gym.spaces.Box) for box in boxes.values()):
            raise ValueError(f"it needs a Box or a Dict of them, and the observation space is {space}")
        self._stacks = {
            key: _Stack(box, count, _for_key(blank, key, 0), _for_key(channels_order, key, None))
            for key, box in boxes.items()
        }
        stacked = [(key, stack.space) for key, stack in self._stacks.items()]
        self.observation_space = stacked[0][1] if None in boxes else gym.spaces.Dict(stacked)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**options)
        return self._push(obs, restart=True), info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self._push(obs, restart=bool(info and info.get(_NEW_LIFE))), reward, terminated, truncated, info

    def _push(self, obs: Any, *, restart: bool) -> Any:
        if None in self._stacks:
            return self._stacks[None].push(obs, restart=restart)
        return {key: stack.push(obs[key], restart=restart) for key, stack in self._stacks.items()}


def _for_key(value: Any, key: str | None, default: Any) -> Any:
    return value.get(key, default) if isinstance(value, dict) else value


class _Stack:
    """The latest frames of one Box."""

    def __init__(self, box: gym.spaces.Box, count: int, blank: Any, channels_order: str | None) -> None:
        if channels_order not in (None, "first", "last"):
            raise ValueError(f"channels_order is {channels_order!r}, but must be first or last")
        usual_order = "first" if box.dtype == np.uint8 and image_layout(box.shape) == "CHW" else "last"
        self._axis, self._count = 0 if (channels_order or usual_order) == "first" else -1, count
        low, high, self._blank = box.low, box.high, None
        if not (isinstance(blank, str) and blank == "first"):
            self._blank = np.broadcast_to(np.asarray(blank, box.dtype), box.shape)
            low, high = np.minimum(low, self._blank), np.maximum(high, self._blank)
        self.space = gym.spaces.Box(self._tiled(low), self._tiled(high), dtype=low.dtype.type)

    def push(self, frame: Any, *, restart: bool) -> np.ndarray:
        if restart:
            self._frames = self._tiled(frame if self._blank is None else self._blank)
        _, kept = np.split(self._frames, [self._frames.shape[self._axis] // self._count], self._axis)
        self._frames = np.concatenate([kept, frame], self._axis)
        return self._frames

    def _tiled(self, frame: np.ndarray) -> np.ndarray:
        return np.concatenate([frame] * self._count, self._axis)


class CountFromZero(gym.Wrapper[Any, Any, Any, Any]):
    """Declares that Discrete and MultiDiscrete spaces start at 0, and changes no value.

    Stable-Baselines3 ignores a space's `start`, so its agents give and read the numbers from 0 to n - 1.
    """

    def __init__(self, env: gym.Env[Any, Any], actions: bool = True, observations: bool = True) -> None:
        super().__init__(env)
        if actions:
            self.action_space = _from_zero(env.action_space)
        if observations:
            self.observation_space = _from_zero(env.observation_space)


def _from_zero(space: gym.Space[Any]) -> gym.Space[Any]:
    if isinstance(space, gym.spaces.Dict):
        return gym.spaces.Dict([(key, _from_zero(part)) for key, part in space.items()])
    if isinstance(space, gym.spaces.MultiDiscrete):
        return gym.spaces.MultiDiscrete(space.nvec)
    return gym.spaces.Discrete(space.n) if isinstance(space, gym.spaces.Discrete) else space


class AtariWrapper(gym.Wrapper[Any, Any, Any, Any]):
    """Shows an agent the same frames as the Atari wrappers of Baselines and Stable-Baselines, but plays whole games.

    Those wrappers end an episode at a lost life. The reset then takes a no-op and presses FIRE, and the frame stack
    starts again. Here all that is part of the step that lost the life, and its rewards count towards that step's.

    Args:
        noop_max: A game starts with from 1 to this many no-ops.
        frame_skip: Repeat each action this often, on top of the game's own `frameskip`.
        screen_size: The side of the grey frame.
        terminal_on_life_loss: Start each life like an episode. The setting of this name makes it a termination.
        action_repeat_probability: Sticky actions, on top of the game's own.
        channels_order: Whether the frame's one channel is its "first" or "last" axis.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        noop_max: int = 30,
        frame_skip: int = 4,
        screen_size: int = 84,
        terminal_on_life_loss: bool = True,
        action_repeat_probability: float = 0.0,
        channels_order: str = "first",
    ) -> None:
        super().__init__(env)
        meanings, shape = action_meanings(env), env.observation_space.shape or ()
        if not meanings or shape[2:] != (3,):
            raise ValueError(f"it needs an Atari game's RGB screen, and the observation space has the shape {shape}")
        if not (0 <= noop_max <= 10_000 and 1 <= frame_skip <= 1000 and 1 <= screen_size <= 1000):
            raise ValueError("noop_max must be from 0 to 10,000, and frame_skip and screen_size from 1 to 1,000")
        self._cv2 = import_extra("cv2", "atari", "AtariWrapper")
        self._noop_max, self._frame_skip, self._stickiness = noop_max, frame_skip, action_repeat_probability
        self._restarts_lives, self._size = terminal_on_life_loss, (screen_size, screen_size)
        self._opening_actions = (_FIRE, 2) if "FIRE" in meanings else ()
        self._shape = (1, *self._size) if channels_order == "first" else (*self._size, 1)
        self.observation_space = gym.spaces.Box(0, 255, self._shape, np.uint8)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        screen, self._info = self.env.reset(**options)
        self._last_action, self._reward, self._ends = _NOOP, 0.0, (False, False)
        for _ in range(self.np_random.integers(1, self._noop_max + 1) if self._noop_max else 0):
            screen = self._emulate(_NOOP)
        self._lives = self._info.get("lives", 0)
        return self._frame(self._open_life(screen)), self._info

    def step(self, action: Any) -> Any:
        screen = self._act(action)
        if is_new_life := self._has_lost_life:
            screen = self._open_life(self._act(_NOOP))
        reward, self._reward = self._reward, 0.0
        return self._frame(screen), reward, *self._ends, self._info | {_NEW_LIFE: is_new_life}

    def _open_life(self, screen: np.ndarray) -> np.ndarray:
        for action in self._opening_actions:
            screen = self._act(action)
            if self._has_lost_life:
                self._act(_NOOP)
        return screen

    def _act(self, action: Any) -> np.ndarray:
        """Repeat an action, and return the maximum of the last two screens."""
        screens = [self._emulate(action) for _ in range(self._frame_skip)]
        lives = self._info["lives"]
        self._has_lost_life = self._restarts_lives and 0 < lives < self._lives and not any(self._ends)
        self._lives = lives
        return np.maximum(*screens[-2:]) if self._frame_skip > 1 else screens[0]

    def _emulate(self, action: Any) -> np.ndarray:
        """Take one step of the game unless it is over, and return the screen."""
        if not any(self._ends):
            if not self._stickiness or self.np_random.random() >= self._stickiness:
                self._last_action = action
            self._screen, reward, terminated, truncated, self._info = self.env.step(self._last_action)
            self._reward, self._ends = self._reward + float(reward), (terminated, truncated)
        return self._screen

    def _frame(self, screen: np.ndarray) -> np.ndarray:
        grey = self._cv2.cvtColor(screen, self._cv2.COLOR_RGB2GRAY)
        return self._cv2.resize(grey, self._size, interpolation=self._cv2.INTER_AREA).reshape(self._shape)


class PressFire(gym.Wrapper[Any, Any, Any, Any]):
    """Takes the actions 1 and 2 at the start of each Atari life. An agent trained this way may never press FIRE."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self.env.reset(**options)
        obs, _, _, _, info = self._press_fire(0.0)
        return obs, info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if 0 < info["lives"] < self._lives and not (terminated or truncated):
            return self._press_fire(float(reward))
        self._lives: int = info["lives"]
        return obs, reward, terminated, truncated, info

    def _press_fire(self, total: float) -> Any:
        for action in (1, 2):
            obs, reward, terminated, truncated, info = self.env.step(action)
            total, self._lives = total + float(reward), info["lives"]
            if terminated or truncated:
                break
        return obs, total, terminated, truncated, info
