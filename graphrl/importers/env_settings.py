"""The settings that rebuild the environment that an agent was trained in, from what its files say."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.core.errors import quoted, shorten
from graphrl.envs import ids
from graphrl.envs.source import EnvFunction
from graphrl.importers import baselines, sb2, sb3, zoo_wrappers
from graphrl.importers.agent import ForeignAgent, Statistics
from graphrl.importers.zoo_wrappers import ATARI, JOIN_FRAMES, Wrapper, frame_skip_of
from graphrl.store.limits import UnreadableError

MAX_FRAME_STACK = 1000
ATARI_SIDE = 84

_VECTOR_ONLY = "FILE.py"  # Stands for the module of a vector wrapper, which the user must write as a gymnasium wrapper.


def from_files(
    agent: ForeignAgent, env: str, function: EnvFunction | None, own_wrappers: Sequence[Wrapper] | None
) -> dict[str, Any]:
    """Return the environment's settings. `own_wrappers`, if the user gave any, replace those of the files.

    It notes each guess in `agent.assumed`, and fits `agent.statistics` to a frame stack.
    """
    env_id = env.rpartition(":")[2]
    wrappers, values = _recorded_wrappers(agent, env_id)
    if own_wrappers is None:
        _reject_third_party(wrappers)
    else:
        wrappers = _replaced(agent, wrappers, own_wrappers)
    if any(wrapper.name == "gymnasium.wrappers:NormalizeObservation" for wrapper in wrappers):
        raise UnreadableError("it was trained under NormalizeObservation, whose statistics are in none of its files")
    if wrappers and wrappers[-1].name == JOIN_FRAMES:
        wrappers[-1] = _stack_statistics(agent, wrappers[-1])
    wrappers += _ignoring_starts(agent)
    kwargs = _env_kwargs(agent, env_id, function, has_atari_wrapper=any(one.name == ATARI for one in wrappers))
    return values | {"wrappers": [wrapper.plain() for wrapper in wrappers], "env_kwargs": kwargs}


def _recorded_wrappers(agent: ForeignAgent, env_id: str) -> tuple[list[Wrapper], dict[str, Any]]:
    """Return the wrappers in the order in which the Zoos apply them, and the settings that do a part of their work."""
    config, is_sb2 = agent.config, agent.library == sb2.LIBRARY
    # The Zoo of Stable-Baselines3 names its Atari wrapper. The TF1 Zoo adds it to every game, and ignores env_wrapper.
    names_wrappers = not is_sb2 and (config.get("env_wrapper") or config.get("vec_env_wrapper"))
    if not names_wrappers and (frames := _atari_frames(agent, env_id)):
        if config.get("frame_stack") not in (None, 0, 1, frames):
            raise UnreadableError("its frame_stack stacks the Atari wrappers' own stacks, which graphrl does not do")
        if not (is_sb2 and config):
            agent.assumed.append("Its files do not record its wrappers, so the library's Atari wrappers are assumed.")
        wrappers, values = zoo_wrappers.env_wrappers(zoo_wrappers.SB3_ATARI, is_sb2=is_sb2)
        repeats_first = (agent.library, agent.algorithm) == (baselines.LIBRARY, "deepq")  # It uses FrameStack.
        return wrappers + _frame_stack(frames, {"blank": "first"} if repeats_first else {}), values
    wrappers, values = zoo_wrappers.env_wrappers(config.get("env_wrapper"), is_sb2=is_sb2)
    is_channels_first = bool(wrappers) and wrappers[-1].name == ATARI
    order = {} if is_channels_first else _stacking_order(agent)
    for wrapper in zoo_wrappers.parse(config.get("vec_env_wrapper"), "vec_env_wrapper"):
        if zoo_wrappers.is_sb3_class(wrapper, "VecFrameStack"):
            own_order = None if is_channels_first else wrapper.kwargs.get("channels_order")
            arguments = {"channels_order": own_order} if own_order else order
            wrappers += _frame_stack(wrapper.kwargs.get("n_stack"), arguments)
        elif not zoo_wrappers.is_sb3_class(wrapper, "VecNormalize"):  # That one has become a part of the policy.
            wrappers.append(Wrapper(f"{_VECTOR_ONLY}:{wrapper.class_name}", wrapper.kwargs))
    return wrappers + _frame_stack(config.get("frame_stack") or 1, order), values


def _atari_frames(agent: ForeignAgent, env_id: str) -> int:
    """Return how many preprocessed Atari frames the agent reads, or 0 if it reads something else."""
    if ids.required_extra(env_id) != "atari":
        return 0
    if space := agent.observation_space:
        shape = (*space.shape[1:], *space.shape[:1]) if agent.channels_first else space.shape
        return shape[2] if len(shape) == 3 and shape[:2] == (ATARI_SIDE, ATARI_SIDE) else 0
    cnn = next(iter(agent.cnns.values())).get("")
    return cnn[0].kernel.shape[2] if cnn and len(cnn[-1].kernel) == 7 * 7 * 64 else 0  # What is left of 84x84.


def _frame_stack(value: Any, arguments: dict[str, Any]) -> list[Wrapper]:
    count = int(float(value)) if re.fullmatch(r"\d{1,9}(\.0)?", str(value)) else 0
    if not 1 <= count <= MAX_FRAME_STACK:
        raise UnreadableError(
            f"its frame_stack or n_stack is {quoted(value)}, but must be from 1 to {MAX_FRAME_STACK:,}"
        )
    return [Wrapper(JOIN_FRAMES, {"count": count, **arguments})] if count > 1 else []


def _stacking_order(agent: ForeignAgent) -> dict[str, Any]:
    """Name the last axis where `JoinFrames` might find channels, and the library did not look for any."""
    boxes = agent.observation_space.leaves if agent.observation_space else {}
    is_sb3 = agent.library == sb3.LIBRARY
    orders = {key: "last" for key, box in boxes.items() if len(box.shape) == 3 and not (is_sb3 and box.is_image)}
    return {"channels_order": orders.get("", orders)} if orders else {}


def _reject_third_party(wrappers: Sequence[Wrapper]) -> None:
    """Raise on a wrapper outside graphrl and gymnasium, because importing what a file names would run its code."""
    for wrapper in wrappers:
        if re.fullmatch(r"(graphrl|gymnasium)\.wrappers:[A-Z]\w+", wrapper.name):
            continue
        cure = f"as in --set 'wrappers=[{shorten(', '.join(one.name for one in wrappers), 400)}]'"
        if wrapper.name.startswith(_VECTOR_ONLY):
            raise UnreadableError(
                f"its config.yml names the vector wrapper {shorten(wrapper.class_name)}, which graphrl cannot run. "
                f"Write it as a gymnasium wrapper, and list the wrappers yourself, {cure}"
            )
        raise UnreadableError(
            f"its config.yml names the wrapper {shorten(wrapper.name)}, and graphrl imports no code that a file names. "
            f"List the wrappers yourself, {cure}, or none with wrappers=[]"
        )


def _replaced(agent: ForeignAgent, recorded: Sequence[Wrapper], own: Sequence[Wrapper]) -> list[Wrapper]:
    """Return the user's wrappers. One without arguments gets those of the recorded wrapper with the same class name."""
    unmatched, wrappers = list(recorded), []
    for wrapper in own:
        if match := next((one for one in unmatched if one.class_name == wrapper.class_name), None):
            unmatched.remove(match)
        wrappers.append(Wrapper(wrapper.name, wrapper.kwargs or (match.kwargs if match else {})))
    if unmatched:
        names = shorten(", ".join(wrapper.class_name for wrapper in unmatched))
        agent.assumed.append(f"Its files call for {names}, whose work your environment and wrappers are assumed to do.")
    return wrappers


