import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphrl.core.specs import ActionSpec, ObsPart, Specs, Step
from graphrl.data.sequences import SequenceAdder

SPECS = Specs((ObsPart((), "real", ()),), ActionSpec("Discrete", (), "int64", (0,), (9999,)))
EPISODES = st.lists(st.tuples(st.integers(1, 14), st.booleans()), min_size=1, max_size=3)


@given(EPISODES, st.integers(1, 3), st.integers(1, 5), st.integers(0, 4), st.integers(1, 5))
def test_windows_agree_with_slices_of_whole_episodes(episodes, n, length, burn_in, period):
    """Step t of episode e is labelled 100 e + t + 1 in its observation, action, reward and state."""
    period = min(period, length)
    options = {"n": n, "gamma": 0.5, "length": length, "burn_in": burn_in, "period": period, "state_size": 1}
    adder, found, expected = SequenceAdder(SPECS, 1, **options), [], []
    for number, (steps, terminates) in enumerate(episodes):
        label = 100 * number + 1 + np.arange(steps + 1)
        for t in range(steps):
            now, done = label[t : t + 1], np.array([t == steps - 1])
            block = adder.add(
                Step({"obs": now}, now, now, done & terminates, done, {"obs": now + 1}, {"state": now[None]})
            )
            found += [{name: rows[i].tolist() for name, rows in block.items()} for i in range(len(block["mask"]))]
            state, adder = adder.get_state(), SequenceAdder(SPECS, 1, **options)
            adder.set_state(state)

        for start in range(0, max(steps - length, 0) + period, period):
            span, trained = range(start - burn_in, start + length + n), range(start, start + length)
            ends = [min(t + n, steps) if t < steps else t for t in trained]
            pairs = list(zip(trained, ends, strict=True))
            expected.append(
                {
                    "obs": [label[t] if 0 <= t <= steps else 0 for t in span],
                    "first": [t == 0 for t in span],
                    "state": [label[max(0, start - burn_in)]],
                    "action": [label[t] if t < steps else 0 for t in trained],
                    "mask": [t < steps for t in trained],
                    "bootstrap": [end - start if t < steps else 0 for t, end in pairs],
                    "reward": [sum(0.5 ** (k - t) * label[k] for k in range(t, end)) for t, end in pairs],
                    "discount": [
                        0 if t >= steps or (end == steps and terminates) else 0.5 ** (end - t) for t, end in pairs
                    ],
                }
            )
    assert found == expected
