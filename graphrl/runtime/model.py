"""A model's graph and session, and access to its variables."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from graphrl.config.settings import Settings
from graphrl.core import resources, seeding
from graphrl.core.backend import tf, v2_graph_behavior
from graphrl.core.errors import InputError
from graphrl.core.specs import Arrays, Column, safe_name
from graphrl.core.state import State, Stateful
from graphrl.data.moments import Normalizer
from graphrl.graph import observations, variables
from graphrl.graph.context import ForwardPass, Shard
from graphrl.graph.objective import Tensors, Trainable
from graphrl.runtime import devices
from graphrl.runtime.function import Function, WeightsVersion
from graphrl.runtime.stopwatch import Stopwatch
from graphrl.store import migrations

if TYPE_CHECKING:
    from graphrl.tf1_compat.interceptor import Interceptor

A_co = TypeVar("A_co", bound=Trainable[Any], covariant=True)


class Model(Stateful, Generic[A_co]):
    """The graph and session of one algorithm.

    An `Actor` and a `Learner` add their ops, and then `start` finalizes the graph. The two share its variables, so
    acting always uses the latest weights.
    """

    def __init__(self, algorithm: A_co, device: str = devices.CPU) -> None:
        self.algorithm = algorithm
        self.settings: Settings = algorithm.settings
        self.device, self.graph = device, tf.Graph()
        self.clock, self.weights_version = Stopwatch(), WeightsVersion()
        self.inexact_reasons: list[str] = []  # Why the user's graph code may not be reproducible.
        self._scratch: list[tf.Variable] = []
        self._writers: dict[tuple[str, ...], Function] = {}

    @property
    def on_gpu(self) -> bool:
        """Whether the model has a device of its own, which then keeps training data, frame stacks and statistics."""
        return self.device != devices.CPU

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        """Put the ops created in this context into the model's graph, on its device."""
        numerics = devices.gpu_numerics(self.settings, self.device)  # Some functions choose their ops by it.
        with self.graph.as_default(), tf.device(devices.placement(self.device)), v2_graph_behavior(), numerics:
            yield

    @functools.cached_property
    def interceptor(self) -> Interceptor | None:
        """The interceptor for the user's TF1 code, or None if the graph has no such code."""
        if not self.algorithm.has_users_code:
            return None
        from graphrl.tf1_compat.interceptor import Interceptor

        return Interceptor(self.inexact_reasons)

    def forward_pass(
        self, key: tf.Tensor | None = None, *, small_batch: bool = False, shard: Shard | None = None
    ) -> ForwardPass:
        seed = seeding.graph_seed(self.settings.seed, "weights")
        return ForwardPass(seed, key, small_batch, shard, self.interceptor, self.on_gpu)

    @staticmethod
    def placeholders(columns: Mapping[str, Column], *leading: int | None) -> dict[str, tf.Tensor]:
        return {
            name: tf.placeholder(column.dtype, [*leading, *column.shape], safe_name(name))
            for name, column in columns.items()
        }

    def scratch_variable(self, initial_value: tf.Tensor, shape: Sequence[int | None]) -> tf.Variable:
        """Create a variable that is neither trained nor saved."""
        options = {"trainable": False, "collections": [], "use_resource": True, "shape": tf.TensorShape(shape)}
        self._scratch.append(tf.Variable(initial_value, name="scratch", **options))
        return self._scratch[-1]

    def function(
        self,
        feeds: Tensors,
        fetches: Tensors,
        targets: Sequence[tf.Operation] = (),
        *,
        parallel: bool = False,
        writes: bool = True,
    ) -> Function:
        """Return a callable for a part of the graph. If it `writes` variables, a call invalidates cached weights."""
        version = self.weights_version if writes else None
        return Function(lambda: self.session, feeds, fetches, targets, parallel=parallel, version=version)

    def start(self, *, finalize: bool = True) -> None:
        """Open the session, initialize the variables, and copy the main networks to the targets."""
        with self.building():
            self.variables = {variables.name_of(var): var for var in tf.global_variables()}
            size = 4 * sum(var.shape.num_elements() for var in self.variables.values())
            # Gradients, initial values and checkpoints each need a temporary copy.
            resources.require_memory(2 * size, "A network of these sizes, with its optimizer,", "Lower hidden_sizes.")
            main = self.main_variables = variables.under("main")  # In the order of the flat weights.
            self.weight_count = sum(var.shape.num_elements() for var in main)
            flat = tf.placeholder(tf.float32, [self.weight_count], "flat_weights")
            self._set_weights = self.function({"weights": flat}, {}, variables.assign_flat(flat, main))
            self._get_weights = self.function({}, {"weights": variables.flatten(main)}, writes=False)
            values = {name: var.read_value() for name, var in self.variables.items()}
            self._get_state = self.function({}, values, writes=False)
            self.copy_targets = self.function({}, {}, [variables.move_targets(variables.target_pairs(), 1)])
            initialize = tf.variables_initializer([*tf.global_variables(), *self._scratch])
        if finalize:
            self.graph.finalize()
        self.session = devices.open_session(self.graph, self.settings, self.device)
        self.session.run(initialize)
        self.copy_targets({})

    def close(self) -> None:
        self.session.close()

    def get_weights(self) -> np.ndarray:
        """Return every variable under `main`, trained or not, in the order of their names, as one float32 vector."""
        return self._get_weights({})["weights"]

    def set_weights(self, flat: np.ndarray) -> None:
        self._set_weights({"weights": np.array(flat, np.float32)})  # A copy: a variable may keep the fed memory.

    def weights_sha256(self) -> str:
        return hashlib.sha256(self.get_weights().astype("<f4").tobytes()).hexdigest()

    def read(self, *scopes: str) -> Arrays:
        """Return the values of the variables under these scopes, by name."""
        chosen = {name: var for name, var in self.variables.items() if variables.is_under(name, scopes)}
        return {name: np.asarray(value) for name, value in self.session.run(chosen).items()}

    def write(self, values: Mapping[str, np.ndarray]) -> None:
        """Set variables by name. Feeding their initializers needs no new ops in the finalized graph."""
        names = tuple(values)
        if names not in self._writers:
            assigns = {name: self.variables[name].initializer for name in names}
            feeds = {name: op.inputs[1] for name, op in assigns.items()}
            self._writers[names] = self.function(feeds, {}, list(assigns.values()))
        self._writers[names]({name: np.array(values[name], self.variables[name].dtype.name) for name in names})

    def write_normalizer(self, normalizer: Normalizer) -> None:
        values: Arrays = {}
        for name, moments in normalizer.moments.items():
            scope = observations.normalizer_scope(name)
            values |= {f"{scope}/mean": moments.mean, f"{scope}/std": moments.std}
        if values:
            self.write(values)

    def get_state(self) -> State:
        return {name: np.asarray(value) for name, value in self._get_state({}).items()}

    def set_state(self, state: State) -> None:
        missing = self.variables.keys() - state.keys()
        unsaved = migrations.unsaved_variables(
            missing, self.interceptor.variables.from_constructor if self.interceptor else ()
        )
        if lost := missing - unsaved:
            raise InputError(f"The checkpoint has no variable {min(lost)}. Restore the network's original code.")
        if unsaved:
            self.inexact_reasons.append("The checkpoint lacks the networks' tf.Variables, so they were reinitialized.")
        self.write({name: state[name] for name in self.variables if name in state})