def _stack_statistics(agent: ForeignAgent, stack: Wrapper) -> Wrapper:
    """If the normalizer saw single frames, repeat its statistics. The library's frame of zeros is then the mean."""
    boxes, blanks = agent.observation_space.leaves if agent.observation_space else {}, {}
    for key, (mean, std, count) in agent.statistics.items():
        shape = boxes[key].shape if key in boxes else mean.shape
        if shape != mean.shape and len(shape) == mean.ndim and np.prod(shape) == mean.size * stack.kwargs["count"]:
            if boxes[key].low.dtype.kind != "f":
                raise UnreadableError("its frame stack cut its normalized observations to integers, unlike graphrl's")
            repeats, blanks[key] = np.floor_divide(shape, mean.shape), mean.tolist()
            agent.statistics[key] = Statistics(np.tile(mean, repeats), np.tile(std, repeats), count)
    return Wrapper(stack.name, {"blank": blanks.get("", blanks)} | stack.kwargs) if blanks else stack


def _ignoring_starts(agent: ForeignAgent) -> list[Wrapper]:
    """Return the wrapper that drops the `start` of those spaces in which the library ignored one."""
    spaces = {"actions": agent.action_space, "observations": agent.observation_space}
    without = {name: False for name, space in spaces.items() if not (space and space.has_start)}
    return [] if len(without) == len(spaces) else [Wrapper("graphrl.wrappers:CountFromZero", without)]


def _env_kwargs(
    agent: ForeignAgent, env_id: str, function: EnvFunction | None, *, has_atari_wrapper: bool
) -> dict[str, Any]:
    """Return the constructor's arguments. An Atari game keeps the frame skip of the id that the agent trained on."""
    kwargs = {key: value for key, value in (agent.config.get("env_kwargs") or {}).items() if key != "render_mode"}
    if kwargs and function and not inspect.signature(function).parameters:
        agent.assumed.append(f"Your function is assumed to apply its env_kwargs, {shorten(repr(kwargs))}.")
        return {}
    trained_on = agent.env_id
    if trained_on and re.search(r"-v\d+$", env_id) and trained_on.replace("/", "-") != env_id.replace("/", "-"):
        agent.assumed.append(f"It was trained on {shorten(trained_on)}, for which {env_id} is assumed to stand in.")
    their_skip, our_skip = frame_skip_of(trained_on or ""), frame_skip_of(env_id)
    if has_atari_wrapper and not trained_on:
        their_skip = 1  # The TF1 libraries accept only NoFrameskip ids, and the Zoos use no others.
        if agent.library == sb3.LIBRARY and our_skip not in (None, 1):
            agent.assumed.append(
                f"Its files do not name its id, so a NoFrameskip one is assumed. If it was trained on {env_id}, it "
                f"skipped more frames: add --set env_kwargs.frameskip={our_skip}."
            )
    return {"frameskip": their_skip} | kwargs if their_skip and our_skip and their_skip != our_skip else kwargs
