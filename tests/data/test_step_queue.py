import copy

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphrl.core.specs import Step
from graphrl.data.step_queue import StepQueue


@given(st.integers(1, 4), st.integers(1, 20), st.booleans(), st.integers(0, 1000))
def test_the_queue_agrees_with_a_list_for_each_environment(envs, span, cut, seed):
    rng, queue, waiting = np.random.default_rng(seed), StepQueue(envs, span, cut=cut), [[] for _ in range(envs)]
    chances, skipped, number = rng.random(envs), np.zeros(envs, bool), 0
    for taken in range(1, 50):
        while not all(waiting):
            assert not queue.is_ready
            label, done = np.full(envs, number := number + 1), (rng.random(envs) < chances) & ~skipped
            queue.put(Step({"obs.a/b": label}, label, label, done, done, {"obs.a/b": -label}, {}), skipped)
            for env in np.flatnonzero(~skipped):
                waiting[env].append((number, done[env]))
            skipped = done
        state, queue = copy.deepcopy(queue.get_state()), StepQueue(envs, span, cut=cut)
        queue.set_state(state)
        assert queue.is_ready
        step, (labels, ends) = queue.take(), zip(*(steps.pop(0) for steps in waiting), strict=True)
        assert (
            tuple(step.obs["obs.a/b"]) == tuple(-step.next_obs["obs.a/b"]) == labels and tuple(step.terminated) == ends
        )
        if taken % span == 0:
            ends = [end or any(cut or done for _, done in steps) for end, steps in zip(ends, waiting, strict=True)]
            waiting = [[] for _ in range(envs)]
        assert list(step.done) == list(ends)
