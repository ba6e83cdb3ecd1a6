"""The settings shared by all runs, all agents and all online agents. `training.py` builds on them."""

import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from graphrl.config.fields import Flag, changed, fields_of, plain, setting, why_no_effect
from graphrl.config.init_map import InitMap
from graphrl.config.wrappers import Wrappers
from graphrl.core.errors import InputError, quoted, shorten
from graphrl.core.schedules import Schedule

Activation = Literal[
    "relu", "tanh", "elu", "gelu", "silu", "leaky_relu", "leaky_relu_0.01", "selu", "sigmoid", "softplus"
]
Initializer = Literal["fan_in", "xavier", "kaiming", "orthogonal", "dopamine"]

NO_ENV = "none"
_RESOURCE = Flag.RESUMABLE | Flag.INCIDENTAL
_TUNED = Flag.AUTOMATIC | Flag.PER_RUN | Flag.INCIDENTAL
_OTHER_HIDDEN_SIZES = ("critic_hidden_sizes", "value_hidden_sizes", "policy_hidden_sizes", "advantage_hidden_sizes")
_WITH_HIDDEN_LAYERS = {"needs": ("hidden_sizes",), "or_needs": _OTHER_HIDDEN_SIZES}
_WITH_RAY = {"needs": ("worker_backend", "ray"), "flags": _RESOURCE}
_WITH_ADAM, _WITH_RMSPROP = {"needs": ("optimizer", "adam")}, {"needs": ("optimizer", "rmsprop")}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of every run. Step counts are environment transitions, summed over all environments."""

    algo: str = setting("sac", "The algorithm's name, or FILE.py:Class.", flags=Flag.CODE | Flag.NETWORK)
    env: str = setting(
        "Pendulum-v1",
        "The environment: a gymnasium id, gym:ID, module:ID, FILE.py:ID or FILE.py:Class.",
        flags=Flag.CODE | Flag.INHERITED | Flag.INCIDENTAL,
    )
    env_kwargs: dict[str, Any] = setting({}, "Arguments for the environment's constructor.", flags=Flag.ENV)
    env_backend: Literal["auto", "python", "native", "envpool"] = setting(
        "auto",
        "How environments are stepped: one by one in Python, as a native batch, or by EnvPool.",
        flags=Flag.ENV | Flag.AUTOMATIC,
    )
    env_python: str | None = setting(
        None, "Run the environments under this other Python interpreter.", flags=Flag.ENV | Flag.RESUMABLE
    )
    wrappers: Wrappers = setting([], "Environment wrappers with their arguments, innermost first.", flags=Flag.ENV)
    include_files: tuple[str, ...] = setting(
        [], "Files, folders or patterns to copy and ship along with your code.", flags=Flag.INCIDENTAL
    )
    max_episode_steps: int | None = setting(None, "Override the environment's time limit.", at_least=1, flags=Flag.ENV)
    frame_stack: int = setting(
        1, "Stack this many recent observations along a new first axis.", at_least=1, at_most=10_000, flags=Flag.ENV
    )
    frame_stack_padding: Literal["reset", "zero"] = setting(
        "reset", "Fill an episode's first stacks with its first observation, or with zeros.", flags=Flag.ENV
    )
    atari_preprocessing: bool = setting(
        False, "Use no-op starts, a frame skip of 4 and grayscale 84x84 frames.", flags=Flag.ENV
    )
    noop_max: int = setting(
        30, "The most no-ops before a game.", at_least=0, at_most=1000, needs=("atari_preprocessing",), flags=Flag.ENV
    )
    action_masks: bool = setting(
        True,
        'Obey the mask in obs["action_mask"], info["action_mask"] or action_masks().',
        flags=Flag.ENV | Flag.AUTOMATIC,
    )
    seed: int = setting(0, "The seed for all randomness in the run.", at_least=0, flags=Flag.PER_RUN | Flag.INCIDENTAL)
    total_timesteps: int = setting(
        1_000_000, "The number of steps to train for.", at_least=1, flags=Flag.MONITORING | Flag.RESUMABLE
    )
    init_from: str | None = setting(
        None,
        "Load initial weights from a run, a TensorFlow checkpoint or an .npz file.",
        flags=Flag.PATH | Flag.WEIGHTS,
    )
    init_map: dict[str, Any] = setting(
        {}, "The scopes or variables to load from init_from, each with its place here.", needs=("init_from",)
    )

    device: str = setting("auto", "Where the learner runs: auto, cpu, gpu or gpu:N.", flags=_RESOURCE | Flag.PER_RUN)
    tf32: bool = setting(False, "Use TF32 on GPUs that have it: faster, with a 10-bit mantissa.", flags=Flag.PER_RUN)
    learner_path: Literal["auto", "plain", "xla"] = setting(
        "auto", "Run updates as plain ops, or as an XLA-compiled loop.", flags=_TUNED
    )
    intra_op_threads: int | None = setting(
        None, "Threads within one op; none chooses automatically.", at_least=1, flags=_TUNED
    )
    inter_op_threads: int | None = setting(
        None, "Ops that may run in parallel; none chooses automatically.", at_least=1, flags=_TUNED | Flag.RESUMABLE
    )

    log_freq: int = setting(
        1000, "Steps between rows of progress.csv; 0 writes only the final row.", at_least=0, flags=Flag.REPORTING
    )
    tensorboard: bool = setting(True, "Write TensorBoard events.", flags=Flag.REPORTING)
    checkpoint_freq: int = setting(
        100_000, "Steps between checkpoints; 0 disables saving by steps.", at_least=0, flags=Flag.REPORTING
    )
    checkpoint_minutes: float = setting(
        10, "Minutes between checkpoints; 0 disables saving by time.", at_least=0, flags=Flag.REPORTING
    )
    keep_checkpoints: int = setting(2, "The number of recent checkpoints to keep.", at_least=2, flags=Flag.REPORTING)

    learning_rate: Schedule = setting(
        3e-4, "The learning rate of every loss that has no rate of its own.", at_least=0, flags=Flag.INHERITED
    )
    optimizer: Literal["adam", "rmsprop", "sgd"] = setting("adam", "The optimizer for each loss.")
    optimizer_convention: Literal["pytorch", "tf1"] = setting(
        "pytorch", "Follow PyTorch's or TF1's definition of Adam and RMSProp.", needs=("optimizer", "adam", "rmsprop")
    )
    adam_betas: tuple[float, ...] = setting(
        (0.9, 0.999), "The decay rates of Adam's two moments.", at_least=0, below=1, **_WITH_ADAM
    )
    adam_epsilon: float = setting(1e-8, "Adam's epsilon.", above=0, **_WITH_ADAM)
    rmsprop_decay: float = setting(0.99, "The decay of RMSProp's mean square.", at_least=0, below=1, **_WITH_RMSPROP)
    rmsprop_epsilon: float = setting(1e-5, "RMSProp's epsilon.", above=0, **_WITH_RMSPROP)
    rmsprop_centered: bool = setting(False, "RMSProp divides by the variance, not the mean square.", **_WITH_RMSPROP)
    sgd_momentum: float = setting(0, "SGD's momentum.", at_least=0, below=1, needs=("optimizer", "sgd"))
    max_grad_norm: float | None = setting(None, "Clip the gradient to this global norm.", above=0)
    weight_decay: float = setting(0, "L2 penalty: adds weight_decay / 2 * sum(kernel^2) to each loss.", at_least=0)
    initializer: Initializer = setting("fan_in", "The kernel initializer; fan_in is PyTorch's default.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", self.device.lower())
        if not re.fullmatch(r"auto|cpu|gpu(:\d+)?", self.device):
            raise InputError(f"device is {quoted(self.device)}, but must be auto, cpu, gpu or gpu:N.")
        if self.env == NO_ENV:
            self._refuse_without_env(["env_kwargs"] if self.has_eval_env else ["env_kwargs", "env_python", "wrappers"])
        if self.env_python and os.sep in self.env_python:  # Keep symlinks: a virtual environment's python is one.
            object.__setattr__(self, "env_python", str(Path(self.env_python).expanduser().absolute()))
        for pattern in self.include_files:
            parts = Path(pattern).parts
            if Path(pattern).is_absolute() or ".." in parts or not parts:
                raise InputError(f"include_files has {quoted(pattern)}. Use a relative path within your code's folder.")
            if any("**" in part and part != "**" for part in parts):
                raise InputError(f"include_files has {quoted(pattern)}. Write ** alone, as in **/*.json.")
        if self.frame_stack_padding == "zero" and self.frame_stack == 1:
            raise InputError("frame_stack_padding has no effect while frame_stack is 1. Raise that, or leave it out.")
        InitMap(self.init_map)
        if len(self.adam_betas) != 2:
            raise InputError(
                f"adam_betas is {quoted(list(self.adam_betas))}, but must be two numbers, such as [0.9, 0.999]."
            )

    def _refuse_without_env(self, keys: Iterable[str]) -> None:
        for key in changed(self, keys):
            if getattr(self, key):
                raise InputError(f"{key} has no effect without an environment. Add --env, or leave it out.")

    @property
    def has_eval_env(self) -> bool:
        return False

    @property
    def evaluates(self) -> bool:
        return False

    def plain(self) -> dict[str, Any]:
        """Return every setting that has an effect, in the form that a config file holds."""
        values, fields = vars(self), fields_of(type(self))
        return {key: plain(values[key]) for key in fields if not why_no_effect(key, fields, values)}

    def for_loss(self, loss: str, key: str) -> Any:
        """Return a loss's own value of a setting, such as `critic_learning_rate`, or else the common value."""
        own = getattr(self, f"{loss}_{key}", None)
        return getattr(self, key) if own is None else own


