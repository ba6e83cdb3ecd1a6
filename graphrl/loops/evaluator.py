"""Running evaluation episodes, in a separate environment."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from graphrl.algorithms.q_network import QSettings
from graphrl.config.training import ReplaySettings
from graphrl.core import action_masks
from graphrl.core.specs import MASK, Step, info_columns
from graphrl.data.exploration import uniform_actions
from graphrl.envs.source import EnvSource
from graphrl.envs.vector import EpisodeResult, VectorEnv, make_vector_env
from graphrl.envs.vector.base import sum_column
from graphrl.runtime.actor import Actor
from graphrl.store.results import Evaluation

StepHook = Callable[[VectorEnv, int], None]  # Takes the environment and the episode's index.


class Evaluator:
    """Runs the greedy policy, or samples from the policy if `stochastic` is set.

    It takes a random action with probability `epsilon`, which defaults to the `eval_epsilon` setting.
    """

    def __init__(
        self,
        actor: Actor,
        source: EnvSource,
        seeds: np.random.Generator,
        epsilon: float | None = None,
        *,
        stochastic: bool = False,
    ) -> None:
        self._specs, self._actor, self._source, self._seeds = actor.specs, actor, source, seeds
        usual_epsilon = actor.settings.eval_epsilon if isinstance(actor.settings, QSettings) else 0
        self._epsilon = usual_epsilon if epsilon is None else epsilon
        noisy = isinstance(actor.settings, ReplaySettings) and actor.settings.noisy_evaluation
        self._policy = actor.explore if stochastic else actor.noisy if noisy else actor.greedy
        self._output = "sample" if stochastic else "action"
        self.outcomes: list[EpisodeResult] = []

    def steps(self, episodes: int, before_step: StepHook | None = None) -> Iterator[Step]:
        """Yield each step, with its raw reward, and the policy's action as the extra `greedy`."""
        rng, state, spec = self._seeds.spawn(1)[0], self._actor.initial_state(1), self._specs.action
        action = np.zeros(0)
        key = np.array([rng.integers(1 << 62), 0]) if "key" in self._policy.feeds else np.zeros(2, np.int64)
        with contextlib.closing(make_vector_env(self._source, self._specs, [self._seeds])) as envs:
            while len(self.outcomes) < episodes:
                if before_step:
                    before_step(envs, len(self.outcomes))
                obs = envs.obs
                key[1] += 1
                outputs = self._policy({**obs, "state": state, "key": key})
                is_due, mask = envs.lengths[0] % self._actor.action_repeat == 0, obs.get(MASK)
                if is_due or (mask is not None and not action_masks.allows(mask, action, spec)[0]):
                    at_random = self._epsilon and rng.random() < self._epsilon
                    action = uniform_actions(spec, 1, rng, mask) if at_random else outputs[self._output]
                step = envs.step(action)
                extras = {"greedy": outputs[self._output]}
                if step.info is not None:
                    extras |= zip(info_columns(self._source.info_keys), step.info.T, strict=True)
                yield Step(obs, action, step.reward, step.terminated, step.done, step.next_obs, extras)
                self.outcomes += step.finished
                state = self._actor.add_feedback(outputs.get("state", state), action, step.reward)
                state = self._actor.initial_state(1) if step.any_done else state

    def play(self, episodes: int, before_step: StepHook | None = None) -> None:
        for _ in self.steps(episodes, before_step):
            pass

    def evaluation(self, step: int) -> Evaluation:
        """Return the results so far, labelled with the training step of the weights."""
        returns, lengths, infos = zip(*self.outcomes, strict=True)
        sums = {key: tuple(info[sum_column(key)] for info in infos) for key in self._source.info_keys}
        return Evaluation(step, returns, lengths, infos, sums)
