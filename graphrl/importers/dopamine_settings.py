"""Converting the bindings of Dopamine's gin files into graphrl's settings."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

from graphrl.core.errors import InputError, quoted, shorten
from graphrl.envs import ids
from graphrl.importers.gin import Constant, Key, Reference

LIBRARY = "Dopamine"
FRAME_SKIP, SCREEN_SIZE, MAX_GAME_STEPS, STICKY_PROBABILITY = 4, 84, 27_000, 0.25


class AgentKind(NamedTuple):
    """One of Dopamine's agents."""

    configurable: str
    algo: str  # graphrl's.
    names: tuple[str, ...]  # What --algo may call it, besides its `agent_name`.
    cnn: str  # Its default network.

    @property
    def is_jax(self) -> bool:
        return self.configurable.startswith("Jax")

    @property
    def base(self) -> str:
        """The configurable with the arguments that all agents have. On TensorFlow, IQN leaves them to its base."""
        return "RainbowAgent" if self.configurable == "ImplicitQuantileAgent" else self.configurable


_C51, _IQN = ("c51", "rainbow"), ("iqn", "implicit_quantile")
AGENTS = {  # By `create_agent.agent_name`. A subclass comes before its base.
    "implicit_quantile": AgentKind("ImplicitQuantileAgent", "iqn", _IQN, "ImplicitQuantileNetwork"),
    "rainbow": AgentKind("RainbowAgent", "c51", _C51, "RainbowNetwork"),
    "dqn": AgentKind("DQNAgent", "dqn", ("dqn",), "NatureDQNNetwork"),
    "jax_implicit_quantile": AgentKind("JaxImplicitQuantileAgent", "iqn", _IQN, "ImplicitQuantileNetwork"),
    "jax_quantile": AgentKind("JaxQuantileAgent", "iqn", ("quantile", "qr-dqn", "iqn"), "QuantileNetwork"),
    "jax_rainbow": AgentKind("JaxRainbowAgent", "c51", _C51, "RainbowNetwork"),
    "jax_dqn": AgentKind("JaxDQNAgent", "dqn", ("dqn",), "NatureDQNNetwork"),
}
# The ranges that the networks for these tasks rescale to [-1, 1].
OBS_RANGES = {
    "cartpole": ((-2.4, -5.0, -math.pi / 12, -2 * math.pi), (2.4, 5.0, math.pi / 12, 2 * math.pi)),
    "acrobot": ((-1.0, -1.0, -1.0, -1.0, -5.0, -5.0), (1.0, 1.0, 1.0, 1.0, 5.0, 5.0)),
    "mountaincar": ((-1.2, -0.07), (0.6, 0.07)),
    "lunarlander": (None, None),
}
_CONSTANTS = {
    **{f"{task}_STACK_SIZE": 1 for task in ("CARTPOLE", "ACROBOT", "LUNAR", "MOUNTAINCAR")},
    **{f"{task.upper()}_MIN_VALS": low for task, (low, _) in OBS_RANGES.items() if low},
    **{f"{task.upper()}_MAX_VALS": high for task, (_, high) in OBS_RANGES.items() if high},
}
_AGENT_DEFAULTS = {
    "gamma": 0.99, "update_horizon": 1, "min_replay_history": 20_000, "update_period": 4, "target_update_period": 8000,
    "epsilon_train": 0.01, "epsilon_eval": 0.001, "epsilon_decay_period": 250_000, "stack_size": 4, "num_atoms": 51,
}  # fmt: skip
_QUANTILE_DEFAULTS = {
    "min_replay_history": 50_000, "target_update_period": 10_000, "epsilon_train": 0.1, "epsilon_eval": 0.05,
    "epsilon_decay_period": 1_000_000, "num_atoms": 200,
}  # fmt: skip

