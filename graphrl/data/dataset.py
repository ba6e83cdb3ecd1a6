"""An offline dataset: validating logged steps, and reading transitions from them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable

import numpy as np

from graphrl.core import resources
from graphrl.core.errors import InputError
from graphrl.core.obs_checks import clashing_names, lost_in_float32
from graphrl.core.specs import INFO, MASK, ActionSpec, Arrays, Columns, ObsPart, Specs
from graphrl.data import dataset_masks, dataset_spaces
from graphrl.data.dataset_fields import Fields, field_name, obs_field
from graphrl.data.dataset_files import USUAL, Wanted
from graphrl.store.migrations import CURRENT_RULES, InputRules

ROUNDING = 1e-4  # An action that lies outside its bounds by up to this fraction of their range is clipped.


class Dataset:
    """Logged steps. Without `specs` from an environment, the spaces are read from the file or inferred from its arrays.

    `fit` adapts the specs to the algorithm, and raises if the algorithm cannot use them. `rows` are the steps that can
    be trained on. Unless `wanted.transitions`, that is all of them, and there is no `reward` or `terminated`.
    """

    def __init__(
        self,
        name: str,
        specs: Specs | None,
        fit: Callable[[Specs], Specs] = lambda specs: specs,
        *,
        rules: InputRules = CURRENT_RULES,
        wanted: Wanted = USUAL,
    ) -> None:
        self._fields = fields = Fields(name, rules, wanted)
        specs = specs or dataset_spaces.recorded(fields)
        if not fields.count:
            fields.rows("actions")  # Raises if they are missing, rather than empty.
            fields.refuse("it holds no steps. Collect some")
        self.specs = fit(dataset_masks.with_mask(specs or dataset_spaces.inferred(fields), fields))
        self.action = self._actions(self.specs.action)
        self.obs = {part.name: self._obs(part, "") for part in self.specs.obs}
        if rules.strict:
            self._check_observations()
        self.rows = np.arange(fields.count)
        self.action_probs: np.ndarray | None = None
        if wanted.transitions:
            self._read_transitions()
            if self.specs.action.kind == "Discrete":
                self.action_probs = self._stored_probs() if "action_probs" in fields else self._counted_probs()
        fields.arrays = {key: array for key, array in fields.arrays.items() if key.startswith(("extras/", "infos/"))}

    def extras(self, columns: Columns) -> Arrays:
        """Return the logged values of these columns, which are extras of the policy or values of `info_keys`."""
        arrays = {}
        for name, column in columns.items():
            key, what = f"extras/{name}", f"the policy's extra {name!r}"
            if name.startswith(INFO):
                key, what = f"infos/{name.removeprefix(INFO)}", f"info[{name.removeprefix(INFO)!r}]"
            if key not in self._fields:
                self._fields.refuse(f"the algorithm reads {what}. Add it as the array {key}")
            arrays[name] = self._fields.rows(key, column.shape).astype(column.dtype)
        return arrays

    def transitions(self, rows: np.ndarray) -> Arrays:
        """Return the columns of these steps, with raw rewards and without discounts."""
        columns = {name: obs.take(rows, axis=0) for name, obs in self.obs.items()} | {"action": self.action[rows]}
        if self._fields.wanted.transitions:
            next_rows = self._next_row[rows]
            columns |= {"next_" + name: obs.take(next_rows, axis=0) for name, obs in self._next_obs.items()}
            columns["reward"] = self.reward[rows]
        return columns

    def sha256(self, *more: np.ndarray) -> str:
        digest, columns = hashlib.sha256(), [self.action]
        if self._fields.wanted.transitions:
            columns = [*self._next_obs.values(), self.action, self.reward, self.terminated]
        more = more if self.action_probs is None else (self.action_probs, *more)
        for array in (*self.obs.values(), *columns, *more):
            digest.update(np.ascontiguousarray(array).data)
        digest.update(self.rows.data)
        return digest.hexdigest()

    def _read_transitions(self) -> None:
        """Read what each action led to, and keep only the `rows` whose next observation is known."""
        fields, rows = self._fields, self.rows
        self.reward = fields.rows("rewards", ()).astype(np.float32)
        timeouts = fields.flags("timeouts") if "timeouts" in fields else np.zeros(fields.count, bool)
        self.terminated = fields.flags("dones") & ~timeouts if "dones" in fields else fields.flags("terminals")
        goes_on = ~(self.terminated | timeouts) & (rows < fields.count - 1)
        if fields.leaves("next_observations"):
            self._next_obs = {part.name: self._obs(part, "next_") for part in self.specs.obs if part.kind != "mask"}
            self._next_row = rows
            if self.specs.mask:
                self._read_next_masks(goes_on)
        else:  # The next row is the next observation, except after an episode's last step.
            self._next_obs, self._next_row = self.obs, np.where(self.terminated, rows, rows + 1)
            self.rows = rows[self.terminated | goes_on]
        if not len(self.rows):
            fields.refuse("no step has a known next observation. Add next_observations")

    def _read_next_masks(self, goes_on: np.ndarray) -> None:
        """Read the masks of `next_observations`. Without them, a step's is known only if the next row continues it."""
        fields, masks = self._fields, dataset_masks.read_next(self._fields, self.specs.action, ~goes_on)
        if masks is None:
            masks, continued = np.roll(self.obs[MASK], -1, axis=0), goes_on.copy()
            for name, next_obs in self._next_obs.items():
                continued[:-1] &= (next_obs[:-1] == self.obs[name][1:]).reshape(-1, next_obs[0].size).all(axis=1)
            if 2 * continued.sum() < goes_on.sum() or not (known := continued | self.terminated).any():
                key = dataset_masks.find(fields)
                fields.refuse(f"its rows are not consecutive steps, so their next masks are unknown. Add next_{key}")
            self.rows = self.rows[known]
        self._next_obs[MASK] = masks

    def _check_observations(self) -> None:
        problems = [clashing_names(self.specs.obs)]
        for part in self.specs.obs:
            if part.kind == "real" and (values := self._fields.arrays[obs_field(part)]).dtype != np.float32:
                problems.append(lost_in_float32(part, values.min(axis=0), values.max(axis=0), observed=True))
        if problem := next(filter(None, problems), None):
            raise InputError(f"The dataset {self._fields.name} cannot be used. {problem}")

    def _actions(self, spec: ActionSpec) -> np.ndarray:
        """Return the logged actions in the agent's format. This is the inverse of `ActionSpec.to_env`."""
        fields, shape = self._fields, (self._fields.count, *spec.column.shape)
        if spec.parts and "actions" not in fields:
            parts = [fields.rows(field_name("actions", part.path), part.shape) for part in spec.parts]
            logged = np.concatenate([part.reshape(fields.count, -1) for part in parts], axis=1).reshape(shape)
        else:
            if spec.kind != "Box" and (logged := fields.rows("actions")).dtype.kind == "f" and (logged % 1).any():
                fields.refuse("its actions are continuous, but the environment needs discrete actions. Check --env")
            is_scalar = spec.shape == (1,) and fields.rows("actions").ndim == 1
            logged = fields.rows("actions", () if is_scalar else spec.shape)
        if spec.kind != "Box":
            return fields.categories("actions", logged, spec.low, spec.choices).astype(np.int32).reshape(shape)
        actions, (low, high) = logged.reshape(shape).astype(spec.dtype), spec.bounds
        if (outside := (actions < low) | (actions > high)).any():
            span = np.subtract(spec.high, spec.low)
            clipped, slack = np.clip(actions, low, high), ROUNDING * np.where(span < 1e30, span, 1)
            if (far := (np.abs(actions - clipped) > slack).any(axis=1)).any():
                row = far.argmax()
                fields.refuse(f"actions is {actions[row]} in row {row}, outside the bounds {low} to {high}. Clip them")
            actions[outside] = clipped[outside]
        if spec.unit:
            actions = (2 * actions - (low + high)) / np.where(high > low, high - low, 1)
        return actions.astype(np.float32)

    def _obs(self, part: ObsPart, prefix: str) -> np.ndarray:
        if part.kind == "mask":
            return dataset_masks.read(self._fields, self.specs, self.action)
        key = prefix + obs_field(part)
        array = self._fields.rows(key, part.shape)
        if part.kind == "category":
            self._fields.categories(key, array, part.starts, part.sizes)
        if part.kind == "image" and array.dtype != np.uint8:
            self._fields.refuse(
                f"{key} holds {array.dtype.name} values. Store images as uint8, as the environment gives them"
            )
        return array.astype(part.dtype, copy=False)

    def _stored_probs(self) -> np.ndarray:
        fields = self._fields
        probs = fields.rows("action_probs", self.specs.action.choices).astype(np.float32)
        if (wrong := (probs.min(axis=1) < 0) | (np.abs(probs.sum(axis=1) - 1) > 1e-3)).any():
            fields.refuse(f"action_probs is {probs[wrong][0]} in row {wrong.argmax()}. Each row must be a distribution")
        return dataset_masks.obeying(probs, self.obs[MASK], fields) if self.specs.mask else probs

    def _counted_probs(self) -> np.ndarray | None:
        """Estimate the behaviour policy by counting each observation's actions, if observations are discrete."""
        if any(part.kind not in ("category", "binary", "mask") for part in self.specs.obs):
            return None
        table = np.concatenate([obs.reshape(self._fields.count, -1) for obs in self.obs.values()], axis=1)
        states = np.unique(table, axis=0, return_inverse=True)[1].ravel()
        num_states, num_actions = int(states.max() + 1), self.specs.action.choices[0]
        resources.require_memory(12 * num_states * num_actions, "Counting actions", "Use fewer actions.")
        counts = np.zeros((num_states, num_actions), np.float32)
        np.add.at(counts, (states, self.action), 1)
        return (counts / counts.sum(axis=1, keepdims=True))[states]
