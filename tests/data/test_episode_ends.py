"""Episodes end wherever a dataset marks an end, in any of the common ways."""

import numpy as np
import pytest

from graphrl import InputError
from graphrl.data.dataset import Dataset
from graphrl.store.migrations import InputRules

import support

ROWS, EPISODE = np.arange(12), np.repeat([0, 1, 2], [3, 5, 4])
LAST, FIRST = np.isin(ROWS, [2, 7, 11]), np.isin(ROWS, [0, 3, 8])


def saved(**more):
    arrays = {"observations": ROWS[:, None] / 12, "actions": ROWS % 2, "rewards": ROWS, "terminals": ROWS == 7} | more
    np.savez("steps.npz", **{key: array for key, array in arrays.items() if array is not None})
    return "steps.npz"


@pytest.mark.parametrize(
    ("key", "column"),
    [
        *((key, LAST) for key in ("episode_terminals", "episode_ends", "is_last", "dones", "truncations")),
        *((key, FIRST[:, None] * 1.0) for key in ("episode_starts", "is_first")),
        *((key, EPISODE + 5) for key in ("episode_id", "traj_ids", "episode_index", "episode")),
        ("episode_ends", [3, 8, 12]),
        ("episode_ends", [2, 7, 11]),
        ("episode_starts", [0, 3, 8]),
        ("meta/episode_ends", [3, 8, 12]),
        ("infos/TimeLimit.truncated", LAST & (ROWS != 7)),
        ("rollout_id", np.array(["b", "a", "c"])[EPISODE]),
        ("episode_lengths", [3, 5, 4]),
        ("timestep", [0, 1, 2, 0, 1, 2, 3, 4, 0, 1, 2, 3]),
    ],
)
def test_no_transition_leads_from_one_episode_into_the_next(key, column):
    dataset = Dataset(saved(**{key: column}), None)
    assert set(ROWS) - set(dataset.rows) == {2, 11} and dataset.terminated.tolist() == (ROWS == 7).tolist()


@pytest.mark.parametrize(
    ("arrays", "text"),
    [
        ({"episode_ends": [2, 7]}, "last row or past it"),
        ({"cut": LAST}, "has cut, with a flag for each row"),
        ({"terminals": None, "dones": ROWS % 4 == 3}, "time limit. Add timeouts.*rename dones to terminals"),
        ({"observations": 1.7e9 + ROWS[:, None]}, "float32"),
        ({"observations": None, "observations/a_b": ROWS / 2, "observations/a/b": ROWS / 2}, "both be named"),
        ({"actions": ROWS * 9 * 10**11}, "limit is 1,000,000"),
        ({"observations": ROWS * 10**11}, "limit is 1,000,000"),
    ],
)
def test_what_is_ambiguous_or_too_large_is_refused(arrays, text):
    with pytest.raises(InputError, match=text):
        support.plan("cql", "none", dataset=saved(**arrays))


def test_dones_of_episodes_of_many_lengths_are_terminals_and_other_flags_are_named(caplog):
    assert Dataset(saved(terminals=None, dones=LAST), None).terminated.tolist() == LAST.tolist()
    assert len(Dataset(saved(timeouts=LAST, grasped=FIRST), None).rows) == 10 and "grasped" in caplog.text


@pytest.mark.parametrize(
    "more",
    [
        {"steps": 12 - ROWS},
        {"start": ROWS % 5},
        {"time_step": ROWS * 0 + 0.02},
        {"path": ROWS % 2 + 2},
        {"t": ROWS // 2},
    ],
)
def test_a_column_that_only_has_such_a_name_ends_nothing(more):
    assert len(Dataset(saved(**more), None).rows) == 11


def test_without_strict_rules_only_the_standard_fields_end_episodes():
    dataset = Dataset(saved(episode_terminals=LAST, cut=LAST), None, rules=InputRules(strict=False))
    assert len(dataset.rows) == 11


@pytest.mark.parametrize(("strict", "terminated"), [(False, LAST), (True, ROWS == 7)])
def test_is_terminal_wins_over_dones_only_under_strict_rules(strict, terminated):
    name = saved(terminals=None, dones=LAST, is_terminal=ROWS == 7)
    assert Dataset(name, None, rules=InputRules(strict=strict)).terminated.tolist() == terminated.tolist()