# These decide only where Dopamine computes and what it logs or saves, or repeat what the environment's spaces say.
_HARMLESS_CONFIGURABLES = (
    "Checkpointer", "Logger", "CollectorDispatcher", "ConsoleCollector", "PickleCollector", "TensorboardCollector",
    "get_latest_checkpoint_number", "maybe_transform_variable_names",
)  # fmt: skip
_HARMLESS_PARAMETERS = (
    "tf_device", "use_staging", "use_locking", "name", "debug_mode", "summary_writer", "summary_writing_frequency",
    "collector_allowlist", "base_dir", "checkpoint_file_prefix", "logging_file_prefix", "log_every_n",
    "use_legacy_logger", "fine_grained_print_to_console", "max_tf_checkpoints_to_keep", "checkpoint_duration",
    "keep_every", "allow_partial_reload", "max_sample_attempts", "compress", "use_new_replay_buffer", "use_legacy_gym",
    "observation_shape", "observation_dtype", "action_dtype", "reward_dtype", "terminal_dtype", "anneal_steps",
)  # fmt: skip
# Features that graphrl lacks, with the value that turns each off.
_OFF = {
    "eval_mode": False, "preprocess_fn": None, "inputs_preprocessed": False, "use_ppo_preprocessing": False,
    "continuous_action_threshold": None, "frame_skip": FRAME_SKIP, "screen_size": SCREEN_SIZE,
    "wrapped_memory": None, "extra_storage_types": None, "action_shape": (), "reward_shape": (),
}  # fmt: skip
_BUFFERS = (
    "WrappedReplayBuffer", "WrappedPrioritizedReplayBuffer", "OutOfGraphReplayBuffer",
    "OutOfGraphPrioritizedReplayBuffer", "ReplayBuffer", "PrioritizedSamplingDistribution",
)  # fmt: skip
_OPTIMIZERS = ("AdamOptimizer", "RMSPropOptimizer", "GradientDescentOptimizer", "MomentumOptimizer", "create_optimizer")
_CONFIGURABLES = (
    *(kind.configurable for kind in AGENTS.values()), *(kind.cnn for kind in AGENTS.values()), *_BUFFERS, *_OPTIMIZERS,
    "ClassicControlDQNNetwork", "ClassicControlRainbowNetwork", "create_agent", "create_runner", "Runner",
    "TrainRunner", "create_atari_environment", "AtariPreprocessing", "create_gym_environment", "GymPreprocessing",
)  # fmt: skip


def is_atari(env: str) -> bool:
    return ids.required_extra(env.rpartition(":")[2]) == "atari"


