"""Runs whose graphs would be the same share one, because building a graph takes most of a small run's time.

Only the graph and its session are kept, with every variable back at its first value. The algorithm, the loop and all
else on the host are made anew. Other processes build their own graphs, as does a test with the `own_graphs` fixture.
In-process workers even use one graph at the same time, because each call brings the weights that it needs.
"""

import inspect
import sys
from dataclasses import dataclass, field

from graphrl.config.training import ReplaySettings, RolloutSettings
from graphrl.runtime.actor import Actor
from graphrl.runtime.learner import Learner
from graphrl.runtime.model import Model
from graphrl.runtime.numpy_policy.function import MAX_NUMPY_ROWS
from graphrl.store.pretrained import read_pretrained

# Settings that reach no graph. test_learner.py holds this list to the graphs that are built.
HOST_ONLY = {
    "algo", "env", "env_kwargs", "max_episode_steps", "total_timesteps", "init_from", "dataset", "device", "gamma",
    "env_python", "env_backend", "wrappers", "log_info", "action_masks", "init_map",
    "log_freq", "tensorboard", "eval_freq", "eval_episodes", "eval_env", "eval_env_kwargs", "eval_max_episode_steps",
    "checkpoint_freq", "checkpoint_minutes", "checkpoint_replay", "keep_checkpoints",
    "reward_clip", "terminal_on_time_limit",
    "learning_rate", "actor_learning_rate", "critic_learning_rate", "temperature_learning_rate",
    "policy_learning_rate", "value_learning_rate", "clip_range", "ent_coef",
    "num_envs", "env_processes", "restore_env", "workers", "worker_backend", "worker_mode", "worker_timeout",
    "worker_restarts", "worker_resources", "balance_minibatches", "tf32",
    "block_steps", "buffer_size", "learning_starts", "random_steps", "train_freq", "gradient_steps",
    "samples_per_insert", "action_repeat", "priority_alpha", "priority_beta", "exploration_ladder", "exploit_envs",
    "noise", "noise_std", "epsilon", "exploration", "eval_epsilon", "noisy_evaluation", "hindsight",
    "rollout_steps", "n_epochs", "gae_lambda", "normalize_advantage", "target_kl",
}  # fmt: skip
BUILDERS = ("Plan.build_model", "Worker.__init__", "RestoredAgent.__init__")  # Each always builds the same parts.
MAX_IDLE = 150


@dataclass(eq=False)
class Built:
    key: tuple
    parts: dict = field(default_factory=dict)  # By class, the attributes of the model, the actor and the learner.
    first_values: dict | None = None


def host_only(algorithm):
    """The settings that do not reach this algorithm's graph."""
    s = algorithm.settings
    if not type(algorithm).__module__.startswith("graphrl."):
        return HOST_ONLY
    if isinstance(s, RolloutSettings):
        return HOST_ONLY | {"batch_size"}
    if isinstance(s, ReplaySettings) and not s.normalize_reward and not hasattr(s, "sequence_length"):
        return HOST_ONLY | {"n_step"}
    return HOST_ONLY


def key_of(algorithm, device, builder):
    """None where a file that the settings name could change the graph."""
    cls, values = type(algorithm), vars(algorithm.settings)
    if (
        device != "/cpu:0"
        or builder not in BUILDERS
        or ":" in str([values.get("encoder"), *values.get("encoders", {}).values()])
    ):
        return None
    if values.get("keypoints"):  # Each run has its own copy.
        values = values | {"keypoints": read_pretrained(values["keypoints"])["settings"]}
    if cls.__module__.startswith("graphrl_user_"):  # A run's copy of a file is another module with the same code.
        cls = cls.__name__, inspect.getsource(sys.modules[cls.__module__])
    averages = bool(values.get("workers")) and values.get("worker_mode") == "gradients"
    ignored = host_only(algorithm)
    settings = repr({key: value for key, value in values.items() if key not in ignored})
    return cls, algorithm.specs, device, builder, averages, values.get("num_envs", 1) > MAX_NUMPY_ROWS, settings


class Pool:
    def __init__(self):
        self.idle, self.busy = [], {}

    def release(self, model):
        built = self.busy.pop(model, None)
        if built and built.first_values and built not in self.busy.values():
            self.idle.append(built)
            if len(self.idle) > MAX_IDLE:
                self.idle.pop(0).parts[Model]["session"].close()
        return built

    def take(self, key, *, even_if_busy):
        for built in [*(self.busy.values() if even_if_busy else ()), *self.idle]:
            if built.key == key and built.first_values:
                self.idle = [other for other in self.idle if other is not built]
                return built
        return Built(key)

    def holds(self, graph):
        return any(built.parts.get(Model, {}).get("graph") is graph for built in [*self.idle, *self.busy.values()])

    def install(self, patch):
        def reusable(model):
            built = self.busy.get(model)
            return built if built and built.first_values else None

        def replace(cls, name):
            original = getattr(cls, name)
            return lambda method: patch.setattr(cls, name, lambda *args, **options: method(original, *args, **options))

        @replace(Model, "__init__")
        def _(original, model, algorithm, *device):
            original(model, algorithm, *device)
            builder = sys._getframe(2).f_code.co_qualname
            if key := key_of(algorithm, model.device, builder):
                is_stateless = builder == "Worker.__init__" and not algorithm.has_users_code
                self.busy[model] = self.take(key, even_if_busy=is_stateless)

        @replace(Actor, "__init__")
        def _(original, actor, model, **options):
            if built := reusable(model):
                vars(actor).update(built.parts[Actor], settings=model.settings)
            else:
                original(actor, model, **options)
                self.busy.get(model, Built(())).parts[Actor] = dict(vars(actor))

        @replace(Learner, "__init__")
        def _(original, learner, model, *args, **options):
            if built := reusable(model):
                kept = built.parts[Learner]
                vars(learner).update(kept, _model=model, _sums=0 * kept["_sums"], _schedule_cache=(None, {}))
            else:
                original(learner, model, *args, **options)
                self.busy.get(model, Built(())).parts[Learner] = learner

        for name in ("build_update", "build_gradients", "build_search", "build_apply", "build_priorities"):

            @replace(Learner, name)
            def _(original, learner, *args, **options):
                if not reusable(learner._model):
                    original(learner, *args, **options)

        @replace(Model, "start")
        def _(original, model, **options):
            if built := reusable(model):
                vars(model).update(built.parts[Model])
                model.set_state(built.first_values)
                return
            original(model, **options)
            if built := self.busy.get(model):
                built.parts[Model] = without(vars(model), "algorithm", "settings", "clock")
                if Learner in built.parts:
                    built.parts[Learner] = without(vars(built.parts[Learner]), "schedules")
                built.first_values = model.get_state()

        @replace(Model, "close")
        def _(original, model):
            if not self.release(model) and not self.holds(model.graph):
                original(model)


def without(attributes, *names):
    return {name: value for name, value in attributes.items() if name not in names}
