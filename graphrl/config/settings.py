"""The settings that every run, every agent and every acting agent has. `training.py` has each kind of training's."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from graphrl.config.fields import Flag, block_on, changed, fields_of, plain, setting
from graphrl.config.wrappers import Wrappers
from graphrl.core.errors import InputError
from graphrl.core.schedules import Schedule

Activation = Literal[
    "relu", "tanh", "elu", "gelu", "silu", "leaky_relu", "leaky_relu_0.01", "selu", "sigmoid", "softplus"
]
Initializer = Literal["fan_in", "xavier", "kaiming", "orthogonal"]

NO_ENV = "none"
_RESOURCE = Flag.RESUMABLE | Flag.INCIDENTAL
_TUNED = Flag.AUTOMATIC | Flag.PER_RUN | Flag.INCIDENTAL
_OWN_LAYERS = ("critic_hidden_sizes", "value_hidden_sizes", "policy_hidden_sizes", "advantage_hidden_sizes")
_WITH_HIDDEN_LAYERS = {"needs": ("hidden_sizes",), "or_needs": _OWN_LAYERS}
_WITH_ADAM, _WITH_RMSPROP = {"needs": ("optimizer", "adam")}, {"needs": ("optimizer", "rmsprop")}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What every run has. Step counts are environment transitions, summed over all environments."""

    algo: str = setting("sac", "The algorithm's name, or FILE.py:Class.", flags=Flag.CODE | Flag.NETWORK)
    env: str = setting(
        "Pendulum-v1",
        "A gymnasium id, gym:ID, module:ID, FILE.py:ID or FILE.py:Class.",
        flags=Flag.CODE | Flag.INHERITED | Flag.INCIDENTAL,
    )
    env_kwargs: dict[str, Any] = setting({}, "Arguments for the environment's constructor.", flags=Flag.ENV)
    env_backend: Literal["auto", "python", "native", "envpool"] = setting(
        "auto",
        "What steps the environments: Python, their own native batch, or EnvPool.",
        flags=Flag.ENV | Flag.AUTOMATIC,
    )
    env_python: str | None = setting(
        None, "Another Python interpreter, which runs the environments.", flags=Flag.ENV | Flag.RESUMABLE
    )
    wrappers: Wrappers = setting(
        [], "Classes to wrap the environment in, innermost first, with their arguments.", flags=Flag.ENV
    )
    include_files: tuple[str, ...] = setting(
        [], "Files, folders or patterns beside your code that travel with it.", flags=Flag.INCIDENTAL
    )
    max_episode_steps: int | None = setting(
        None, "A time limit in place of the environment's own.", at_least=1, flags=Flag.ENV
    )
    frame_stack: int = setting(
        1,
        "Observe this many of the latest observations, along a new first axis.",
        at_least=1,
        at_most=10_000,
        flags=Flag.ENV,
    )
    atari_preprocessing: bool = setting(
        False, "No-op starts, a frame skip of 4, and grey 84x84 frames.", flags=Flag.ENV
    )
    seed: int = setting(0, "The source of all randomness in the run.", at_least=0, flags=Flag.PER_RUN | Flag.INCIDENTAL)
    total_timesteps: int = setting(1_000_000, "How long to train.", at_least=1, flags=Flag.MONITORING | Flag.RESUMABLE)
    init_from: str | None = setting(
        None, "A run, a checkpoint or an .npz file whose weights this run starts from.", flags=Flag.PATH | Flag.WEIGHTS
    )

    device: str = setting("auto", "Where the learner runs: auto, cpu, gpu or gpu:N.", flags=_RESOURCE | Flag.PER_RUN)
    tf32: bool = setting(
        False, "On a GPU that has it, multiply float32 with 10 bits of precision, which is faster.", flags=Flag.PER_RUN
    )
    learner_path: Literal["auto", "plain", "xla"] = setting(
        "auto", "Plain ops, or an XLA-compiled loop of updates.", flags=_TUNED
    )
    intra_op_threads: int | None = setting(
        None, "Threads within one op; none picks by the path.", at_least=1, flags=_TUNED
    )
    inter_op_threads: int | None = setting(
        None, "Ops that run at once; none picks by the path.", at_least=1, flags=_TUNED | Flag.RESUMABLE
    )

    log_freq: int = setting(
        1000, "Steps between rows of progress.csv; 0 writes only the last.", at_least=0, flags=Flag.REPORTING
    )
    tensorboard: bool = setting(True, "Write TensorBoard events.", flags=Flag.REPORTING)
    checkpoint_freq: int = setting(
        100_000, "Steps between checkpoints; 0 turns these off.", at_least=0, flags=Flag.REPORTING
    )
    checkpoint_minutes: float = setting(
        10, "Minutes between checkpoints; 0 turns these off.", at_least=0, flags=Flag.REPORTING
    )
    keep_checkpoints: int = setting(2, "How many of the newest stay.", at_least=2, flags=Flag.REPORTING)

    learning_rate: Schedule = setting(
        3e-4, "The step size, for each loss without one of its own.", at_least=0, flags=Flag.INHERITED
    )
    optimizer: Literal["adam", "rmsprop", "sgd"] = setting("adam", "What turns each loss's gradient into a step.")
    optimizer_convention: Literal["pytorch", "tf1"] = setting(
        "pytorch", "Whose epsilon, and whose first mean square in RMSProp.", needs=("optimizer", "adam", "rmsprop")
    )
    adam_betas: tuple[float, ...] = setting(
        (0.9, 0.999), "The decay of Adam's two moments.", at_least=0, below=1, **_WITH_ADAM
    )
    adam_epsilon: float = setting(1e-8, "Adam's epsilon.", above=0, **_WITH_ADAM)
    rmsprop_decay: float = setting(0.99, "The decay of RMSProp's mean square.", at_least=0, below=1, **_WITH_RMSPROP)
    rmsprop_epsilon: float = setting(1e-5, "RMSProp's epsilon.", above=0, **_WITH_RMSPROP)
    sgd_momentum: float = setting(0, "SGD's momentum.", at_least=0, below=1, needs=("optimizer", "sgd"))
    max_grad_norm: float | None = setting(None, "Clip the gradient to this global norm.", above=0)
    weight_decay: float = setting(0, "Adds weight_decay / 2 times the squared kernels to each loss.", at_least=0)
    initializer: Initializer = setting("fan_in", "How kernels start; fan_in is PyTorch's default.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", self.device.lower())
        if not re.fullmatch(r"auto|cpu|gpu(:\d+)?", self.device):
            raise InputError(f"device is {self.device!r}, but must be auto, cpu, gpu or gpu:N.")
        if self.env == NO_ENV and self.env_kwargs:
            raise InputError("env_kwargs has no effect without an environment. Add --env, or leave it out.")
        for key in changed(self, ("env_python", "wrappers")) if self.env == NO_ENV and not self.has_eval_env else ():
            raise InputError(f"{key} has no effect without an environment. Add --env, or leave it out.")
        if self.env_python and os.sep in self.env_python:  # Not resolved: a virtual environment's python is a link.
            object.__setattr__(self, "env_python", str(Path(self.env_python).expanduser().absolute()))
        for pattern in self.include_files:
            if Path(pattern).is_absolute() or ".." in Path(pattern).parts or not Path(pattern).parts:
                raise InputError(
                    f"include_files has {pattern!r}. Name what lies within your code's folder, from there."
                )
            if any("**" in part and part != "**" for part in Path(pattern).parts):
                raise InputError(f"include_files has {pattern!r}. Let ** stand alone, as in **/*.json.")
        if len(self.adam_betas) != 2:
            raise InputError(f"adam_betas is {list(self.adam_betas)}, but must be two numbers, such as [0.9, 0.999].")

    @property
    def has_eval_env(self) -> bool:
        return False

    @property
    def evaluates(self) -> bool:
        return False

    @property
    def logged_info(self) -> tuple[str, ...]:
        return ()

    @property
    def data_source(self) -> str:
        """The environment or dataset that the run learns from."""
        return self.env

    @property
    def worker_count(self) -> int:
        return 0

    @property
    def uses_ray(self) -> bool:
        return False

    def plain(self) -> dict[str, Any]:
        """Every setting that has an effect, as a config file spells it."""
        values, fields = vars(self), fields_of(type(self))
        return {key: plain(values[key]) for key in fields if not block_on(key, fields, values)}

    def for_loss(self, loss: str, key: str) -> Any:
        """A loss's own value of a setting, such as `critic_learning_rate`, or else the common one."""
        own = getattr(self, f"{loss}_{key}", None)
        return getattr(self, key) if own is None else own


