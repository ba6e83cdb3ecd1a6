"""A trained policy, for use in the user's own loop."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from graphrl.core import action_masks
from graphrl.core.backend import tf
from graphrl.core.errors import InputError, suggestion
from graphrl.core.specs import MASK, Arrays, Specs
from graphrl.envs.observations import ObsReader, warning_once
from graphrl.graph.objective import Tensors
from graphrl.inference.restored import restore
from graphrl.store.folder import PathLike
from graphrl.user_code import trust

_DISTRIBUTION_PARAMETERS = ("probabilities", "mean", "std")


class TrainedPolicy:
    """The policy that `load` returns. It runs on the CPU.

    Its methods take the environment's raw observations, one or a batch, and apply the run's normalization. Given one
    observation, they return results without the batch axis. Actions are in the environment's units.

    Attributes:
        step: The training step that the weights are from.
        graph: The `tf.Graph`. You may add ops to it, such as gradients of its `tensors`.
        session: The `tf.compat.v1.Session` that holds the weights.
    """

    def __init__(self, path: PathLike, *, best: bool = False) -> None:
        self._restored = restore(path, best=best)
        self.step = self._restored.step
        self._reader = ObsReader(self._restored.specs.obs, "The call", warning_once(set()))
        self._shares_session = False

    def predict(
        self,
        obs: Any,
        state: np.ndarray | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        reward: Any = None,
        action_masks: Any = None,
    ) -> tuple[Any, np.ndarray | None]:
        """Choose an action. The first four arguments are those of Stable-Baselines3's `predict`.

        Args:
            obs: An observation, or a batch of them.
            state: For a recurrent policy, the state that the last call returned.
            episode_start: Where this is true, the state is reset.
            deterministic: If false, a stochastic policy is sampled and noisy layers are on.
            reward: The raw reward of the last step, which a policy with `previous_action_and_reward` requires.
            action_masks: The action mask, which a policy requires if it was trained with masks from `info` or from
                `action_masks()`. A mask in the observation is read from there.

        Returns:
            The action, and the state for the next call, which is None unless the policy is recurrent.
        """
        inputs, single = self._inputs(obs, action_masks, state, episode_start, reward, self._restored.unread_in_acting)
        outputs, specs = self._restored.act(inputs, deterministic=deterministic), self._restored.specs
        row = 0 if single else slice(None)
        action = specs.action.nest(outputs["action"], row) if isinstance(specs, Specs) else outputs["action"][row]
        return action, outputs.get("state")

    def value(
        self, obs: Any, state: np.ndarray | None = None, *, reward: Any = None, action_masks: Any = None
    ) -> np.ndarray:
        """Return the critic's estimate under the greedy policy, in the units of the rewards that it was trained on.

        Args:
            obs: An observation, or a batch of them.
            state: A recurrent policy's state.
            reward: The raw reward of the last step, as for `predict`.
            action_masks: The action mask, as for `predict`.
        """
        inputs, single = self._inputs(obs, action_masks, state, None, reward)
        value = self._restored.values(inputs)
        return value[0] if single else value

    def q_values(
        self,
        obs: Any,
        action: Any = None,
        state: np.ndarray | None = None,
        *,
        reward: Any = None,
        action_masks: Any = None,
    ) -> np.ndarray:
        """Return the critic's action values, in the units of the rewards that it was trained on.

        Args:
            obs: An observation, or a batch of them.
            action: The action to evaluate. Without it, a Q-network gives a value for each discrete action, which is
                -1e30 if it is masked. SAC gives the lower of its two critics, and TD3 its first.
            state: A recurrent policy's state.
            reward: The raw reward of the last step, as for `predict`.
            action_masks: The action mask, as for `predict`.
        """
        if action is None and "q_value" in self._tensors[1] and "q" not in self._tensors[1]:
            raise InputError("This agent has continuous actions. Pass the action to evaluate.")
        name = "q" if action is None else "q_value"
        return self._run([name], obs, action_masks, state, action, "has no action values. Use value.", reward)[name]

    def action_probabilities(
        self, obs: Any, state: np.ndarray | None = None, *, action_masks: Any = None
    ) -> np.ndarray:
        """Return each discrete action's probability. For an action with several entries, these are concatenated.

        Args:
            obs: An observation, or a batch of them.
            state: A recurrent policy's state.
            action_masks: The action mask, as for `predict`.
        """
        if_missing = "has no probabilities of discrete actions. Use distribution or q_values."
        return self._run(["probabilities"], obs, action_masks, state, None, if_missing)["probabilities"]

    def distribution(
        self, obs: Any, state: np.ndarray | None = None, *, action_masks: Any = None
    ) -> dict[str, np.ndarray]:
        """Return the parameters of a stochastic policy's distribution.

        Args:
            obs: An observation, or a batch of them.
            state: A recurrent policy's state.
            action_masks: The action mask, as for `predict`.

        Returns:
            `probabilities` for discrete actions, or a Gaussian's `mean` and `std`. SAC's Gaussian is the one before
            its tanh.
        """
        names = [name for name in _DISTRIBUTION_PARAMETERS if name in self._tensors[1]] or _DISTRIBUTION_PARAMETERS
        return self._run(
            names, obs, action_masks, state, None, "is deterministic, so it has no distribution. Use q_values."
        )

    def log_prob(
        self, obs: Any, action: Any, state: np.ndarray | None = None, *, action_masks: Any = None
    ) -> np.ndarray:
        """Return an action's log-probability, or its log-density over the environment's actions.

        Args:
            obs: An observation, or a batch of them.
            action: One for each observation. For on-policy algorithms, the density ignores clipping to the bounds.
            state: A recurrent policy's state.
            action_masks: The action mask, as for `predict`.
        """
        return self._run(["log_prob"], obs, action_masks, state, action, "has no distribution over actions.")[
            "log_prob"
        ]

    def get_weights(self) -> dict[str, np.ndarray]:
        """Return a copy of every variable under `main/`, by name. `init_from` reads them from a `numpy.savez` file."""
        return self._restored.get_weights()

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Change this policy's weights. The run's folder stays as it is.

        Args:
            weights: Some or all of those that `get_weights` returns, in the same shapes.
        """
        known, arrays = self.get_weights(), {name: np.array(value, np.float32) for name, value in weights.items()}
        for name, array in arrays.items():
            if name not in known:
                raise InputError(f"There is no weight {name!r}.{suggestion(name, known) or ' See get_weights.'}")
            if array.shape != known[name].shape:
                raise InputError(f"{name} has the shape {array.shape}. It must be {known[name].shape}.")
        self._restored.set_weights(arrays)

    @property
    def graph(self) -> tf.Graph:
        return self._restored.model.graph

    @property
    def session(self) -> tf.Session:
        self._shares_session = True
        return self._restored.model.session

    @property
    def tensors(self) -> dict[str, tf.Tensor]:
        """The graph's inputs and outputs by name, all with a batch axis.

        The placeholders are `obs`, or one such as `obs.camera` for each part of a Dict, any `action_mask`, a recurrent
        policy's `state`, and `given_action`. The outputs are `action` and `next_state`, and as far as the algorithm has
        them, `value`, `q`, `probabilities`, `mean`, `std`, and the `log_prob` and `q_value` of the given action.
        """
        return self._tensors[0] | self._tensors[1]

    @functools.cached_property
    def _tensors(self) -> tuple[Tensors, Tensors]:
        """The graph's inputs and its outputs, which are built on first use."""
        return self._restored.tensors()

    def _run(
        self,
        names: Any,
        obs: Any,
        masks: Any,
        state: np.ndarray | None,
        action: Any,
        if_missing: str,
        reward: Any = None,
    ) -> Arrays:
        """Fetch the named outputs. `if_missing` completes the error message if the algorithm does not have them."""
        feeds, outputs = self._tensors
        if any(name not in outputs for name in names):
            raise InputError(f"A policy of {self._restored.model.settings.algo.rpartition(':')[2]} {if_missing}")
        inputs, single = self._inputs(obs, masks, state, None, reward)
        if action is not None:
            inputs["given_action"] = self._actions(action, len(inputs["state"]), single)
        feed_dict = {feeds[name]: inputs[name] for name in inputs if name in feeds}
        results = self._restored.model.session.run({name: outputs[name] for name in names}, feed_dict)
        return {name: array[0] if single else array for name, array in results.items()}

    def _actions(self, action: Any, count: int, single: bool) -> np.ndarray:
        assert isinstance(self._restored.specs, Specs)
        spec = self._restored.specs.action
        if spec.parts:
            try:
                columns = [np.reshape(part.pick(action), (count, math.prod(part.shape))) for part in spec.parts]
            except (LookupError, TypeError, ValueError) as error:
                raise InputError(f"Cannot read the action: {error!r}. Pass it as predict returns it.") from None
            action = np.concatenate(columns, axis=1).reshape(spec.shape if single else (count, *spec.shape))
        array = np.asarray(action)
        if array.shape != (wanted := spec.shape if single else (count, *spec.shape)):
            raise InputError(f"action has the shape {array.shape}. Pass {wanted}: one for each observation.")
        rows, (low, high) = array.reshape(count, -1), spec.bounds
        if (spec.unit or spec.kind != "Box") and not ((low <= rows) & (rows <= high)).all():
            raise InputError(f"action must lie from {low.tolist()} to {high.tolist()}, as the environment's do.")
        if spec.kind != "Box" and (rows % 1).any():
            raise InputError("action must be whole numbers, as the environment's are.")
        return rows.reshape(count, *spec.shape)

    def _inputs(
        self,
        obs: Any,
        masks: Any,
        state: np.ndarray | None,
        episode_start: Any,
        reward: Any,
        unread: Collection[str] = (),
    ) -> tuple[Arrays, bool]:
        """Validate the arguments, and return them as a batch, and whether `obs` was a single observation.

        The `unread` parts of the observation may be missing.
        """
        if self._shares_session:  # The caller may have assigned to variables.
            self._restored.model.weights_version.number += 1
        inputs, leading = {}, set()
        for part in self._restored.specs.obs:
            if part.kind == "mask" or part.name in unread:
                continue
            try:
                array = np.asarray(part.pick(obs), np.float32 if part.dtype == "float32" else None)
            except (LookupError, TypeError, ValueError) as error:
                raise InputError(f"Cannot read {part.name} from the observation: {error!r}.") from None
            if part.shape not in (array.shape, array.shape[1:]):
                raise InputError(f"{part.name} has the shape {array.shape}. Pass {part.shape}, or a batch of those.")
            if part.dtype != "float32":
                array = self._reader.read_integers(part, array)
            leading.add(array.shape[: array.ndim - len(part.shape)])
            inputs[part.name] = array.reshape(-1, *part.shape)
        if len(leading) > 1:
            raise InputError("The observation's parts have different batch sizes. Pass the same number of each.")
        batch = leading.pop() if leading else None
        inputs |= self._mask(obs, masks, None if batch is None else math.prod(batch))
        count = len(next(iter(inputs.values())))
        unread_parts = [part for part in self._restored.specs.obs if part.name not in inputs]
        inputs |= {part.name: np.zeros((count, *part.shape), part.dtype) for part in unread_parts}
        states = np.zeros((count, self._restored.state_size), np.float32)
        if state is not None and states.size:
            if np.shape(state) != states.shape:
                raise InputError(f"state has the shape {np.shape(state)}, not {states.shape}. Pass predict's state.")
            fresh = np.reshape(False if episode_start is None else episode_start, (-1, 1))
            states[:] = state
            if self._restored.feedback_size and reward is not None:
                if np.size(reward) != len(states):
                    raise InputError(f"There are {np.size(reward)} rewards. Pass one for each observation.")
                states[:, -1] = np.ravel(reward)
            elif self._restored.feedback_size and not fresh.all():
                raise InputError("This policy reads the last step's reward. Pass it as reward=, along with the state.")
            states = np.where(fresh, np.float32(0), states)
        return inputs | {"state": states}, count == 1 and not batch

    def _mask(self, obs: Any, masks: Any, count: int | None) -> Arrays:
        """Return the input for the action masks of `count` observations, which is None if they hold nothing else."""
        specs = self._restored.specs
        if not (isinstance(specs, Specs) and specs.mask):
            if masks is not None:
                raise InputError("This policy was trained without action masks. Leave action_masks out.")
            return {}
        spec, stack = specs.action, 1
        if masks is None and not specs.mask.is_observed:
            raise InputError(
                'This policy was trained with action masks. Pass info["action_mask"] or env.action_masks() as '
                "action_masks=."
            )
        try:
            if masks is None:  # In a stack of frames, the last one's mask counts.
                masks, stack = specs.mask.pick(obs), self._restored.model.settings.frame_stack
            if count is None:
                size = sum(leaf.size for leaf in action_masks.leaves(masks, spec))
                count = max(size // spec.choice_count // stack, 1)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"Cannot read the action mask: {error!r}. Pass it as the environment gives it.") from None
        mask = np.ascontiguousarray(action_masks.read(masks, count * stack, spec, "The call")[stack - 1 :: stack])
        if action_masks.dead_ends(mask, spec).any():
            raise InputError("An action mask allows nothing. Pass only observations in which an action is allowed.")
        return {MASK: mask}


def load(path: PathLike, *, best: bool = False, trust_code: bool = False) -> TrainedPolicy:
    """Load a run's policy. This needs neither its environment nor its replay buffer.

    Args:
        path: A run, its folder, or one of its checkpoints.
        best: Use the checkpoint with the best evaluation instead of the newest.
        trust_code: Run the Python files that the run names, even if you did not train with them yourself.
    """
    with trust.granted(trust_code):
        return TrainedPolicy(path, best=best)
