"""Deep Deterministic Policy Gradient (Lillicrap et al., 2016, arXiv:1509.02971)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeVar

from graphrl.algorithms.actor_critic import ActorCritic, ActorCriticSettings, ScalarCriticSettings
from graphrl.algorithms.base import Algorithm, Policy
from graphrl.config.fields import default, setting
from graphrl.config.training import ReplaySettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.schedules import Schedule
from graphrl.data.exploration import Exploration, GaussianNoise, OrnsteinUhlenbeckNoise
from graphrl.graph.losses import td_error
from graphrl.graph.objective import Batch, Loss, Objective, Tensors
from graphrl.graph.observations import Obs


@dataclass(frozen=True, kw_only=True)
class DeterministicPolicySettings(ActorCriticSettings):
    policy_delay: int = setting(1, "Critic updates per update of the actor and the target networks.", at_least=1)


@dataclass(frozen=True, kw_only=True)
class DeterministicSettings(DeterministicPolicySettings, ReplaySettings):
    learning_starts: int = default(5000)
    noise: Literal["gaussian", "ou"] = setting("gaussian", "The action noise: Gaussian or Ornstein-Uhlenbeck.")
    noise_std: Schedule = setting(0.1, "The action noise's standard deviation, for actions in [-1, 1].", at_least=0)
    ou_theta: float = setting(0.15, "OU noise's mean-reversion rate.", at_least=0, at_most=1, needs=("noise", "ou"))
    ou_dt: float = setting(1, "The time step of the OU process.", above=0, at_most=1, needs=("noise", "ou"))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exploration_ladder and not any(std for _, std in self.noise_std.points):
            raise InputError("exploration_ladder has no effect while noise_std is 0. Raise it, or disable the ladder.")


@dataclass(frozen=True, kw_only=True)
class DDPGSettings(DeterministicSettings, ScalarCriticSettings):
    noise: Literal["gaussian", "ou"] = default("ou")  # The paper's process, with its theta and scale.
    noise_std: Schedule = default(0.2)


S = TypeVar("S", bound=DeterministicPolicySettings)
OnlineS = TypeVar("OnlineS", bound=DeterministicSettings)


class DeterministicPolicy(ActorCritic[S]):
    """A deterministic actor mu(s) that climbs its first critic, online or offline."""

    def mu(self, net: str, obs: Obs, *, training: bool = False) -> tf.Tensor:
        return tf.tanh(self.actor_output(net, obs, self.specs.action.size, training=training))

    def policy(self, obs: Obs, state: tf.Tensor) -> Policy:
        return Policy(greedy=self.mu("main", obs))

    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        return self.q("main", obs, self.mu("main", obs), 1)[0]

    def internals(self, obs: Obs, state: tf.Tensor, action: tf.Tensor) -> Tensors:
        return {"q_value": self.q("main", obs, action, 1)[0]}

    def actor_loss(self, obs: Obs) -> Loss:
        """Return the loss -Q(s, mu(s)) under the first critic."""
        q = self.q("main", obs, self.mu("main", obs, training=True), 1)[0]
        return Loss(-q, trains="main/actor", every=self.settings.policy_delay, stage=self.actor_stage)

    @property
    def target_period(self) -> int:
        return self.settings.target_period * self.settings.policy_delay


class DeterministicActor(DeterministicPolicy[OnlineS], Algorithm[OnlineS]):
    """The base of DDPG, TD3 and D4PG: a deterministic policy that explores with action noise."""

    def exploration(self) -> Exploration:
        s = self.settings
        if s.noise == "ou":
            return OrnsteinUhlenbeckNoise(s.noise_std, theta=s.ou_theta, dt=s.ou_dt)
        return GaussianNoise(s.noise_std)


class DDPG(DeterministicActor[DDPGSettings]):
    """Deep Deterministic Policy Gradient: a deterministic actor and one critic."""

    settings_class = DDPGSettings
    key_settings = (
        "learning_rate", "gamma", "hidden_sizes", "batch_size", "buffer_size",
        "learning_starts", "gradient_steps", "tau", "noise", "noise_std",
    )  # fmt: skip

    def objective(self, batch: Batch) -> Objective:
        # Critic:  Q(s, a) -> r + discount * Q_target(s', mu_target(s'))
        next_q = self.q("target", batch.next_obs, self.mu("target", batch.next_obs), 1)[0]
        q = self.q("main", batch.obs, batch.action, 1, training=True)[0]
        error = td_error(q, batch.reward, batch.discount, next_q)

        critic = Loss(self.settings.critic_loss(error), trains="main/critic")
        losses = {"critic": critic, "actor": self.actor_loss(batch.obs)}
        return Objective(losses, priority=tf.abs(error), stats={"q": q})
