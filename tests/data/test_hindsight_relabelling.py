import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphrl.data.hindsight import Hindsight


@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=30), st.integers(1, 3), st.integers(0, 30))
def test_each_step_of_an_ended_episode_gets_goals_that_it_reached_then_or_later(dones, count, pause):
    def reward_fn(env, steps, achieved, desired):
        return 1000 * env + steps, achieved == desired

    hindsight, starts = Hindsight(2, count, np.random.default_rng(0)), [0, 0]
    for t, done in enumerate(dones):
        if t == pause:
            state, hindsight = hindsight.get_state(), Hindsight(2, count, np.random.default_rng(1))
            hindsight.set_state(state)
        mark = np.array([t, 100 + t])
        step = {"reward": -np.ones(2), "discount": np.full(2, 0.9), "next_obs.achieved_goal": mark}
        step |= {"obs.desired_goal": -mark, "next_obs.desired_goal": -mark}
        rows = list(zip(*hindsight.add(step, np.array(done), reward_fn).values(), strict=True))
        assert rows[:2] == list(zip(*step.values(), strict=True))
        expected = [(env, s) for env in (0, 1) if done[env] for s in range(starts[env], t + 1) for _ in range(count)]
        for (env, s), (reward, discount, achieved, goal, next_goal) in zip(expected, rows[2:], strict=True):
            assert achieved == 100 * env + s <= goal == next_goal <= mark[env]
            assert (reward, discount) == (1000 * env + s - starts[env], 0.9 * (goal != achieved))
        starts = [t + 1 if ended else start for ended, start in zip(done, starts, strict=True)]