@dataclass(frozen=True, kw_only=True)
class AgentSettings(Settings):
    """What every agent has: evaluations, rewards and networks."""

    eval_freq: int = setting(
        10_000, "Steps between evaluations; 0 evaluates only at the end.", at_least=0, flags=Flag.REPORTING
    )
    eval_episodes: int = setting(
        10, "Episodes in an evaluation; 0 turns evaluation off.", at_least=0, flags=Flag.REPORTING
    )
    eval_env: str | None = setting(
        None, "Another environment to evaluate in, with the same spaces.", flags=Flag.MONITORING | Flag.CODE
    )
    eval_env_kwargs: dict[str, Any] = setting(
        {}, "Its arguments; without eval_env they are laid over env_kwargs.", flags=Flag.MONITORING
    )
    eval_max_episode_steps: int | None = setting(
        None,
        "The evaluation's time limit; none takes the usual one, or 10,000 if there is none.",
        at_least=1,
        flags=Flag.MONITORING,
    )
    log_info: tuple[str, ...] = setting(
        [], "Keys of an episode's last info to log, as is_success is unasked.", flags=Flag.REPORTING
    )

    gamma: float = setting(0.99, "The discount per step.", at_least=0, at_most=1, flags=Flag.INHERITED)
    normalize_obs: bool = setting(False, "Standardize real observations by running statistics.", flags=Flag.NETWORK)
    obs_clip: float | None = setting(
        None,
        "Clip real observations to this size, after that; none is 10 with normalize_obs.",
        above=0,
        flags=Flag.NETWORK,
    )
    reward_clip: float | None = setting(
        None, "Clip each training reward to this size, before scaling.", above=0, flags=Flag.INHERITED
    )
    reward_scale: float = setting(1, "Multiply each training reward by this.", above=0, unless="normalize_reward")

    encoder: str = setting(
        "auto",
        "What reads observations: auto, flat, small_cnn, nature_cnn, conv1d or FILE.py:Name.",
        flags=Flag.NETWORK | Flag.CODE,
    )
    encoders: dict[str, Any] = setting({}, "Other encoders for single keys of a Dict observation.", flags=Flag.NETWORK)
    keypoints: str | None = setting(
        None,
        "A folder that the keypoints command wrote; its frozen model reads images.",
        flags=Flag.PATH | Flag.WEIGHTS | Flag.SWITCH,
    )
    keypoint_encoder: Literal["cnn", "gnn"] = setting("cnn", "What reads the keypoints.", needs=("keypoints",))
    keypoint_threshold: float = setting(
        0.2, "A keypoint's mask is where its heatmap passes this.", above=0, below=1, needs=("keypoints",)
    )
    message_steps: int = setting(
        1, "Rounds of messages between keypoints.", at_least=0, needs=("keypoint_encoder", "gnn")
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
        "auto",
        "Whether small policies act by NumPy calls derived from their graph, or all in the session.",
        flags=_TUNED,
    )
    precision: Literal["float32", "bfloat16"] = setting(
        "float32", "The hidden layers' arithmetic. Weights and losses stay float32.", **_WITH_HIDDEN_LAYERS
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in {"step", "return", "length"}.intersection(self.log_info):
            raise InputError(f"log_info names {key!r}, which episodes.csv has a column for. Rename it in a wrapper.")

    @property
    def has_eval_env(self) -> bool:
        return self.env != NO_ENV or self.eval_env is not None

    @property
    def evaluates(self) -> bool:
        return self.has_eval_env and self.eval_episodes > 0

    @property
    def logged_info(self) -> tuple[str, ...]:
        return self.log_info

    @property
    def evaluation_epsilon(self) -> float:
        """The share of random actions in evaluations."""
        return 0

    @property
    def image_encoder(self) -> tuple[str, str] | None:
        """The setting that names a pretrained encoder for images, and that encoder's class as `module:Name`."""
        return ("keypoints", "graphrl.keypoints.encoder:KeypointEncoder") if self.keypoints else None


@dataclass(frozen=True, kw_only=True)
class OnlineSettings(AgentSettings):
    """What algorithms that act while they learn have."""

    num_envs: int = setting(1, "Environments that step together, on each worker.", at_least=1, at_most=100_000)
    env_processes: int | None = setting(
        None,
        "Processes that share those environments; 0 starts none, and none picks by the cores.",
        at_least=0,
        flags=_RESOURCE | Flag.AUTOMATIC,
    )
    restore_env: bool = setting(True, "Restore episodes on resume. Turn it off for real hardware.", flags=_RESOURCE)
    normalize_reward: bool = setting(
        False, "Divide rewards by the running deviation of the discounted return.", flags=Flag.NETWORK
    )
    terminal_on_time_limit: bool = setting(False, "Learn as if a time limit were a termination, as older code did.")
    terminal_on_life_loss: bool = setting(
        False, "A lost life ends the agent's episode; scores stay those of whole games.", needs=("atari_preprocessing",)
    )
    workers: int = setting(
        0, "Ray actors with environments of their own; 0 uses no Ray.", at_least=0, at_most=10_000, flags=Flag.SWITCH
    )
    worker_backend: Literal["ray", "in_process"] = setting(
        "ray", "in_process runs the same workers without Ray, for debugging.", needs=("workers",), flags=_RESOURCE
    )
    worker_timeout: float = setting(
        600,
        "Seconds after which a silent worker is replaced.",
        above=0,
        needs=("worker_backend", "ray"),
        flags=_RESOURCE,
    )
    worker_restarts: int = setting(
        3,
        "How often in a row one worker may be replaced.",
        at_least=0,
        needs=("worker_backend", "ray"),
        flags=_RESOURCE,
    )
    worker_resources: dict[str, Any] = setting(
        {},
        "What each worker asks Ray for, as in {CPU: 2, GPU: 0.25}.",
        needs=("worker_backend", "ray"),
        flags=_RESOURCE,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, amount in self.worker_resources.items():
            if (known := {"cpu": "CPU", "gpu": "GPU"}.get(name.lower().removeprefix("num_").rstrip("s"), name)) != name:
                raise InputError(f"worker_resources has {name}, which Ray would take for a custom one. Write {known}.")
            if type(amount) not in (int, float) or not 0 <= amount < math.inf or (amount > 1 and amount % 1):
                raise InputError(
                    f"worker_resources asks for {amount!r} of {name}. Give a whole number, or a share below 1."
                )
        if (self.env_processes or 0) > self.num_envs:
            raise InputError(f"env_processes={self.env_processes} is more than there are environments. Raise num_envs.")

    @property
    def all_envs(self) -> int:
        return self.num_envs * max(self.workers, 1)

    @property
    def worker_count(self) -> int:
        return self.workers

    @property
    def uses_ray(self) -> bool:
        return self.workers > 0 and self.worker_backend == "ray"