@dataclass(frozen=True, kw_only=True)
class AgentSettings(Settings):
    """The settings of every agent: evaluation, rewards and networks."""

    eval_freq: int = setting(
        10_000, "Steps between evaluations; 0 evaluates only at the end.", at_least=0, flags=Flag.REPORTING
    )
    eval_episodes: int = setting(10, "Episodes per evaluation; 0 disables it.", at_least=0, flags=Flag.REPORTING)
    eval_env: str | None = setting(
        None, "A different environment for evaluation, with the same spaces.", flags=Flag.MONITORING | Flag.CODE
    )
    eval_env_kwargs: dict[str, Any] = setting(
        {}, "Arguments for eval_env, or without it, overrides of env_kwargs.", flags=Flag.MONITORING
    )
    eval_max_episode_steps: int | None = setting(
        None,
        "The time limit in evaluation; none uses the environment's, or else 10,000.",
        at_least=1,
        flags=Flag.MONITORING,
    )
    log_info: tuple[str, ...] = setting(
        [], "Keys of each episode's final info to log; is_success is always logged.", flags=Flag.REPORTING
    )
    info_keys: tuple[str, ...] = setting(
        [], "Keys of each step's info to pass to adders and batches; sum_KEY logs an episode's sum."
    )

    gamma: float = setting(0.99, "The discount factor.", at_least=0, at_most=1, flags=Flag.INHERITED)
    normalize_obs: bool = setting(
        False, "Standardize real-valued observations with running statistics.", flags=Flag.NETWORK
    )
    normalize_obs_keys: tuple[str, ...] = setting(
        [],
        "Normalize and clip only these keys of a Dict observation; empty means all.",
        needs=("normalize_obs",),
        flags=Flag.NETWORK,
    )
    obs_clip: float | None = setting(
        None,
        "Clip real-valued observations to +/- this, after normalizing; none means 10 with normalize_obs.",
        above=0,
        flags=Flag.NETWORK,
    )
    reward_clip: float | None = setting(
        None, "Clip training rewards to +/- this, before scaling.", above=0, flags=Flag.INHERITED
    )
    reward_scale: float = setting(1, "Multiply training rewards by this.", above=0, unless="normalize_reward")

    encoder: str = setting(
        "auto",
        "The observation encoder: auto, flat, small_cnn, nature_cnn, dopamine_cnn, conv1d or FILE.py:Name.",
        flags=Flag.NETWORK | Flag.CODE,
    )
    encoders: dict[str, Any] = setting(
        {}, "Encoders for individual keys of a Dict observation; none leaves a key out.", flags=Flag.NETWORK
    )
    keypoints: str | None = setting(
        None,
        "Encode images with the frozen model in this folder, from the keypoints command.",
        flags=Flag.PATH | Flag.WEIGHTS | Flag.SWITCH,
    )
    keypoint_encoder: Literal["cnn", "gnn"] = setting("cnn", "The keypoints' encoder network.", needs=("keypoints",))
    keypoint_threshold: float = setting(
        0.2, "The heatmap value above which a pixel is in a keypoint's mask.", above=0, below=1, needs=("keypoints",)
    )
    message_steps: int = setting(
        1, "Rounds of message passing between keypoints.", at_least=0, needs=("keypoint_encoder", "gnn")
    )
    hidden_sizes: tuple[int, ...] = setting(
        (256, 256), "The widths of the hidden layers.", at_least=1, at_most=100_000, flags=Flag.NETWORK
    )
    activation: Activation = setting(
        "relu",
        "The hidden layers' activation; leaky_relu has a slope of 0.2.",
        flags=Flag.NETWORK,
        **_WITH_HIDDEN_LAYERS,
    )
    norm: Literal["none", "layer", "layer_tf1", "batch"] = setting(
        "none",
        "Normalization before each hidden activation; layer_tf1 has an epsilon of 1e-12.",
        flags=Flag.NETWORK,
        **_WITH_HIDDEN_LAYERS,
    )
    acting_path: Literal["auto", "session"] = setting(
        "auto", "auto runs small policies in NumPy; session always uses TensorFlow.", flags=_TUNED
    )
    precision: Literal["float32", "bfloat16"] = setting(
        "float32", "The dtype of the hidden layers' arithmetic; weights and losses stay float32.", **_WITH_HIDDEN_LAYERS
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in self.log_info:
            if key in ("step", "return", "length"):
                raise InputError(f"log_info names {key!r}, but episodes.csv has a column for that. Rename it.")
        if len(set(self.info_keys)) < len(self.info_keys):
            raise InputError(f"info_keys is {quoted(list(self.info_keys))}, which names a key twice. Name each once.")

    @property
    def has_eval_env(self) -> bool:
        return self.env != NO_ENV or self.eval_env is not None

    @property
    def evaluates(self) -> bool:
        return self.has_eval_env and self.eval_episodes > 0


@dataclass(frozen=True, kw_only=True)
class OnlineSettings(AgentSettings):
    """The settings of algorithms that act in an environment while they learn."""

    num_envs: int = setting(1, "Parallel environments per worker.", at_least=1, at_most=100_000)
    env_processes: int | None = setting(
        None,
        "Subprocesses that step the environments; 0 uses no subprocess, none chooses automatically.",
        at_least=0,
        flags=_RESOURCE | Flag.AUTOMATIC,
    )
    restore_env: bool = setting(True, "Restore episodes on resume; disable for real hardware.", flags=_RESOURCE)
    normalize_reward: bool = setting(
        False, "Divide rewards by the running standard deviation of the discounted return.", flags=Flag.NETWORK
    )
    normalize_reward_gamma: float | None = setting(
        None, "The discount of that return; none uses gamma.", at_least=0, at_most=1, needs=("normalize_reward",)
    )
    terminal_on_time_limit: bool = setting(False, "Treat a time limit as a termination, as older RL code did.")
    terminal_on_life_loss: bool = setting(
        False,
        "Treat a lost life as a termination; logged scores are still per game.",
        needs=("atari_preprocessing",),
        or_needs=("wrappers",),
    )
    workers: int = setting(
        0,
        "Ray workers, each with its own environments; 0 runs without Ray.",
        at_least=0,
        at_most=10_000,
        flags=Flag.SWITCH,
    )
    worker_backend: Literal["ray", "in_process"] = setting(
        "ray", "in_process runs the workers without Ray, for debugging.", needs=("workers",), flags=_RESOURCE
    )
    worker_timeout: float = setting(
        600, "Seconds after which an unresponsive worker is restarted.", above=0, **_WITH_RAY
    )
    worker_restarts: int = setting(3, "The limit on consecutive restarts of one worker.", at_least=0, **_WITH_RAY)
    worker_resources: dict[str, Any] = setting(
        {},
        "The Ray resources of each worker, such as {CPU: 2, GPU: 0.25}.",
        needs=("workers",),
        flags=_RESOURCE,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, amount in self.worker_resources.items():
            meant = name.upper().removeprefix("NUM_").rstrip("S")
            if meant in ("CPU", "GPU") and name != meant:
                raise InputError(f"worker_resources has {name}, which Ray reads as a custom resource. Write {meant}.")
            if type(amount) not in (int, float) or not 0 <= amount < math.inf or (amount > 1 and amount % 1):
                raise InputError(
                    f"worker_resources asks for {quoted(amount)} of {shorten(name)}. "
                    "Use a whole number, or a fraction below 1."
                )
        if (self.env_processes or 0) > self.num_envs:
            raise InputError(f"env_processes={self.env_processes} is more than there are environments. Raise num_envs.")

    @property
    def all_envs(self) -> int:
        """The number of environments over all workers."""
        return self.num_envs * max(self.workers, 1)
