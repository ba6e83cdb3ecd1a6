"""Typed options for the components that serve every kind of algorithm.

Users' settings are flat keys, and which of them exist depends on the algorithm. A shared component therefore reads one
of these groups, whose defaults mean "this algorithm has no such feature". Each settings class fills in its own part.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """For whatever starts, drives or schedules a run."""

    data: str  # The environment or dataset that it learns from.
    acts: bool = False  # It steps environments while it learns.
    warm_up_steps: int = 0
    workers: int = 0
    uses_ray: bool = False
    repeatable: bool = True
    checkpoint_replay: bool = True


@dataclass(frozen=True, kw_only=True)
class UpdateOptions:
    """For the graph of one update."""

    tau: float | None = None  # The Polyak coefficient; None where there are no target networks.
    target_period: int = 1
    targets_first: bool = False  # They move at an update's start, and not at its end.
    normalize_reward: bool = False
    reward_limit: float | None = None  # If set, the graph normalizes a batch's raw rewards and clips them to this.


@dataclass(frozen=True, kw_only=True)
class TuningOptions:
    """For the rule that picks the learner's path and thread counts."""

    rows: int = 1  # The steps in one minibatch, or in a worker's share of it.
    on_workers: bool = False  # They compute the gradients.
    suits_xla: bool = True  # On a CPU.
    long_bursts: bool = False


@dataclass(frozen=True, kw_only=True)
class EnvOptions:
    """For the training environments."""

    restorable: bool = False
    processes: int | None = 0
    life_loss_terminates: bool = False
    has_goals: bool = False  # They will be asked what their steps would have paid under other goals.


@dataclass(frozen=True, kw_only=True)
class CollectorOptions:
    """For acting while training."""

    random_steps: int = 0
    action_repeat: int = 1
    exploit_envs: int = 0
    ladder: bool = False
    hindsight: int = 0
    rollout_steps: int = 0


@dataclass(frozen=True, kw_only=True)
class InferenceOptions:
    """For acting in evaluations."""

    epsilon: float = 0
    action_repeat: int = 1
    noisy: bool = False


@dataclass(frozen=True, kw_only=True)
class NoisyLayerOptions:
    """For building networks."""

    layers: int = 0
    sigma: float = 0
