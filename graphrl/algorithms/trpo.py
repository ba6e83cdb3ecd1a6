"""Trust Region Policy Optimization (Schulman et al., 2015, arXiv:1502.05477)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from graphrl.algorithms.base import ConstrainedProblem, Policy
from graphrl.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings
from graphrl.config.fields import default, setting
from graphrl.core.backend import tf
from graphrl.core.schedules import Schedule
from graphrl.graph.objective import Batch, Objective

CG_TOLERANCE = 1e-10  # The squared residual norm at which conjugate gradient stops.


@dataclass(frozen=True, kw_only=True)
class TRPOSettings(PolicyGradientSettings):
    """The optimizer, minibatches and epochs apply to the value function. The policy takes one step per rollout."""

    learning_rate: Schedule = setting(
        1e-3, "The value's learning rate.", at_least=0, replaced_by=("value_learning_rate",)
    )
    policy_learning_rate: ClassVar[None] = None  # type: ignore[misc]
    batch_size: int | None = default(128)
    vf_coef: float = default(1)
    max_grad_norm: float | None = default(None)
    max_kl: float = setting(0.01, "The target mean KL divergence of each policy step.", above=0)
    cg_steps: int = setting(10, "The number of conjugate gradient iterations.", at_least=1)
    cg_damping: float = setting(0.1, "Added to the diagonal of the Fisher matrix.", at_least=0)
    fisher_stride: int = setting(1, "Estimate the Fisher matrix from every nth step.", at_least=1)
    line_search_steps: int = setting(10, "Step sizes to try before the policy update is skipped.", at_least=1)
    line_search_shrink: float = setting(0.8, "The line search's backtracking factor.", above=0, below=1)
    kl_tolerance: float = setting(1, "Accept a step whose KL is at most this multiple of max_kl.", at_least=1)
    kl_convention: Literal["paper", "sb3"] = setting(
        "paper", "The paper's KL(old || new), or sb3-contrib's KL(new || old) averaged over a Box's dimensions."
    )


class TRPO(PolicyGradient[TRPOSettings]):
    """Trust Region Policy Optimization: natural-gradient steps under a bound on the KL divergence."""

    settings_class = TRPOSettings
    key_settings = (
        "max_kl", "cg_damping", "gamma", "hidden_sizes", "num_envs",
        "rollout_steps", "gae_lambda", "learning_rate", "n_epochs", "normalize_obs",
    )  # fmt: skip

    def policy(self, obs: dict[str, tf.Tensor], state: tf.Tensor) -> Policy:
        pi, _, next_state = self.networks(obs, state)
        action = pi.sample()
        return Policy(pi.mode(), action, next_state, {"log_prob": pi.log_prob(action), "old_pi": pi.parameters()})

    def objective(self, batch: Batch) -> Objective:
        pi, value, _ = self.networks(batch.obs, batch.state, batch.first, training=True)

        # Policy:  maximize r A + ent_coef * entropy,  r = pi(a | s) / pi_old(a | s),  with KL(pi_old || pi) <= max_kl
        ratio, entropy = tf.exp(pi.log_prob(batch.action) - batch.log_prob), pi.entropy()
        surrogate = ratio * batch.advantage + batch.ent_coef * entropy
        if self.settings.kl_convention == "paper":
            kl = pi.kl(batch.old_pi, pi.parameters())
        else:
            action = self.specs.action
            kl = pi.kl(pi.parameters(), batch.old_pi) / (action.size if action.kind in ("Box", "MultiBinary") else 1)

        # Value:  V(s) -> the lambda-return
        losses = self.losses(-surrogate, self.settings.vf_coef * tf.square(value - batch.value_target))
        losses["policy"] = replace(losses["policy"], constraint=kl, auxiliary=None)
        return Objective(losses, stats={"entropy": entropy, "kl": kl})

    def search(self, problem: ConstrainedProblem) -> np.ndarray:
        s = self.settings

        def fisher(vector: np.ndarray) -> np.ndarray:
            return problem.curvature(vector, s.fisher_stride) + s.cg_damping * vector

        # Direction:  x = -F^-1 g.  Length:  where the KL's quadratic model, x F x / 2, reaches max_kl.
        direction = conjugate_gradient(fisher, -problem.gradient, s.cg_steps)
        if (curvature := abs(dot(direction, fisher(direction)))) > 0:
            for i in range(s.line_search_steps):
                step = s.line_search_shrink**i * np.sqrt(2 * s.max_kl / curvature) * direction
                loss, kl = problem.after(step)
                if loss <= problem.loss and kl <= s.kl_tolerance * s.max_kl:
                    return step
        return np.zeros_like(direction)


def conjugate_gradient(matvec: Callable[[np.ndarray], np.ndarray], b: np.ndarray, steps: int) -> np.ndarray:
    """Approximately solve A x = b, where `matvec(x)` is A x."""
    x, residual, direction, error = np.zeros_like(b), b, b, dot(b, b)
    for _ in range(steps):
        product = matvec(direction)
        curvature = dot(direction, product)
        if not curvature:
            break
        x, residual = x + error / curvature * direction, residual - error / curvature * product
        previous_error, error = error, dot(residual, residual)
        if error < CG_TOLERANCE:
            break
        direction = residual + error / previous_error * direction
    return x


def dot(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.sum(a * b))  # The rounding of np.dot depends on the number of threads.
