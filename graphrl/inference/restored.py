"""A run's trained networks, back in a session on the CPU."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.algorithms import registry
from graphrl.config.fields import Flag
from graphrl.config.settings import AgentSettings, Settings
from graphrl.config.training import FrameSettings, common_keys
from graphrl.core import seeding
from graphrl.core.errors import InputError
from graphrl.core.specs import Arrays, ObsSpecs, Specs
from graphrl.core.state import State
from graphrl.graph.objective import Tensors
from graphrl.runtime import serving
from graphrl.runtime.actor import Actor
from graphrl.runtime.model import Model
from graphrl.store import archive
from graphrl.store.checkpoints import POLICY_BRANCHES
from graphrl.store.folder import PathLike, RunFolder


class Restored(ABC):
    """Its inputs are batches of raw observation parts, and for a recurrent policy a `state`."""

    state_size, feedback_size, action_repeat, has_values = 0, 0, 1, True

    def __init__(self, model: Model[Any], checkpoint: State) -> None:
        """Starts the model, whose graph stays open to more ops."""
        self.model, self.step = model, int(checkpoint["steps"])
        self.specs: ObsSpecs = model.algorithm.specs
        model.start(finalize=False)
        main = {name: value for name, value in checkpoint["model"].items() if name.startswith("main/")}
        # Those that only training reads, such as TD3's second critic, have no variable here.
        self._idle_weights = {name: np.array(value) for name, value in main.items() if name not in model.variables}
        for name, var in model.variables.items():
            if name in checkpoint["model"] and (shape := checkpoint["model"][name].shape) != var.shape:
                raise InputError(
                    f"The checkpoint's {name} has the shape {shape}, and the network's {var.shape}. "
                    "Put the config and the code back as they were."
                )
        model.set_state(checkpoint["model"])

    @abstractmethod
    def act(self, inputs: Arrays, *, deterministic: bool = True) -> Arrays:
        """The `action` as the environment takes it, and a recurrent policy's next `state`."""

    @abstractmethod
    def values(self, inputs: Arrays) -> np.ndarray: ...

    @abstractmethod
    def signatures(self, model: Model[Any]) -> serving.Signatures:
        """Build them in another model of the same algorithm, from ops that every converter knows."""

    @abstractmethod
    def tensors(self) -> tuple[Tensors, Tensors]:
        """Add to its graph, and return the inputs and the outputs by name."""

    def get_weights(self) -> Arrays:
        return {name: value.copy() for name, value in sorted((self.model.read("main") | self._idle_weights).items())}

    def set_weights(self, weights: Arrays) -> None:
        self._idle_weights |= {name: value for name, value in weights.items() if name in self._idle_weights}
        if used := {name: value for name, value in weights.items() if name not in self._idle_weights}:
            self.model.write(used)

    def close(self) -> None:
        self.model.close()


class RestoredAgent(Restored):
    def __init__(self, settings: Settings, checkpoint: State) -> None:
        registry.find_agent(settings.algo)
        model = Model(registry.instance(settings, Specs.from_plain(checkpoint["specs"])))
        self.settings: AgentSettings = model.algorithm.settings
        self.actor = Actor(model)
        super().__init__(model, checkpoint)
        self.state_size, self.action_repeat = self.actor.state_size, self.actor.action_repeat
        self.has_values, self.feedback_size = model.algorithm.has_critic, self.actor.feedback_size
        self._key = np.array([seeding.graph_seed(settings.seed, "predict"), 0], np.int64)

    def act(self, inputs: Arrays, *, deterministic: bool = True) -> Arrays:
        if deterministic:
            outputs = self.actor.greedy(inputs)
        else:
            self._key[1] += 1
            outputs = self.actor.explore(inputs | {"key": self._key})
        return outputs | {"action": self.actor.specs.action.to_env(outputs["action" if deterministic else "sample"])}

    def values(self, inputs: Arrays) -> np.ndarray:
        if not self.has_values:
            raise InputError("This agent was imported without its critics, so it has no values. Use predict.")
        return self.actor.values(inputs)

    def signatures(self, model: Model[Any]) -> serving.Signatures:
        return serving.agent_signatures(model, Actor(model, few_rows=False))

    def tensors(self) -> tuple[Tensors, Tensors]:
        signatures = serving.agent_signatures(self.model, self.actor)
        given, internals = serving.agent_internals(self.model, signatures.inputs)
        return signatures.inputs | {"given_action": given}, internals | signatures.outputs()


class RestoredFrameModel(Restored):
    """`predict` and exports give the model's output where an agent's give the action."""

    def __init__(self, settings: Settings, checkpoint: State) -> None:
        model = Model(registry.find(settings.algo)(settings, ObsSpecs.from_plain(checkpoint["specs"])))
        inputs, output, value = self._own = self.signatures(model)
        self._output, self._value = model.function(inputs, output), model.function(inputs, value)
        super().__init__(model, checkpoint)

    def act(self, inputs: Arrays, *, deterministic: bool = True) -> Arrays:
        return self._output(inputs)

    def values(self, inputs: Arrays) -> np.ndarray:
        return self._value(inputs)["value"]

    def signatures(self, model: Model[Any]) -> serving.Signatures:
        return serving.frame_model_signatures(model)

    def tensors(self) -> tuple[Tensors, Tensors]:
        return self._own.inputs, self._own.outputs()


def restore(path: PathLike, *, best: bool = False) -> Restored:
    settings, checkpoint = _read(path, best, common_keys(Flag.NETWORK))
    return (RestoredFrameModel if isinstance(settings, FrameSettings) else RestoredAgent)(settings, checkpoint)


def restore_agent(path: PathLike, *, best: bool = False, own_env: bool = True) -> RestoredAgent:
    """For playing, in the run's `own_env` or in another."""
    return RestoredAgent(
        *_read(path, best, None if own_env else (*common_keys(Flag.NETWORK), "wrappers", "env_python"))
    )


def _read(path: PathLike, best: bool, used: Collection[str] | None) -> tuple[Settings, State]:
    """Of a run's folder, or of one checkpoint. That looks for the run's code in the folder above its own."""
    if (file := Path(path).expanduser()).is_file():
        if best:
            raise InputError(f"{path} is one checkpoint, so there is no best to pick. Name its run's folder.")
        checkpoint, folder = archive.read(file, (*POLICY_BRANCHES, "settings")), RunFolder(file.absolute().parents[1])
        if "settings" not in checkpoint and not folder.config.is_file():
            raise InputError(f"{path} does not hold its settings. Put it back into its run's checkpoints folder.")
        return registry.stored_settings(folder.config_of(checkpoint), used), checkpoint
    folder = RunFolder.open(path)
    return registry.stored_settings(folder.read_config(), used), folder.checkpoints.policy(best=best)