class Translation:
    """The settings for a gin file's agent. Each binding is used, harmless, named in `notes`, or `unsupported`.

    `algorithm` and `env` may be None if the bindings name them. What also concerns an imported agent, which only
    acts, is repeated in `notes_on_acting` and `unsupported_in_acting`.
    """

    def __init__(self, bindings: dict[Key, Any], algorithm: str | None, env: str | None) -> None:
        self._bindings, self._taken, self._built = bindings, set[Key](), set[str]()
        self.values: dict[str, Any] = {}
        self.notes: list[str] = []
        self.notes_on_acting: list[str] = []
        self.unsupported: list[str] = []
        self.unsupported_in_acting: list[str] = []
        self.agent_name = self._agent_name(algorithm)
        self.kind = kind = AGENTS[self.agent_name]
        self._agent = kind.base
        self._defaults = _AGENT_DEFAULTS | (_QUANTILE_DEFAULTS if self.agent_name == "jax_quantile" else {})
        self.values |= {"algo": kind.algo, "max_grad_norm": None, "double_q": False}
        self._runner(env)
        self._network()
        self._schedules()
        self._replay()
        loss_scale = self._loss()
        self._optimizer(loss_scale)
        self._check_the_rest()

    def _get(self, configurable: str, parameter: str, default: Any, expected: Any = object, scope: str = "") -> Any:
        """Return a binding's value, or else `default`. As in gin, a binding in `scope` overrides one in no scope."""
        keys = [Key(configurable, parameter, scope), Key(configurable, parameter)]
        self._taken.update(keys)
        self._built.add(configurable)
        if (key := next((key for key in keys if key in self._bindings), None)) is None:
            return default
        bound = self._bindings[key]
        value: Any = _CONSTANTS.get(bound.name, bound) if isinstance(bound, Constant) else bound
        if value is None and default is None:
            return None
        if expected in (int, float) and type(value) in (int, float) and math.isfinite(value):
            if expected is float or (value == int(value) and value >= 0):
                return expected(value)
        elif expected is bool and type(value) in (int, bool):
            return bool(value)
        elif expected not in (int, float) and isinstance(value, expected):
            return value
        words = {int: "a whole number, at least 0", float: "a number", bool: "True or False", str: "quoted text"}
        raise InputError(f"{key} is {quoted(value)}, but must be {words.get(expected, 'an @reference')}.")

    def _choice(self, configurable: str, parameter: str, *choices: str) -> str:
        """Return a binding that must be one of the `choices`. The first is the default."""
        if (value := self._get(configurable, parameter, choices[0], str)) not in choices:
            raise InputError(f"{configurable}.{parameter} is {quoted(value)}, but must be {' or '.join(choices)}.")
        return value

    def _agent_value(self, parameter: str, at_least: float = 0) -> Any:
        default = self._defaults[parameter]
        if (value := self._get(self._agent, parameter, default, type(default))) < at_least:
            raise InputError(f"{self._agent}.{parameter} is {value}, but must be at least {at_least}.")
        return value

    def _lacks(self, feature: str, *, in_acting: bool = False) -> None:
        self.unsupported.append(feature)
        if in_acting:
            self.unsupported_in_acting.append(feature)

    def _note_on_acting(self, note: str) -> None:
        self.notes.append(note)
        self.notes_on_acting.append(note)

    def _agent_name(self, algorithm: str | None) -> str:
        wanted = (algorithm or "").lower()
        fitting = [name for name, kind in AGENTS.items() if wanted in ("", name, *kind.names)]
        known = "It translates dqn, c51, rainbow, quantile and iqn."
        if not fitting:
            raise InputError(f"graphrl does not know Dopamine's {quoted(algorithm)}. {known}")
        bound = [name for name, kind in AGENTS.items() if any(key[0] == kind.configurable for key in self._bindings)]
        is_full_rainbow = any(key.configurable == "JaxFullRainbowAgent" for key in self._bindings)
        if name := self._get("create_agent", "agent_name", None, str) or ("full_rainbow" if is_full_rainbow else ""):
            if name not in AGENTS:
                cure = "For all of Rainbow's parts, use --config c51/rainbow." if name == "full_rainbow" else known
                raise InputError(f"graphrl does not know Dopamine's agent {quoted(name)}. {cure}")
            bound = [name]
        if not (bound or wanted):
            raise InputError(f"it binds no agent that graphrl knows. Name one with --algo. {known}")
        if bound and not set(bound) & set(fitting):
            raise InputError(f"it is for the agent {bound[0]}, and --algo is {algorithm}. Name that agent's file.")
        return next(name for name in bound or fitting if name in fitting)

    def _runner(self, env: str | None) -> None:
        schedule = self._choice("create_runner", "schedule", "continuous_train_and_eval", "continuous_train")
        trains_only = schedule == "continuous_train"
        iteration = self._get("Runner", "training_steps", 250_000, int)
        limit = self._get("Runner", "max_steps_per_episode", MAX_GAME_STEPS, int)
        evaluation_steps = self._get("Runner", "evaluation_steps", 125_000, int)
        evaluates = evaluation_steps and not trains_only
        self.values |= {
            "total_timesteps": self._get("Runner", "num_iterations", 200, int) * iteration,
            "eval_freq": iteration if evaluates else 0,
            "max_episode_steps": limit,
            "terminal_on_time_limit": not self.kind.is_jax,
            "reward_clip": 1 if self._get("Runner", "clip_rewards", True, bool) else None,
        }
        if evaluates:
            self.notes.append(f"Dopamine evaluates for {evaluation_steps:,} steps, and graphrl for eval_episodes.")
        if (seed := self._get(self._agent, "seed", None, int)) is not None:
            self.values["seed"] = seed

        # A TrainRunner passes its own argument on, so the Runner's binding then has no effect.
        maker = self._get("TrainRunner" if trains_only else "Runner", "create_environment_fn", None, Reference)
        self._taken.add(Key("Runner", "create_environment_fn"))
        if maker is None or maker.name == "create_atari_environment":
            self._atari(env, limit)
        elif maker.name == "create_gym_environment":
            name, version = self._id_part(maker.name, "environment_name"), self._id_part(maker.name, "version")
            self._built.add("GymPreprocessing")
            self._set_env(env, name and f"{name}-{version or 'v0'}")
        else:
            self._set_env(env, None)
            self._lacks(f"the environment of {maker}, with whatever it wraps around --env", in_acting=True)

    def _id_part(self, configurable: str, parameter: str) -> str | None:
        """Return a part of an environment's id. It may have no colon, with which an id names a module to import."""
        value = self._get(configurable, parameter, None, str)
        if value is not None and not re.fullmatch(r"[A-Za-z0-9_/-]{1,100}", value):
            raise InputError(f"{configurable}.{parameter} is {quoted(value)}, but must be a plain name.")
        return value

    def _set_env(self, given: str | None, named: str | None) -> None:
        if not (given or named):
            raise InputError("it names no environment. Name one with --env.")
        self.values["env"] = env = given or ids.successor(str(named))
        if named and env != named:
            self._note_on_acting(f"The gin file names {named}, which is replaced by {quoted(env)}.")

    def _atari(self, env: str | None, limit: int) -> None:
        # In Dopamine 1, the Runner had these two arguments.
        game = self._id_part("create_atari_environment", "game_name") or self._id_part("Runner", "game_name")
        is_sticky = self._get("Runner", "sticky_actions", True, bool)
        is_sticky = self._get("create_atari_environment", "sticky_actions", is_sticky, bool)
        self._set_env(env, game and f"ALE/{game}-v5")
        if not is_atari(self.values["env"]):
            raise InputError(
                f"it sets up an Atari game, and --env is {quoted(env)}. Name a game such as ALE/Pong-v5, or bind "
                "Runner.create_environment_fn = @gym_lib.create_gym_environment."
            )
        kwargs = {"repeat_action_probability": STICKY_PROBABILITY if is_sticky else 0.0}
        if limit > MAX_GAME_STEPS:  # The emulator has a limit of its own.
            kwargs["max_num_frames_per_episode"] = limit * FRAME_SKIP
        self.values |= {"env_kwargs": kwargs, "atari_preprocessing": True, "noop_max": 0}
        if self._get("AtariPreprocessing", "terminal_on_life_loss", False, bool):
            self.values["terminal_on_life_loss"] = True
            self._note_on_acting("After a lost life, Dopamine empties the frame stack, and graphrl keeps it.")

    def _network(self) -> None:
        kind, stack = self.kind, self._agent_value("stack_size", at_least=1)
        self.values |= {"frame_stack": stack} | ({"frame_stack_padding": "zero"} if stack > 1 else {})
        network = self._get(kind.configurable, "network", Reference("", kind.cnn, False), Reference)
        name = network.name.replace("_", "").lower()  # Dopamine 2 has functions, and later versions have classes.
        task = name.removesuffix({"dqn": "dqnnetwork", "c51": "rainbownetwork"}.get(kind.algo, name))
        self._built.add(network.name if network.name in _CONFIGURABLES else kind.cnn)
        if task in OBS_RANGES:
            self._mlp([512, 512], *OBS_RANGES[task])
        elif task == "classiccontrol":
            width = self._get(network.name, "hidden_units", 512, int, network.scope)
            depth = self._get(network.name, "num_layers", 2, int, network.scope)
            if depth > 100:
                raise InputError(f"{network.name}.num_layers is {depth:,}, but must be at most 100.")
            low, high = (self._get(network.name, key, None, scope=network.scope) for key in ("min_vals", "max_vals"))
            self._mlp([width] * depth, low, high)
        else:
            if name != kind.cnn.lower():
                self._lacks(f"the network {network}", in_acting=True)
            is_iqn = kind.cnn == "ImplicitQuantileNetwork"
            if name == kind.cnn.lower() or "atari_preprocessing" in self.values:
                self.values["encoder"] = "dopamine_cnn"
            self.values |= {"hidden_sizes": [], "advantage_hidden_sizes": [512]} if is_iqn else {"hidden_sizes": [512]}
            self.values["initializer"] = "xavier" if kind.algo == "dqn" else "dopamine"

    def _mlp(self, sizes: list[int], low: Any, high: Any) -> None:
        self.values |= {"encoder": "flat", "hidden_sizes": sizes, "initializer": "xavier"}
        if low is None:
            return
        if not all(type(ends) is tuple and all(type(end) in (int, float) for end in ends) for ends in (low, high)):
            raise InputError("min_vals and max_vals are not both lists of numbers. Write their numbers out.")
        if self.values["frame_stack"] > 1:
            self._lacks("rescaling a stack of observations", in_acting=True)
        else:
            self.values |= {"obs_low": list(low), "obs_high": list(high)}

    def _schedules(self) -> None:
        start, period = self._agent_value("min_replay_history"), self._agent_value("update_period", at_least=1)
        target_steps = self._agent_value("target_update_period", at_least=1)
        target_updates = max(1, round(target_steps / period))
        if target_steps > period and target_steps % period:
            self.notes.append(
                f"The target network is copied every {target_updates * period:,} steps instead of {target_steps:,}, "
                "because graphrl counts that period in updates."
            )
        self.values |= {"learning_starts": start, "train_freq": period, "target_period": target_updates}
        self.values |= {"gamma": self._agent_value("gamma"), "n_step": self._agent_value("update_horizon")}

        final, decay = self._agent_value("epsilon_train"), self._agent_value("epsilon_decay_period")
        self.values["eval_epsilon"] = self._agent_value("epsilon_eval")
        linear = Reference("", "linearly_decaying_epsilon", False)
        function = self._get(self._agent, "epsilon_fn", linear, Reference)
        if function.name == "identity_epsilon":
            self.values |= {"epsilon": final, "random_steps": 0}
            return
        if function.name != linear.name:
            self._lacks(f"the epsilon schedule {function}")
        self.values["epsilon"] = [[start, 1], [start + max(decay, 1), final]]

    def _replay(self) -> None:
        kind, variant = self.kind, "" if self.kind.algo == "dqn" else "Prioritized"
        if self.agent_name == "jax_implicit_quantile":
            variant = ""
        buffer = f"{'OutOfGraph' if kind.is_jax else 'Wrapped'}{variant}ReplayBuffer"
        capacity = self._get(buffer, "replay_capacity", 1_000_000, int)
        batch_size = self._get(buffer, "batch_size", 32, int)
        if kind.is_jax:  # Dopamine 4.1 has another class.
            capacity = self._get("ReplayBuffer", "max_capacity", capacity, int)
            batch_size = self._get("ReplayBuffer", "batch_size", batch_size, int)
        self.values |= {"buffer_size": capacity, "batch_size": batch_size}
        if kind.algo == "dqn":
            return
        scheme = self._choice(self._agent, "replay_scheme", "prioritized", "uniform")
        exponent = self._get("PrioritizedSamplingDistribution", "priority_exponent", 1.0, float)
        self._taken.add(Key("PrioritizedSamplingDistribution", "max_capacity"))
        if scheme == "uniform":
            return
        if kind.cnn == "ImplicitQuantileNetwork":
            self.notes.append("Replay is uniform, because Dopamine's IQN never updates its priorities.")
            return
        # A priority is sqrt(loss + 1e-10), and an importance weight is 1 / sqrt(priority) over the batch's largest.
        self.values |= {"prioritized": True, "priority_alpha": exponent / 2, "priority_epsilon": 1e-10}
        self.values |= {"priority_beta": 0.5, "priority_normalization": "batch"}
        if self.agent_name == "jax_quantile":
            self.values["priority_beta"] = 0
            self.notes.append("priority_beta is 0, because Dopamine's quantile agent weights only the loss it logs.")

    def _loss(self) -> float:
        """Set the loss, and return the factor by which Dopamine's is larger than graphrl's."""
        agent, values = self.kind.configurable, self.values
        if self.kind.algo == "dqn":
            is_squared = self.kind.is_jax and self._choice(agent, "loss_type", "mse", "huber") == "mse"
            values["huber_delta"] = None if is_squared else 1
            return 2 if is_squared else 1
        if self.kind.algo == "c51":
            values |= {"num_atoms": self._agent_value("num_atoms"), "v_max": self._get(agent, "vmax", 10.0, float)}
            values["v_min"] = self._get(agent, "vmin", None, float) or -values["v_max"]  # Dopamine reads 0 as unset.
            return 1
        if (kappa := self._get(agent, "kappa", 1.0, float)) <= 0:
            raise InputError(f"{agent}.kappa is {kappa:g}, but must be above 0.")
        values["huber_delta"] = kappa
        if self.agent_name == "jax_quantile":
            values |= {"quantiles": "fixed", "num_quantiles": self._agent_value("num_atoms")}
            return kappa
        values["tau_samples"] = self._get(agent, "num_tau_samples", 32, int)
        values["num_quantiles"] = self._get(agent, "num_quantile_samples", 32, int)
        values["cosine_features"] = self._get(agent, "quantile_embedding_dim", 64, int)
        values["double_q"] = self._get(agent, "double_dqn", False, bool)
        if self._get(agent, "num_tau_prime_samples", 32, int) != values["tau_samples"]:
            self._lacks("a num_tau_prime_samples other than num_tau_samples")
        self.notes.append("Q is the mean over evenly spaced fractions, where Dopamine samples them.")
        return 1

    def _optimizer(self, loss_scale: float) -> None:
        self.values |= self._jax_optimizer() if self.kind.is_jax else self._tf_optimizer()
        if loss_scale != 1:
            key, power = {"adam": ("adam_epsilon", -1), "rmsprop": ("rmsprop_epsilon", -2)}.get(
                self.values["optimizer"], ("learning_rate", 1)
            )
            value, factor = self.values[key], loss_scale**power
            self.values[key] = [[step, y * factor] for step, y in value] if type(value) is list else value * factor
            self.notes.append(f"Dopamine's loss is {loss_scale:g} times graphrl's, which {key} makes up for.")

    def _tf_optimizer(self) -> dict[str, Any]:
        reference = self._get(self._agent, "optimizer", None, Reference)

        def get(parameter: str, default: Any) -> Any:
            return self._get(reference.name, parameter, default, type(default), reference.scope)

        def rate() -> float:
            if (value := self._get(reference.name, "learning_rate", None, float, reference.scope)) is None:
                raise InputError(f"{reference} has no learning rate. Bind {reference.name}.learning_rate.")
            return value

        match reference and reference.name:
            case "AdamOptimizer":
                betas = [get("beta1", 0.9), get("beta2", 0.999)]
                return _adam(get("learning_rate", 0.001), get("epsilon", 1e-8), "tf1") | {"adam_betas": betas}
            case "RMSPropOptimizer":
                if get("momentum", 0.0):
                    self._lacks("RMSProp with momentum")
                return _rmsprop(rate(), get("decay", 0.9), get("epsilon", 1e-10), get("centered", False))
            case "GradientDescentOptimizer":
                return {"optimizer": "sgd", "learning_rate": rate()}
            case "MomentumOptimizer":
                if get("use_nesterov", False):
                    self._lacks("Nesterov momentum")
                return {"optimizer": "sgd", "learning_rate": rate(), "sgd_momentum": get("momentum", 0.0)}
            case str():
                self._lacks(f"the optimizer {reference}")
        return _rmsprop(2.5e-4, 0.95, 1e-5, True) if self.kind.algo == "dqn" else _adam(2.5e-4, 3.125e-4, "tf1")

    def _jax_optimizer(self) -> dict[str, Any]:
        def get(parameter: str, default: Any) -> Any:
            return self._get("create_optimizer", parameter, default, type(default))

        rate, epsilon = get("learning_rate", 6.25e-5), get("eps", 1.5e-4)
        betas = [get("beta1", 0.9), get("beta2", 0.999)]
        if get("anneal_learning_rate", False):  # Its anneal_steps count updates.
            start, steps = self.values["learning_starts"], get("anneal_steps", 1_000_000) * self.values["train_freq"]
            rate = [[start, rate], [start + steps, 0]]
        name, is_centered = self._choice(self._agent, "optimizer", "adam", "rmsprop", "sgd"), get("centered", False)
        if name == "rmsprop":
            self.notes.append("RMSProp's mean square starts at 1, and optax's at 0, so the first steps are smaller.")
            return _rmsprop(rate, betas[1], epsilon, is_centered)
        if name == "sgd":
            return {"optimizer": "sgd", "learning_rate": rate}
        return _adam(rate, epsilon, "pytorch") | {"adam_betas": betas}

    def _check_the_rest(self) -> None:
        """Sort the bindings that no step has read."""
        # A subclass passes these to its base explicitly, which overrides their bindings.
        overridden = {Key("RainbowAgent", name) for name in ("network", "num_atoms", "vmin", "vmax")}
        ignored = []
        for key, value in self._bindings.items():
            configurable, parameter, scope = key
            is_known = configurable in _CONFIGURABLES and not scope
            if key in self._taken or configurable in _HARMLESS_CONFIGURABLES:
                continue
            if configurable in _CONFIGURABLES and parameter in _HARMLESS_PARAMETERS:
                continue
            if is_known and parameter in _OFF and value == _OFF[parameter]:
                continue
            if is_known and parameter not in _OFF and (configurable not in self._built or key in overridden):
                ignored.append(shorten(str(key)))
            else:
                trains_only = configurable in _BUFFERS or configurable.endswith("Optimizer") or parameter == "eval_mode"
                self._lacks(f"{shorten(str(key))} = {quoted(value)}", in_acting=not trains_only)
        if ignored:
            self.notes.append(f"As in Dopamine, these have no effect on this agent: {', '.join(ignored)}.")


def _adam(rate: Any, epsilon: float, convention: str) -> dict[str, Any]:
    return {"optimizer": "adam", "optimizer_convention": convention, "learning_rate": rate, "adam_epsilon": epsilon}


def _rmsprop(rate: Any, decay: float, epsilon: float, centered: bool) -> dict[str, Any]:
    rule = {"rmsprop_decay": decay, "rmsprop_epsilon": epsilon, "rmsprop_centered": centered}
    return {"optimizer": "rmsprop", "optimizer_convention": "tf1", "learning_rate": rate, **rule}
