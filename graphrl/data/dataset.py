"""An offline dataset: validating logged steps, and reading transitions from them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from graphrl.core import resources
from graphrl.core.errors import InputError
from graphrl.core.obs_checks import clashing_names, lost_in_float32
from graphrl.core.specs import ActionSpec, Arrays, Columns, ObsPart, Specs, is_image
from graphrl.data import dataset_files
from graphrl.store import limits
from graphrl.store.migrations import CURRENT_RULES, DATASET, InputRules


def obs_field(part: ObsPart) -> str:
    return "/".join(["observations", *map(str, part.path)])


class Dataset:
    """Logged steps. Without `specs` from an environment, the spaces are read from the file or inferred from its arrays.

    `fit` adapts the specs to the algorithm, and raises if the algorithm cannot use them.
    """

    def __init__(
        self,
        name: str,
        specs: Specs | None,
        fit: Callable[[Specs], Specs] = lambda specs: specs,
        *,
        rules: InputRules = CURRENT_RULES,
    ) -> None:
        self._name, self._arrays = name, dataset_files.read(name, rules)
        self._arrays = DATASET.upgrade(self._arrays, self._number("format", 1), name)
        self._count = len(np.atleast_1d(self._arrays.get("actions", ())))
        specs = specs or self._stored_specs()
        if not self._count:
            self._field("actions", ())  # Raises if they are missing, rather than empty.
            self._refuse("it holds no steps. Collect some")
        self.specs = fit(specs or self._inferred_specs(fit))
        self.action = self._actions(self.specs.action)
        self.reward = self._field("rewards", ()).astype(np.float32)
        timeouts = self._flags("timeouts") if "timeouts" in self._arrays else np.zeros(self._count, bool)
        self.terminated = self._flags("dones") & ~timeouts if "dones" in self._arrays else self._flags("terminals")
        self.obs = {part.name: self._obs(part, "") for part in self.specs.obs}
        if rules.strict:
            self._check_observations()

        rows = np.arange(self._count)
        if any(key.startswith("next_observations") for key in self._arrays):
            self._next_obs, self._next_row = {part.name: self._obs(part, "next_") for part in self.specs.obs}, rows
        else:  # The next row is the next observation, except after an episode's last step.
            self._next_obs, self._next_row = self.obs, np.where(self.terminated, rows, rows + 1)
            rows = rows[self.terminated | (~timeouts & (rows < self._count - 1))]
        self.rows = rows  # The steps whose next observation is known.
        if not len(rows):
            self._refuse("no step has a known next observation. Add next_observations")
        self.action_probs = None
        if self.specs.action.kind == "Discrete":
            self.action_probs = self._stored_probs() if "action_probs" in self._arrays else self._counted_probs()
        self._arrays = {key: array for key, array in self._arrays.items() if key.startswith("extras/")}

    def extras(self, columns: Columns) -> Arrays:
        """Return the logged values of these extras of the policy."""
        for name in columns:
            if f"extras/{name}" not in self._arrays:
                self._refuse(f"the algorithm reads the policy's extra {name!r}. Add it as the array extras/{name}")
        return {name: self._field(f"extras/{name}", c.shape).astype(c.dtype) for name, c in columns.items()}

    def transitions(self, rows: np.ndarray) -> Arrays:
        """Return the columns of these steps, with raw rewards and without discounts."""
        next_rows = self._next_row[rows]
        return {
            **{name: obs.take(rows, axis=0) for name, obs in self.obs.items()},
            **{"next_" + name: obs.take(next_rows, axis=0) for name, obs in self._next_obs.items()},
            "action": self.action[rows],
            "reward": self.reward[rows],
        }

    def sha256(self, *more: np.ndarray) -> str:
        digest = hashlib.sha256()
        more = more if self.action_probs is None else (self.action_probs, *more)
        for array in (*self.obs.values(), *self._next_obs.values(), self.action, self.reward, self.terminated, *more):
            digest.update(np.ascontiguousarray(array).data)
        digest.update(self.rows.data)
        return digest.hexdigest()

    def _refuse(self, problem: str) -> NoReturn:
        raise InputError(f"The dataset {self._name} cannot be used: {problem}.")

    def _check_observations(self) -> None:
        problems = [clashing_names(self.specs.obs)]
        for part in self.specs.obs:
            values = self._arrays[obs_field(part)]
            if part.kind == "real" and values.dtype != np.float32:
                problems.append(lost_in_float32(part, values.min(axis=0), values.max(axis=0), observed=True))
        if problem := next(filter(None, problems), None):
            raise InputError(f"The dataset {self._name} cannot be used. {problem}")

    def _number(self, key: str, default: int) -> int:
        array = self._arrays.get(key, np.array(default))
        if array.size != 1 or array.dtype.kind not in "iu":
            self._refuse(f"{key} is {array!r}. It must be one whole number")
        return int(array.item())

    def _stored_specs(self) -> Specs | None:
        """Return the spaces that `collect` recorded. The steps alone may not show every category."""
        if "specs" not in self._arrays:
            return None
        try:
            return Specs.from_plain(limits.read_json(self._arrays["specs"].tobytes()))
        except (ValueError, TypeError, KeyError, limits.UnreadableError):
            self._refuse("its specs are not as collect wrote them. Remove that array")

    def _field(self, key: str, shape: tuple[int, ...]) -> np.ndarray:
        """Return an array of finite numbers with a row of this shape for each step, or raise."""
        if key not in self._arrays:
            self._refuse(f"it has no {key}. It needs observations, actions, rewards and terminals")
        array, wanted = self._arrays[key], (self._count, *shape)
        if array.dtype.kind not in "biuf":
            self._refuse(f"{key} holds {array.dtype.name} values. Store numbers")
        if array.shape not in (wanted, (*wanted, 1)):
            self._refuse(f"{key} has the shape {array.shape}. It needs {wanted}, a row for each action")
        limit = np.finfo(np.float32).max
        if array.dtype.kind == "f" and array.size and not (-limit <= array.min() and array.max() <= limit):
            row = np.argwhere(~(np.abs(array) <= limit))[0, 0]
            self._refuse(f"{key} is NaN or infinite in row {row}. Fix or drop that row")
        return array.reshape(wanted)

    def _flags(self, key: str) -> np.ndarray:
        return self._categories(key, self._field(key, ()), (0,), (2,)).astype(bool)

    def _categories(self, key: str, array: np.ndarray, starts: tuple[float, ...], sizes: tuple[int, ...]) -> np.ndarray:
        """Check that an array holds categories in the given ranges, and shift them to start at 0."""
        values = array.reshape(self._count, -1) - np.array(starts)
        if (wrong := (values < 0) | (values >= sizes) | (values % 1 != 0)).any():
            row, entry = np.argwhere(wrong)[0]
            allowed = f"whole numbers from {starts[entry]:g} to {starts[entry] + sizes[entry] - 1:g}"
            self._refuse(f"{key} is {array[row]} in row {row}. It must hold {allowed}")
        return values.reshape(array.shape)

    def _actions(self, spec: ActionSpec) -> np.ndarray:
        """Return the logged actions in the agent's format. This is the inverse of `ActionSpec.to_env`."""
        logged, shape = self._arrays["actions"], (self._count, *spec.column.shape)
        if spec.kind == "Discrete" and logged.dtype.kind == "f" and (logged[np.isfinite(logged)] % 1).any():
            self._refuse("its actions are continuous, but the environment needs discrete actions. Check --env")
        logged = self._field("actions", spec.shape)
        if spec.kind != "Box":
            return self._categories("actions", logged, spec.low, spec.choices).astype(np.int32).reshape(shape)
        actions, (low, high) = logged.reshape(shape).astype(spec.dtype), spec.bounds
        if (outside := ((actions < low) | (actions > high)).any(axis=1)).any():
            row = outside.argmax()
            self._refuse(f"actions is {actions[row]} in row {row}, outside the bounds {low} to {high}. Clip them")
        if spec.unit:
            actions = (2 * actions - (low + high)) / np.where(high > low, high - low, 1)
        return actions.astype(np.float32)

    def _obs(self, part: ObsPart, prefix: str) -> np.ndarray:
        key = prefix + obs_field(part)
        array = self._field(key, part.shape)
        if part.kind == "category":
            self._categories(key, array, part.starts, part.sizes)
        if part.kind == "image" and array.dtype != np.uint8:
            self._refuse(f"{key} holds {array.dtype.name} values. Store images as uint8, as the environment gives them")
        return array.astype(part.dtype, copy=False)

    def _inferred_specs(self, fit: Callable[[Specs], Specs]) -> Specs:
        actions = self._arrays["actions"]
        if actions.dtype.kind == "f" and (actions.size > self._count or (actions % 1 > 0).any()):
            ones = (1.0,) * actions[0].size  # If the algorithm cannot use Box actions at all, say that first.
            fit(Specs(self._infer_parts(), ActionSpec("Box", (len(ones),), "float32", (-1.0,) * len(ones), ones)))
            self._refuse("its actions are not discrete, and it does not record their bounds. Pass its --env")
        return Specs(self._infer_parts(), self._infer_actions(self._field("actions", ())))

    def _infer_parts(self) -> tuple[ObsPart, ...]:
        keys = sorted(key for key in self._arrays if key.partition("/")[0] == "observations") or ["observations"]
        parts = []
        for key in keys:
            array = self._field(key, self._arrays[key].shape[1:] if key in self._arrays else ())
            path = tuple(int(step) if step.isdigit() else step for step in key.split("/")[1:])
            if array.dtype.kind in "iu" and array.ndim == 1:  # As a Discrete space gives them.
                both = np.append(array, self._field("next_" + key, ()) if "next_" + key in self._arrays else [])
                parts.append(ObsPart(path, "category", (), (int(np.ptp(both)) + 1,), (int(both.min()),)))
            else:
                shape = array.shape[1:]
                parts.append(ObsPart(path, "image" if is_image(shape, array.dtype) else "real", shape))
        return tuple(parts)

    def _infer_actions(self, actions: np.ndarray) -> ActionSpec:
        start = self._number("first_action", min(0, int(actions.min())))
        probs = self._arrays.get("action_probs", np.zeros(0))
        count = probs.shape[1] if probs.ndim == 2 else int(actions.max()) + 1 - start
        count = self._number("num_actions", count)
        return ActionSpec("Discrete", (), "int64", (start,), (start + count - 1,))

    def _stored_probs(self) -> np.ndarray:
        probs = self._field("action_probs", self.specs.action.choices).astype(np.float32)
        if (wrong := (probs.min(axis=1) < 0) | (np.abs(probs.sum(axis=1) - 1) > 1e-3)).any():
            self._refuse(f"action_probs is {probs[wrong][0]} in row {wrong.argmax()}. Each row must be a distribution")
        return probs

    def _counted_probs(self) -> np.ndarray | None:
        """Estimate the behaviour policy by counting each observation's actions, if observations are discrete."""
        if any(part.kind not in ("category", "binary") for part in self.specs.obs):
            return None
        table = np.concatenate([obs.reshape(self._count, -1) for obs in self.obs.values()], axis=1)
        states = np.unique(table, axis=0, return_inverse=True)[1].ravel()
        num_states, num_actions = int(states.max() + 1), self.specs.action.choices[0]
        resources.require_memory(12 * num_states * num_actions, "Counting actions", "Use fewer actions.")
        counts = np.zeros((num_states, num_actions), np.float32)
        np.add.at(counts, (states, self.action), 1)
        return (counts / counts.sum(axis=1, keepdims=True))[states]
