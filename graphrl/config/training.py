"""The settings of each kind of training: from rollouts, from a dataset, from a replay buffer, and from frames."""

import functools
from dataclasses import dataclass
from typing import Literal

from graphrl.config.fields import Flag, default, keys_with, setting
from graphrl.config.settings import NO_ENV, Activation, AgentSettings, Initializer, OnlineSettings, Settings
from graphrl.core.errors import InputError
from graphrl.core.schedules import Schedule


@dataclass(frozen=True, kw_only=True)
class RolloutSettings(OnlineSettings):
    """The settings of on-policy algorithms, which learn from fresh rollouts."""

    env: str = default("CartPole-v1")
    adam_epsilon: float = default(1e-5)
    max_grad_norm: float | None = default(0.5)
    hidden_sizes: tuple[int, ...] = default((64, 64))
    activation: Activation = default("tanh")
    initializer: Initializer = default("orthogonal")
    worker_mode: Literal["auto", "gradients", "rollouts"] = setting(
        "auto",
        "What workers send: gradients, or rollouts, which auto picks for a CNN if only the learner has a GPU.",
        needs=("workers",),
        flags=Flag.AUTOMATIC,
    )
    balance_minibatches: bool = setting(
        True,
        "Take equally many steps from each worker for a minibatch, if its size allows.",
        needs=("workers",),
        flags=Flag.AUTOMATIC,
    )
    rollout_steps: int = setting(2048, "Steps per environment in each rollout.", at_least=1)
    batch_size: int | None = setting(64, "The minibatch size in steps; none uses the whole rollout.", at_least=1)
    n_epochs: int = setting(10, "Passes over each rollout.", at_least=1)
    gae_lambda: float = setting(0.95, "The lambda of generalized advantage estimation.", at_least=0, at_most=1)
    normalize_advantage: bool = setting(True, "Standardize the advantages of each minibatch.")
    unbiased_advantage_std: bool = setting(
        False, "Divide the advantages' variance by n - 1, as PyTorch does.", needs=("normalize_advantage",)
    )
    schedule_before_rollout: bool = setting(False, "Evaluate schedules at the start of the rollout, not its end.")
    lstm_size: int = setting(0, "The width of an LSTM before the hidden layers; 0 disables it.", at_least=0)
    sequence_length: int = setting(
        16, "The steps of backpropagation through the LSTM.", at_least=1, needs=("lstm_size",)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.averages_gradients and self.learner_path == "xla" and not self.splits_evenly:
            raise InputError(
                "learner_path=xla would compile for each size of a worker's share of a minibatch. Make batch_size a "
                "multiple of workers, with balance_minibatches on, or set learner_path to auto."
            )
        if self.norm == "batch":
            raise InputError(
                "Batch norm makes the trained policy differ from the one that acted, so the first ratio of their "
                "probabilities is not 1. Set norm to layer or none."
            )
        if self.lstm_size:
            self._check_sequences()

    def _check_sequences(self) -> None:
        for key, steps in (("rollout_steps", self.rollout_steps), ("batch_size", self.minibatch_steps)):
            if steps % self.sequence_length:
                raise InputError(
                    f"{key}={steps} does not divide into sequences of {self.sequence_length} steps. "
                    f"Change {key} or sequence_length."
                )

    @property
    def minibatch_steps(self) -> int:
        return self.batch_size or self.rollout_steps * self.all_envs

    @property
    def splits_evenly(self) -> bool:
        """Whether every worker contributes the same number of items to each minibatch."""
        items = self.minibatch_steps // (self.sequence_length if self.lstm_size else 1)
        return self.workers <= 1 or (self.balance_minibatches and items % self.workers == 0)

    @property
    def averages_gradients(self) -> bool:
        return self.workers > 0 and self.worker_mode in ("auto", "gradients")


@dataclass(frozen=True, kw_only=True)
class OffPolicySettings(AgentSettings):
    """The settings of algorithms that sample stored transitions and keep target networks."""

    batch_size: int = setting(256, "The minibatch size of each update.", at_least=1)
    tau: float = setting(0.005, "The Polyak coefficient of the target networks; 1 is a hard copy.", above=0, at_most=1)
    target_period: int = setting(1, "Gradient updates between target network updates.", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.norm == "batch" and self.batch_size < 2:
            raise InputError("Batch norm needs a batch_size of at least 2. Raise it, or set norm to layer.")


@dataclass(frozen=True, kw_only=True)
class OfflineSettings(OffPolicySettings):
    """The settings of algorithms that learn from a dataset. Their step counts are updates."""

    env: str = default(NO_ENV)
    dataset: str | None = setting(
        None, "An .npz or HDF5 file, or a local Minari dataset's folder or id.", flags=Flag.PATH | Flag.RESUMABLE
    )
    behaviour: Literal["auto", "logged", "probabilities"] = setting(
        "auto", "Represent the behaviour policy by the logged actions, or by stored or counted probabilities."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.has_eval_env:
            self._refuse_without_env(["eval_freq", "eval_episodes", "eval_env_kwargs", "log_info"])


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(OffPolicySettings, OnlineSettings):
    """The settings of algorithms that learn from a replay buffer."""

    buffer_size: int = setting(1_000_000, "The capacity of the replay buffer in steps.", at_least=1)
    checkpoint_replay: bool = setting(
        True, "Save the replay buffer in checkpoints, which an exact resume needs.", flags=Flag.REPORTING
    )
    store_keypoints: bool = setting(
        False, "Store the keypoint model's outputs in the replay buffer instead of frames.", needs=("keypoints",)
    )
    learning_starts: int = setting(1000, "Steps before the first update.", at_least=0)
    random_steps: int | None = setting(
        None, "Initial steps with random actions; none means learning_starts, or 0 with init_from.", at_least=0
    )
    train_freq: int = setting(1, "Steps between bursts of updates.", at_least=1)
    gradient_steps: int = setting(1, "Updates in each burst.", at_least=1, unless="samples_per_insert")
    train_after_episode: bool = setting(False, "Delay updates until the episode ends.", unless="workers")
    samples_per_insert: float | None = setting(
        None, "Set the update rate so that each stored item is sampled this often on average.", above=0
    )
    n_step: int = setting(1, "The number of rewards in an n-step return.", at_least=1, at_most=1000)
    hindsight: int = setting(0, "Hindsight (HER) goals to store for each step; 0 disables it.", at_least=0)
    action_repeat: int = setting(1, "Repeat each action for this many steps, and store every step.", at_least=1)
    prioritized: bool = setting(False, "Use prioritized replay, which samples by TD error.")
    priority_alpha: float = setting(
        0.6, "The exponent of the priorities.", at_least=0, at_most=1, needs=("prioritized",)
    )
    priority_beta: Schedule = setting(
        [[0, 0.4], ["100%", 1]],
        "The exponent of the importance weights.",
        at_least=0,
        at_most=1,
        needs=("prioritized",),
    )
    priority_epsilon: float = setting(1e-6, "Added to each absolute TD error.", above=0, needs=("prioritized",))
    priority_normalization: Literal["buffer", "batch"] = setting(
        "buffer", "Divide the importance weights by the largest in the buffer, or in the batch.", needs=("prioritized",)
    )
    worker_mode: Literal["pipelined", "free_running"] = setting(
        "pipelined", "pipelined is reproducible; free_running never waits for a slow worker.", needs=("workers",)
    )
    block_steps: int = setting(
        50, "Steps per environment that a worker collects before it gets new weights.", at_least=1, needs=("workers",)
    )
    exploration_ladder: bool = setting(
        False, "Give each environment its own log-spaced exploration level, as in Ape-X."
    )
    exploit_envs: int = setting(0, "The number of environments, over all workers, that never explore.", at_least=0)
    noisy_layers: int = setting(
        0, "Make this many of the acting network's last hidden layers noisy (NoisyNet).", at_least=0
    )
    noisy_sigma: float = setting(
        0.5,
        "The initial noise scale of noisy layers, before dividing by sqrt(fan in).",
        above=0,
        needs=("noisy_layers",),
    )
    noisy_convention: Literal["paper", "xlnwel"] = setting(
        "paper",
        "xlnwel draws truncated noise of scale noisy_sigma, and initializes its weights like the kernel.",
        needs=("noisy_layers",),
    )
    noisy_evaluation: bool = setting(
        False, "Keep the noise of noisy layers on during evaluation.", needs=("noisy_layers",)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.buffer_size < self.batch_size:
            raise InputError(
                f"buffer_size={self.buffer_size} cannot hold one batch of {self.batch_size}. "
                "Raise buffer_size or lower batch_size."
            )
        if self.hindsight and (self.n_step > 1 or self.frame_stack > 1):
            raise InputError("hindsight relabels single steps with single goals. Set n_step and frame_stack to 1.")
        if self.exploit_envs >= self.all_envs:
            raise InputError(f"exploit_envs={self.exploit_envs} leaves no environment to explore. Raise num_envs.")
        if self.exploration_ladder and self.all_envs - self.exploit_envs < 2:
            raise InputError("exploration_ladder needs 2 or more exploring environments. Raise num_envs, or unset it.")
        if self.noisy_layers > len(self.hidden_sizes):
            raise InputError(
                f"noisy_layers={self.noisy_layers}, but there are {len(self.hidden_sizes)} hidden layers. "
                "Lower noisy_layers or lengthen hidden_sizes."
            )


@dataclass(frozen=True, kw_only=True)
class SDESettings(OnlineSettings):
    """The settings of gSDE, which an algorithm combines with `RolloutSettings` or `ReplaySettings`."""

    use_sde: bool = setting(
        False, "Explore with generalized state-dependent exploration (gSDE), for Box actions.", flags=Flag.NETWORK
    )
    sde_sample_freq: int = setting(
        -1,
        "Steps per environment between gSDE's noise matrices; -1 draws one for each rollout or burst.",
        at_least=-1,
        needs=("use_sde",),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        key, steps = collection_phase(self)
        if steps and self.sde_sample_freq >= steps:
            raise InputError(
                f"sde_sample_freq={self.sde_sample_freq} has no effect, because {key} already draws new noise every "
                f"{steps} {'step' if steps == 1 else 'steps'} of an environment. Raise {key}, or lower sde_sample_freq."
            )


def collection_phase(s: OnlineSettings) -> tuple[str, int | None]:
    """Return the setting that decides how long a policy acts unchanged, and its steps per environment, if fixed."""
    if isinstance(s, RolloutSettings):
        return "rollout_steps", s.rollout_steps
    assert isinstance(s, ReplaySettings)
    if s.workers:
        return "block_steps", s.block_steps
    return ("train_after_episode", None) if s.train_after_episode else ("train_freq", -(-s.train_freq // s.num_envs))


@dataclass(frozen=True, kw_only=True)
class SequenceSettings(ReplaySettings):
    """The settings of algorithms that replay sequences. Their `batch_size` counts sequences."""

    sequence_length: int = setting(8, "The steps of a sequence that are trained on.", at_least=1)
    sequence_period: int | None = setting(
        None, "Steps between the starts of sequences; none means sequence_length.", at_least=1
    )
    burn_in: int = setting(0, "Extra steps before a sequence that only warm up the recurrent state.", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.sequence_period or 0) > self.sequence_length:
            raise InputError("A sequence_period above sequence_length would leave steps out. Lower sequence_period.")


@dataclass(frozen=True, kw_only=True)
class FrameSettings(Settings):
    """The settings of self-supervised models that learn from frames alone. Their step counts are updates."""

    env: str = default(NO_ENV)
    batch_size: int = setting(32, "The minibatch size of each update.", at_least=1)
    dataset: str | None = setting(
        None, "Take frames from this dataset instead of random play.", flags=Flag.PATH | Flag.RESUMABLE
    )
    frames: int = setting(10_000, "The number of frames to collect by random play.", at_least=2, unless="dataset")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.env == NO_ENV) == (self.dataset is None):
            raise InputError(f"{self.algo} learns from random play or from logged steps. Pass --env or --dataset.")
        if self.dataset and (self.frame_stack > 1 or self.atari_preprocessing or self.max_episode_steps):
            raise InputError(
                "A dataset's frames are used unchanged. Remove frame_stack, atari_preprocessing and max_episode_steps."
            )


@functools.cache
def common_keys(flags: Flag) -> list[str]:
    """Return the keys with any of the `flags` in any kind of training, for a config whose algorithm is not loaded."""
    return keys_with(flags, ReplaySettings, RolloutSettings, OfflineSettings, FrameSettings)
