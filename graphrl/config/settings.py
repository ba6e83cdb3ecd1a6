"""The settings that algorithms share. Each algorithm's own stand in its file."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from graphrl.config.fields import block_on, default, fields_of, offered, plain, replaced_by, setting
from graphrl.errors import InputError
from graphrl.schedules import Schedule

Activation = Literal["relu", "tanh", "elu", "gelu", "silu", "leaky_relu"]
Initializer = Literal["fan_in", "xavier", "kaiming", "orthogonal"]

NO_ENV = "none"
_WITH_HIDDEN_LAYERS = {"needs": ("hidden_sizes",), "or_needs": "critic_hidden_sizes"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What every run has. Step counts are environment transitions, summed over all environments."""

    algo: str = setting("sac", "The algorithm's name, or FILE.py:Class.")
    env: str = setting("Pendulum-v1", "A gymnasium id, module:ID or FILE.py:Class.")
    env_kwargs: dict[str, Any] = setting({}, "Arguments for the environment's constructor.")
    max_episode_steps: int | None = setting(None, "A time limit in place of the environment's own.", at_least=1)
    frame_stack: int = setting(1, "Observe this many of the latest observations, along a new first axis.", at_least=1)
    atari_preprocessing: bool = setting(False, "No-op starts, a frame skip of 4, and grey 84x84 frames.")
    seed: int = setting(0, "The source of all randomness in the run.", at_least=0)
    total_timesteps: int = setting(1_000_000, "How long to train.", at_least=1)
    init_from: str | None = setting(None, "A run folder or checkpoint whose weights this run starts from.")

    device: str = setting("auto", "Where the learner runs: auto, cpu, gpu or gpu:N.")
    learner_path: Literal["auto", "plain", "xla"] = setting("auto", "Plain ops, or an XLA-compiled loop of updates.")
    intra_op_threads: int | None = setting(None, "Threads within one op; none picks by the path.", at_least=1)
    inter_op_threads: int | None = setting(None, "Ops that run at once; none picks by the path.", at_least=1)

    log_freq: int = setting(1000, "Steps between rows of progress.csv; 0 writes only the last.", at_least=0)
    tensorboard: bool = setting(True, "Write TensorBoard events.")
    eval_freq: int = setting(10_000, "Steps between evaluations; 0 evaluates only at the end.", at_least=0)
    eval_episodes: int = setting(10, "Episodes in an evaluation.", at_least=1)
    eval_env: str | None = setting(None, "Another environment to evaluate in, with the same spaces.")
    eval_env_kwargs: dict[str, Any] = setting({}, "Its arguments; without eval_env they are laid over env_kwargs.")
    eval_max_episode_steps: int | None = setting(
        None, "The evaluation's time limit; none takes the usual one, or 10,000 if there is none.", at_least=1
    )
    checkpoint_freq: int = setting(100_000, "Steps between checkpoints; 0 turns these off.", at_least=0)
    checkpoint_minutes: float = setting(10, "Minutes between checkpoints; 0 turns these off.", at_least=0)

    gamma: float = setting(0.99, "The discount per step.", at_least=0, at_most=1)
    learning_rate: Schedule = setting(3e-4, "Adam's step size, for each loss without one of its own.", at_least=0)
    adam_epsilon: float = setting(1e-8, "Adam's epsilon, as in the paper's Algorithm 1 and in PyTorch.", above=0)
    batch_size: int = setting(256, "Items in one update.", at_least=1)
    max_grad_norm: float | None = setting(None, "Clip the gradient to this global norm.", above=0)
    weight_decay: float = setting(0, "Adds weight_decay / 2 times the squared kernels to each loss.", at_least=0)
    normalize_obs: bool = setting(False, "Standardize real observations by running statistics, clipped to 10.")
    reward_clip: float | None = setting(None, "Clip each training reward to this size, before scaling.", above=0)
    reward_scale: float = setting(1, "Multiply each training reward by this.", above=0, unless="normalize_reward")

    encoder: str = setting(
        "auto", "What reads observations: auto, flat, small_cnn, nature_cnn, conv1d or FILE.py:Name."
    )
    encoders: dict[str, Any] = setting({}, "Other encoders for single keys of a Dict observation.")
    keypoints: str | None = setting(None, "A folder that the keypoints command wrote; its frozen model reads images.")
    keypoint_encoder: Literal["cnn", "gnn"] = setting("cnn", "What reads the keypoints.", needs=("keypoints",))
    keypoint_threshold: float = setting(
        0.2, "A keypoint's mask is where its heatmap passes this.", above=0, below=1, needs=("keypoints",)
    )
    message_steps: int = setting(
        1, "Rounds of messages between keypoints.", at_least=0, needs=("keypoint_encoder", "gnn")
    )
    hidden_sizes: tuple[int, ...] = setting((256, 256), "The widths of the hidden layers.", at_least=1)
    activation: Activation = setting("relu", "The hidden layers' activation.", **_WITH_HIDDEN_LAYERS)
    initializer: Initializer = setting("fan_in", "How kernels start; fan_in is PyTorch's default.")
    norm: Literal["none", "layer", "batch"] = setting(
        "none", "Normalization before each hidden activation.", **_WITH_HIDDEN_LAYERS
    )
    precision: Literal["float32", "bfloat16"] = setting(
        "float32", "The hidden layers' arithmetic. Weights and losses stay float32.", **_WITH_HIDDEN_LAYERS
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", self.device.lower())
        if not re.fullmatch(r"auto|cpu|gpu(:\d+)?", self.device):
            raise InputError(f"device is {self.device!r}, but must be auto, cpu, gpu or gpu:N.")
        if self.env == NO_ENV and self.env_kwargs:
            raise InputError("env_kwargs has no effect without an environment. Add --env, or leave it out.")
        if self.norm == "batch" and self.batch_size < 2:
            raise InputError("Batch norm needs a batch_size of at least 2. Raise it, or set norm to layer.")

    @property
    def evaluates(self) -> bool:
        return self.env != NO_ENV or self.eval_env is not None

    def plain(self) -> dict[str, Any]:
        """Every setting that has an effect, as a config file spells it."""
        values, fields = vars(self), fields_of(type(self))
        return {key: plain(values[key]) for key in offered(type(self)) if not block_on(key, fields, values)}

    def for_loss(self, loss: str, key: str) -> Any:
        """A loss's own value of a setting, such as `critic_learning_rate`, or else the common one."""
        own = getattr(self, f"{loss}_{key}", None)
        return getattr(self, key) if own is None else own


@dataclass(frozen=True, kw_only=True)
class OnlineSettings(Settings):
    """What algorithms that act while they learn have."""

    num_envs: int = setting(1, "Environments that step together, on each worker.", at_least=1)
    env_processes: int = setting(0, "Subprocesses that share those environments; 0 uses none.", at_least=0)
    restore_env: bool = setting(True, "Restore episodes on resume. Turn it off for real hardware.")
    normalize_reward: bool = setting(False, "Divide rewards by the running deviation of the discounted return.")
    terminal_on_time_limit: bool = setting(False, "Learn as if a time limit were a termination, as older code did.")
    terminal_on_life_loss: bool = setting(
        False, "A lost life ends the agent's episode; scores stay those of whole games.", needs=("atari_preprocessing",)
    )
    workers: int = setting(0, "Ray actors with environments of their own; 0 uses no Ray.", at_least=0)
    worker_backend: Literal["ray", "in_process"] = setting(
        "ray", "in_process runs the same workers without Ray, for debugging.", needs=("workers",)
    )
    worker_timeout: float = setting(
        600, "Seconds after which a silent worker is replaced.", above=0, needs=("worker_backend", "ray")
    )
    worker_restarts: int = setting(
        3, "How often in a row one worker may be replaced.", at_least=0, needs=("worker_backend", "ray")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.env_processes > self.num_envs:
            raise InputError(f"env_processes={self.env_processes} is more than there are environments. Raise num_envs.")

    @property
    def all_envs(self) -> int:
        return self.num_envs * max(self.workers, 1)


@dataclass(frozen=True, kw_only=True)
class RolloutSettings(OnlineSettings):
    """What algorithms that learn from fresh rollouts have."""

    env: str = default("CartPole-v1")
    batch_size: int = default(64)
    adam_epsilon: float = default(1e-5)
    max_grad_norm: float | None = default(0.5)
    hidden_sizes: tuple[int, ...] = default((64, 64))
    activation: Activation = default("tanh")
    initializer: Initializer = default("orthogonal")
    worker_mode: Literal["gradients", "rollouts"] = setting(
        "gradients", "What workers send: each minibatch's gradient, or their rollouts.", needs=("workers",)
    )
    rollout_steps: int = setting(2048, "Steps of each environment between updates.", at_least=1)
    n_epochs: int = setting(10, "Passes over each rollout.", at_least=1)
    gae_lambda: float = setting(0.95, "The advantage estimate's lambda.", at_least=0, at_most=1)
    normalize_advantage: bool = setting(True, "Standardize the advantages of each minibatch.")
    target_kl: float | None = setting(None, "Skip the remaining epochs once one's mean KL is above this.", above=0)
    value_updates: int = setting(1, "Updates of the value for each update of the policy.", at_least=1)
    lstm_size: int = setting(0, "The width of an LSTM before the hidden layers; 0 has none.", at_least=0)
    sequence_length: int = setting(16, "The steps through which its gradient flows.", at_least=1, needs=("lstm_size",))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.workers and self.worker_mode == "gradients" and self.learner_path == "xla":
            raise InputError(
                "learner_path=xla has no effect while the workers compute the gradients. "
                "Set learner_path to auto, or worker_mode to rollouts."
            )
        if self.target_kl and self.n_epochs == 1:
            raise InputError("target_kl has no effect without a second epoch to skip. Raise n_epochs, or leave it out.")
        for key in ("rollout_steps", "batch_size"):
            if self.lstm_size and getattr(self, key) % self.sequence_length:
                raise InputError(
                    f"{key}={getattr(self, key)} does not divide into sequences of {self.sequence_length} steps. "
                    f"Change {key} or sequence_length."
                )


@dataclass(frozen=True, kw_only=True)
class TargetSettings(Settings):
    """What algorithms with target networks have."""

    tau: float = setting(0.005, "The share of main in each move of the targets; 1 copies.", above=0, at_most=1)
    target_period: int = setting(1, "Updates between moves of the targets.", at_least=1)


@dataclass(frozen=True, kw_only=True)
class OfflineSettings(TargetSettings):
    """What algorithms that learn from a dataset have. Their step counts are updates."""

    env: str = default(NO_ENV)
    dataset: str | None = setting(None, "An .npz or HDF5 file, or a local Minari dataset's folder or id.")
    behaviour: Literal["auto", "logged", "probabilities"] = setting(
        "auto", "What stands for the data's policy: its actions, or its stored or counted probabilities."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in () if self.evaluates else ("eval_freq", "eval_episodes", "eval_env_kwargs"):
            if getattr(self, key) not in (0, fields_of(type(self))[key].default):
                raise InputError(f"{key} has no effect without an environment. Add --env, or leave it out.")


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(TargetSettings, OnlineSettings):
    """What algorithms that learn from a replay have."""

    buffer_size: int = setting(1_000_000, "The replay's capacity in steps.", at_least=1)
    checkpoint_replay: bool = setting(True, "Save the replay in checkpoints; without it a resume is not exact.")
    learning_starts: int = setting(1000, "Steps before the first update.", at_least=0)
    random_steps: int | None = setting(
        None, "Steps of uniformly random actions; none is learning_starts, or 0 with init_from.", at_least=0
    )
    train_freq: int = setting(1, "Steps between bursts of updates.", at_least=1)
    gradient_steps: int = setting(1, "Updates in each burst.", at_least=1, unless="samples_per_insert")
    train_after_episode: bool = setting(False, "Hold the bursts back until an episode ends.", unless="workers")
    samples_per_insert: float | None = setting(None, "Sizes the bursts so that each item is drawn this often.", above=0)
    n_step: int = setting(1, "Rewards summed before bootstrapping.", at_least=1, at_most=1000)
    action_repeat: int = setting(1, "Hold each action for this many steps; each is stored.", at_least=1)
    prioritized: bool = setting(False, "Draw items in proportion to their TD error.")
    priority_alpha: float = setting(0.6, "The priority's exponent.", at_least=0, at_most=1, needs=("prioritized",))
    priority_beta: Schedule = setting(
        [[0, 0.4], ["100%", 1]], "The importance weights' exponent.", at_least=0, at_most=1, needs=("prioritized",)
    )
    priority_epsilon: float = setting(1e-6, "Added to each absolute error.", above=0, needs=("prioritized",))
    worker_mode: Literal["pipelined", "free_running"] = setting(
        "pipelined", "Rounds in lockstep, which repeat exactly, or never waiting for a slow worker.", needs=("workers",)
    )
    block_steps: int = setting(
        50,
        "Steps of each environment in a worker's block; it gets new weights for each.",
        at_least=1,
        needs=("workers",),
    )
    exploration_ladder: bool = setting(False, "Give each environment its own, log-spaced amount of exploration.")
    exploit_envs: int = setting(0, "How many of all the environments do not explore at all.", at_least=0)
    noisy_layers: int = setting(0, "How many of the acting network's last hidden layers are noisy.", at_least=0)
    noisy_sigma: float = setting(0.5, "Their first noise scale, times sqrt(fan in).", above=0, needs=("noisy_layers",))
    noisy_evaluation: bool = setting(False, "Leave their noise on in evaluations.", needs=("noisy_layers",))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.buffer_size < self.batch_size:
            raise InputError(
                f"buffer_size={self.buffer_size} cannot hold one batch of {self.batch_size}. "
                "Raise buffer_size or lower batch_size."
            )
        if self.exploit_envs >= self.all_envs:
            raise InputError(f"exploit_envs={self.exploit_envs} leaves no environment to explore. Raise num_envs.")
        if self.exploration_ladder and self.all_envs - self.exploit_envs < 2:
            raise InputError(
                "Of exploring environments, a ladder needs 2. Raise num_envs, or turn exploration_ladder off."
            )
        if self.noisy_layers > len(self.hidden_sizes):
            raise InputError(
                f"noisy_layers={self.noisy_layers}, but there are {len(self.hidden_sizes)} hidden layers. "
                "Lower noisy_layers or lengthen hidden_sizes."
            )


@dataclass(frozen=True, kw_only=True)
class SequenceSettings(ReplaySettings):
    """What algorithms that replay sequences have. Their `batch_size` counts sequences."""

    sequence_length: int = setting(8, "The trained steps in a sequence.", at_least=1)
    sequence_period: int | None = setting(
        None, "Steps between the starts of sequences; none is their length.", at_least=1
    )
    burn_in: int = setting(0, "Steps before the trained ones that only warm the recurrent state.", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.sequence_period or 0) > self.sequence_length:
            raise InputError("A sequence_period above sequence_length would leave steps out. Lower sequence_period.")


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(ReplaySettings):
    """What replay algorithms with an actor and a critic have."""

    learning_starts: int = default(5000)
    learning_rate: Schedule = replaced_by("actor_learning_rate", "critic_learning_rate")
    actor_learning_rate: Schedule | None = setting(None, "The actor's own learning rate.", at_least=0)
    critic_learning_rate: Schedule | None = setting(None, "The critic's own learning rate.", at_least=0)
    critic_weight_decay: float | None = setting(None, "The critic's own weight decay.", at_least=0)
    critic_hidden_sizes: tuple[int, ...] | None = setting(None, "The critic's own hidden layers.", at_least=1)
    critic_initializer: Initializer | None = setting(None, "The initializer of the critic's hidden layers.")
    critic_action_layers: int = setting(1, "How many of the critic's first layers read the action.", at_least=1)
    critic_action_scale: float = setting(1, "The critic reads actions from minus this to plus this.", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        layers = len(self.hidden_sizes if self.critic_hidden_sizes is None else self.critic_hidden_sizes)
        if self.critic_initializer and not layers:
            raise InputError("critic_initializer has no effect on a critic without hidden layers. Leave it out.")
        if self.critic_action_layers > max(layers, 1):
            raise InputError(
                f"critic_action_layers={self.critic_action_layers}, but the critic has {layers} hidden layers. "
                "Lower critic_action_layers."
            )
