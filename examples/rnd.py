"""Random Network Distillation (Burda et al., 2019, arXiv:1810.12894): PPO with a bonus for novel observations.

    python run.py --algo examples/rnd.py:RND --env examples/tasks.py:SparseMountainCar -n 100000

The bonus has its own value head, whose return runs on through the ends of episodes. Novelty depends on the
observations' scale, so they are normalized. For images or categories, set normalize_obs=false.
"""

from __future__ import annotations

from dataclasses import dataclass

from graphrl.extend import PPO, Batch, Loss, Objective, PPOSettings, Schedule, ValueHead, default, scope, setting, tf


@dataclass(frozen=True, kw_only=True)
class RNDSettings(PPOSettings):
    num_envs: int = default(8)
    rollout_steps: int = default(128)
    batch_size: int | None = default(256)
    n_epochs: int = default(4)
    learning_rate: Schedule = default(1e-3)
    ent_coef: Schedule = default(0.01)
    normalize_obs: bool = default(True)
    obs_clip: float | None = default(5)
    intrinsic_gamma: float = setting(0.99, "The discount factor of the bonus.", at_least=0, below=1)
    intrinsic_weight: float = setting(0.5, "The weight of the bonus's advantage beside the reward's.", above=0)
    predictor_learning_rate: Schedule = setting(1e-4, "The predictor's rate, at which novelty wears off.", at_least=0)


class RND(PPO):
    settings: RNDSettings
    settings_class = RNDSettings

    def value_heads(self) -> dict[str, ValueHead]:
        s = self.settings
        head = ValueHead("novelty", s.intrinsic_gamma, weight=s.intrinsic_weight, episodic=False, normalize=True)
        return {"intrinsic": head}

    def embedding(self, obs: dict[str, tf.Tensor]) -> tf.Tensor:
        return self.nets.head("output", self.nets.hidden(self.nets.encode(obs), activation="relu"), 64)

    def novelty(self, obs: dict[str, tf.Tensor]) -> tf.Tensor:
        """Return the predictor's error in imitating a fixed random network, [B]. It is low where it has trained."""
        with scope("main/random", trainable=False):
            target = self.embedding(obs)
        with scope("main/predictor"):
            return tf.reduce_mean(tf.square(self.embedding(obs) - target), axis=1)

    def rollout_outputs(self, batch: Batch) -> dict[str, tf.Tensor]:
        return {"novelty": self.novelty(batch.next_obs)}

    def objective(self, batch: Batch) -> Objective:
        ppo = super().objective(batch)  # It trains both value heads, and `batch.advantage` has both advantages.
        predictor = Loss(self.novelty(batch.next_obs), trains="main/predictor")
        return Objective(ppo.losses | {"predictor": predictor}, stats=ppo.stats)
