"""Restoring a run's trained networks into a session on the CPU."""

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


class RestoredModel(ABC):
    """A checkpoint's networks. Their `inputs` are a batch of raw observations and a recurrent policy's `state`."""

    state_size, feedback_size, action_repeat, has_values = 0, 0, 1, True
    unread_in_acting: Collection[str] = ()  # The parts of an observation that only the critic reads, or nothing does.

    def __init__(self, model: Model[Any], checkpoint: State) -> None:
        """Start the model without finalizing its graph, and load the checkpoint."""
        self.model, self.step = model, int(checkpoint["steps"])
        self.specs: ObsSpecs = model.algorithm.specs
        model.start(finalize=False)
        main = {name: value for name, value in checkpoint["model"].items() if name.startswith("main/")}
        # Weights that only training reads, such as TD3's second critic, have no variable here.
        self._training_only = {name: np.array(value) for name, value in main.items() if name not in model.variables}
        for name, var in model.variables.items():
            if name in checkpoint["model"] and (shape := checkpoint["model"][name].shape) != var.shape:
                raise InputError(
                    f"The checkpoint's {name} has the shape {shape}, and the network's {var.shape}. "
                    "Restore the run's original config and code."
                )
        model.set_state(checkpoint["model"])

    @abstractmethod
    def act(self, inputs: Arrays, *, deterministic: bool = True) -> Arrays:
        """Return the `action` in the environment's units, and a recurrent policy's next `state`."""

    @abstractmethod
    def values(self, inputs: Arrays) -> np.ndarray: ...

    @abstractmethod
    def signatures(self, model: Model[Any]) -> serving.Signatures:
        """Build the export's signatures in another model of this algorithm, from ops that every converter supports."""

    @abstractmethod
    def tensors(self) -> tuple[Tensors, Tensors]:
        """Build the inputs and the outputs of `TrainedPolicy.tensors` in this model's graph."""

    def get_weights(self) -> Arrays:
        return {name: value.copy() for name, value in sorted((self.model.read("main") | self._training_only).items())}

    def set_weights(self, weights: Arrays) -> None:
        self._training_only |= {name: value for name, value in weights.items() if name in self._training_only}
        if used := {name: value for name, value in weights.items() if name not in self._training_only}:
            self.model.write(used)

    def close(self) -> None:
        self.model.close()


class RestoredAgent(RestoredModel):
    def __init__(self, settings: Settings, checkpoint: State) -> None:
        registry.find_agent(settings.algo)
        model = Model(registry.instance(settings, Specs.from_plain(checkpoint["specs"])))
        self.settings: AgentSettings = model.algorithm.settings
        self.actor = Actor(model)
        super().__init__(model, checkpoint)
        self.state_size, self.action_repeat = self.actor.state_size, self.actor.action_repeat
        self.has_values, self.feedback_size = model.algorithm.has_critic, self.actor.feedback_size
        greedy = self.actor.greedy
        self.unread_in_acting = serving.unread_parts(model.algorithm, greedy.fetches, greedy.feeds)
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
            raise InputError("This agent has no critic, or was imported without it, so it has no values. Use predict.")
        return self.actor.values(inputs)

    def signatures(self, model: Model[Any]) -> serving.Signatures:
        return serving.for_export(model.algorithm, serving.agent_signatures(model, Actor(model, portable=True)))

    def tensors(self) -> tuple[Tensors, Tensors]:
        signatures = serving.agent_signatures(self.model, self.actor)
        given, internals = serving.agent_internals(self.model, signatures.inputs)
        return signatures.inputs | {"given_action": given}, internals | signatures.outputs()


class RestoredFrameModel(RestoredModel):
    """`predict` and exports give the model's output where an agent's give the action."""

    def __init__(self, settings: Settings, checkpoint: State) -> None:
        model = Model(registry.find(settings.algo)(settings, ObsSpecs.from_plain(checkpoint["specs"])))
        inputs, output, value = self._signatures = self.signatures(model)
        self._output, self._value = model.function(inputs, output), model.function(inputs, value)
        super().__init__(model, checkpoint)

    def act(self, inputs: Arrays, *, deterministic: bool = True) -> Arrays:
        return self._output(inputs)

    def values(self, inputs: Arrays) -> np.ndarray:
        return self._value(inputs)["value"]

    def signatures(self, model: Model[Any]) -> serving.Signatures:
        return serving.frame_model_signatures(model)

    def tensors(self) -> tuple[Tensors, Tensors]:
        return self._signatures.inputs, self._signatures.outputs()


def restore(path: PathLike, *, best: bool = False) -> RestoredModel:
    settings, checkpoint = _read(path, best, common_keys(Flag.NETWORK))
    return (RestoredFrameModel if isinstance(settings, FrameSettings) else RestoredAgent)(settings, checkpoint)


def restore_agent(path: PathLike, *, best: bool = False, own_env: bool = True) -> RestoredAgent:
    """Restore an agent for running episodes. Without `own_env`, the run's own environment code is not loaded."""
    used = None if own_env else (*common_keys(Flag.NETWORK), "wrappers", "env_python")
    return RestoredAgent(*_read(path, best, used))


def _read(path: PathLike, best: bool, used: Collection[str] | None) -> tuple[Settings, State]:
    """Read a run's folder, or one checkpoint file. For a file, the run's code is looked for two levels up."""
    if (file := Path(path).expanduser()).is_file():
        if best:
            raise InputError(f"{path} is one checkpoint, so there is no best to choose. Pass its run's folder.")
        checkpoint, folder = archive.read(file, (*POLICY_BRANCHES, "settings")), RunFolder(file.absolute().parents[1])
        if "settings" not in checkpoint and not folder.config.is_file():
            raise InputError(f"{path} does not hold its settings. Put it back into its run's checkpoints folder.")
        return registry.stored_settings(folder.checkpoint_config(checkpoint), used), checkpoint
    folder = RunFolder.open(path)
    return registry.stored_settings(folder.read_config(), used), folder.checkpoints.policy(best=best)
