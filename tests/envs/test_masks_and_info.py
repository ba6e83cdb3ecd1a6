"""Action masks and `info_keys` come out of every back end alike, and nested actions go into it."""

import copy
import dataclasses
import functools
import sys

import gymnasium as gym
import numpy as np
import pytest
import sample_masks
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sample_masks import PLACES, Nested, Strict, Unseeded

import graphrl
from graphrl import InputError, RunError
from graphrl.core import action_masks
from graphrl.core.specs import Specs
from graphrl.data.exploration import Boltzmann, EpsilonGreedy, uniform_actions
from graphrl.envs.source import EnvSource
from graphrl.envs.spaces import check_spaces, read_specs, specs_from_spaces
from graphrl.envs.vector.base import NOT_DETERMINISTIC
from graphrl.loops.segment_recorder import SegmentReplayer

import support

MASK = "action_mask"


def source_of(function=None, name="sample_masks:Strict", *, masks=True, **options):
    fields = {key: options.pop(key) for key in ("processes", "frame_stack", "info_keys") if key in options}
    return EnvSource(name, options, function, masks=masks, backend="auto", **fields)


def spec_of(space):
    return specs_from_spaces(spaces.Discrete(2), space).action


def play(envs, steps):
    rng = np.random.default_rng(0)
    return [envs.step(uniform_actions(envs.specs.action, envs.count, rng, envs.obs[MASK])) for _ in range(steps)]


def summary(steps):
    return [(s.reward.tolist(), s.obs[MASK].tolist(), s.next_obs[MASK].tolist(), s.info.tolist()) for s in steps]


@pytest.mark.parametrize("sizes", [(3,), (2, 4)])
@pytest.mark.parametrize("frame_stack", [1, 3])
def test_all_three_places_give_the_same_unstacked_masks(sizes, frame_stack, open_envs):
    options = {"sizes": sizes, "frame_stack": frame_stack, "info_keys": ("cost",)}
    first, *others = (play(open_envs(source_of(place=place, **options), 2), 9) for place in PLACES)
    assert all(summary(other) == summary(first) for other in others)
    assert first[0].obs[MASK].shape == (2, sum(sizes)) and first[0].obs[MASK].sum() == 2 * (sum(sizes) - len(sizes))


@pytest.mark.parametrize("terminates", [True, False])
def test_an_empty_final_mask_becomes_a_full_one(terminates, open_envs):
    last = play(open_envs(source_of(terminates=terminates)), 4)[-1]
    assert last.done.all() and last.next_obs[MASK].all() and not last.obs[MASK].all()


def test_info_values_are_per_step_and_summed_per_episode(open_envs):
    steps = play(open_envs(source_of(info_keys=("cost", "never")), 2), 8)
    assert [step.info[0].tolist() for step in steps] == [[1, 0], [0, 0], [3, 0], [0, 0]] * 2
    assert [(one.info["sum_cost"], one.info["sum_never"]) for step in steps for one in step.finished] == [(4, 0)] * 4


def test_subprocesses_give_the_same(open_envs):
    here, there = (play(open_envs(source_of(processes=n, info_keys=("cost",)), 3), 9) for n in (0, 2))
    assert summary(here) == summary(there)


@pytest.mark.parametrize("place", ["method", support.thorough("info")])
def test_another_interpreter_gives_the_same(place, open_envs):
    here = source_of(name=f"{sample_masks.__file__}:Strict", place=place, info_keys=("cost",))
    there = dataclasses.replace(here, python=sys.executable)
    assert summary(play(open_envs(there), 9)) == summary(play(open_envs(here), 9))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_native_batch_gives_each_environments_mask_and_info(mode, place, open_envs):
    function = functools.partial(sample_masks.batch, mode=mode, place=place, terminates=False)
    steps = play(open_envs(source_of(function, info_keys=("cost",), length=3), 2), 9)  # An illegal action would raise.
    assert [step.info[1, 0] for step in steps] == [1, 0, 3] * 3
    assert [one.info["sum_cost"] for step in steps for one in step.finished] == [4] * 6
    assert [int(step.next_obs[MASK].sum()) for step in steps] == [4, 4, 6] * 3


@pytest.mark.parametrize("name", ["Strict", "StrictWithState"])
@pytest.mark.parametrize("place", ["info", "method"])
def test_a_restored_environment_has_its_mask_and_its_sums(name, place, open_envs):
    source = source_of(name=f"sample_masks:{name}", place=place, info_keys=("cost",))
    envs, restored = open_envs(source, 2), open_envs(source, 2, seed=1)
    play(envs, 6)
    restored.set_state(copy.deepcopy(envs.get_state()))
    assert not any(restored.restart_reasons)
    expected, steps = play(envs, 2), play(restored, 2)
    assert summary(steps) == summary(expected) and [one.info["sum_cost"] for one in steps[-1].finished] == [4, 4]


@pytest.mark.parametrize("function", [Unseeded, lambda num_envs: gym.vector.SyncVectorEnv([Unseeded] * num_envs)])
def test_a_restore_that_meets_another_mask_starts_a_new_episode(function, open_envs, monkeypatch):
    envs = open_envs(source_of(function))
    play(envs, 2)
    state = copy.deepcopy(envs.get_state())
    monkeypatch.setattr(Unseeded, "allowed", 1)
    envs.set_state(state)
    assert envs.restart_reasons == [NOT_DETERMINISTIC] and envs.lengths.tolist() == [0]


def test_an_audit_that_meets_another_mask_finds_that_the_episode_differs():
    source = source_of(Unseeded)
    segment = {"env": 0, "count": 1, "is_first": True, "actions": np.ones((1, 1), np.int32), "checksums": [0]}
    assert not SegmentReplayer(source, read_specs(source), 0).repeats(segment)


class WithoutFinalInfo(gym.vector.VectorEnv):
    """Every step costs 5 and meets a time limit. The mask in its `info` is that of the next episode's start."""

    single_observation_space, single_action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}

    def __init__(self, num_envs, form):
        self.num_envs, self.form = num_envs, form

    def info(self, **entries):
        entries[MASK] = [True, False]
        if self.form is list:
            return [entries] * self.num_envs
        return {key: np.array([value] * self.num_envs) for key, value in entries.items()}

    def reset(self, *, seed=None, options=None):
        return np.zeros((self.num_envs, 1)), self.info()

    def step(self, actions):
        zeros = np.zeros(self.num_envs)
        return zeros[:, None], zeros, zeros, zeros + 1, self.info(cost=5, final_obs=[1.0])


@pytest.mark.parametrize("form", [dict, list])
def test_a_batch_without_final_info_keeps_the_last_cost_and_has_no_final_mask(form, open_envs):
    (step,) = play(open_envs(source_of(WithoutFinalInfo, form=form, info_keys=("cost",)), 2), 1)
    assert step.info.tolist() == [[5], [5]] and step.next_obs[MASK].all() and step.obs[MASK].tolist() == [[1, 0]] * 2


def test_a_batchs_own_method_may_give_an_array_for_each_entry(open_envs):
    class ByEntry(WithoutFinalInfo):
        single_action_space = spaces.MultiDiscrete([2, 2])

        def action_masks(self):
            return np.array([[1, 0], [1, 1]])[: self.num_envs], np.array([[0, 1], [1, 0]])[: self.num_envs]

    assert open_envs(source_of(ByEntry, form=dict), 2).obs[MASK].tolist() == [[1, 0, 0, 1], [1, 1, 1, 0]]


def test_an_old_environment_is_found_to_have_masks_by_its_first_step(open_envs):
    class Old:
        observation_space, action_space = spaces.Discrete(2), spaces.Discrete(3)

        def reset(self):
            return 0

        def step(self, action):
            return 0, 0.0, False, {"action_mask": [0, 1, 0]}

    envs = open_envs(source_of(Old))
    assert envs.obs[MASK].all() and envs.step(np.zeros(1, np.int32)).obs[MASK].tolist() == [[False, True, False]]


def test_masks_that_appear_only_later_are_refused(open_envs):
    class Late(Strict):
        def step(self, action):
            *result, _ = super().step(self.mask.argmax() + 1)
            return *result, {"action_mask": self.mask} if self.t > 1 else {}

    envs = open_envs(source_of(Late, place=None))
    with pytest.raises(InputError, match=r"had none when the run began\. Return one from reset"):
        for _ in range(2):
            envs.step(np.zeros(1, np.int32))


def test_without_the_setting_a_mask_is_an_ordinary_leaf_and_training_says_so(open_envs, caplog):
    assert [part.kind for part in open_envs(source_of(place="obs", masks=False)).specs.obs] == ["real", "real"]
    assert "does not obey them" in caplog.text


def test_an_agent_with_masks_fits_an_environment_that_offers_none():
    check_spaces(source_of(place=None), read_specs(source_of(place="info")))
    with pytest.raises(InputError, match="another observation space"):
        check_spaces(source_of(place=None), read_specs(source_of(place="obs")))


@pytest.mark.parametrize("through_run", [False, True])
def test_a_mask_that_allows_nothing_names_the_step(through_run, open_envs):
    envs = open_envs(source_of(dead_end_at=2))

    def policy(obs):
        return obs[MASK].argmax(axis=1).astype(np.int32)

    with pytest.raises(RunError, match="allows nothing at step 3 of an episode"):
        for _ in range(3):
            envs.run(policy, 9) if through_run else envs.step(policy(envs.obs))


def test_a_forbidden_action_never_reaches_the_environment(open_envs):
    envs = open_envs(source_of(), 2)
    with pytest.raises(RunError, match=r"mask forbids, at step 1 .*masked\(values, obs\)"):
        envs.step(np.array([envs.obs[MASK][0].argmax(), envs.obs[MASK][1].argmin()], np.int32))


@pytest.mark.parametrize(
    "raw",
    [
        [1, 0, 0, 1, 1],
        (True, False, False, True, True),
        np.array([[1.0, 0, 0, 1, 1]]),
        (np.array([1, 0], np.int8), np.array([0, 1, 1], np.int8)),
        [[1, 0], [0, 1, 1]],
        {"b": [0, 1, 1], "a": [1, 0]},
    ],
)
def test_a_mask_is_read_in_any_usual_form(raw):
    spec = spec_of(spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(3)))
    assert action_masks.read(raw, 1, spec, "It").tolist() == [[True, False, False, True, True]]


def test_a_mask_may_have_the_structure_of_a_nested_action():
    spec = spec_of(spaces.Tuple([spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(1), b=spaces.Discrete(2))]))
    assert action_masks.read(([1, 0], {"b": [0, 1], "a": [1]}), 1, spec, "It").tolist() == [[1, 0, 1, 0, 1]]


@given(st.lists(st.integers(2, 4), min_size=1, max_size=3), st.integers(1, 4), st.integers(0, 99))
def test_a_batch_of_masks_is_read_alike_by_row_and_by_entry(sizes, rows, seed):
    spec = spec_of(spaces.Tuple(map(spaces.Discrete, sizes)))
    masks = np.random.default_rng(seed).random((rows, sum(sizes))) < 0.5

    def by_entry(array):
        return tuple(np.split(array, spec.choice_offsets[1:], axis=-1))

    for raw in (masks, masks.ravel(), masks.tolist(), tuple(masks), by_entry(masks), tuple(map(by_entry, masks))):
        assert_array_equal(action_masks.read(raw, rows, spec, "It"), masks)


def test_a_batch_of_masks_with_swapped_axes_is_refused():
    with pytest.raises(InputError, match=r"shape \(3, 2\) does not begin with a row for each of 2"):
        action_masks.read(np.ones((3, 2)), 2, spec_of(spaces.Discrete(3)), "It")


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ([0, 2], "has 2 entries"),
        ([0, 1, 2], "holds 2"),
        ([0, -np.inf, 0], "holds -inf"),
        ([1, np.nan, 0], "holds nan"),
        (["1", "0", "1"], "holds '1'"),
        ({"a": [1, 0, 1]}, "cannot be read"),
    ],
)
def test_anything_but_zeros_and_ones_is_refused(raw, text):
    with pytest.raises(InputError, match=f"It gave an action mask that {text}.* set action_masks to false"):
        action_masks.read(raw, 1, spec_of(spaces.Discrete(3)), "It")


@pytest.mark.parametrize("value", ["1.5", np.zeros(2), np.nan, [1, 2], 10**400], ids=lambda value: str(value)[:9])
def test_an_info_value_that_is_not_one_number_is_refused(value, open_envs):
    class Odd(Strict):
        def step(self, action):
            return *super().step(action)[:4], {"cost": value}

    with pytest.raises(InputError, match=r"as info\['cost'\], but each of info_keys must be one finite number"):
        play(open_envs(source_of(Odd, place="method", info_keys=("cost",))), 1)


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=4).filter(any), min_size=1, max_size=3))
def test_random_actions_are_uniform_over_the_allowed_ones(entries):
    spec, rows = spec_of(spaces.MultiDiscrete([len(entry) for entry in entries])), 2000
    actions = uniform_actions(spec, rows, np.random.default_rng(0), np.tile(np.concatenate(entries), (rows, 1)))
    for entry, column in zip(entries, actions.T, strict=True):
        shares = np.bincount(column, minlength=len(entry)) / rows
        assert_array_equal(shares > 0, entry)
        np.testing.assert_allclose(shares, np.divide(entry, sum(entry)), atol=0.05)


@pytest.mark.parametrize("exploration", [EpsilonGreedy(1), Boltzmann(1)])
def test_exploration_is_uniform_over_the_allowed_actions(exploration):
    rows = 3000
    policy = {
        "q": np.zeros((rows, 5)),
        "sample": np.ones(rows, np.int32),
        MASK: np.tile([0, 1, 0, 1, 1], (rows, 1)) > 0,
    }
    shares = np.bincount(exploration.choose(policy, 0, np.random.default_rng(0))) / rows
    np.testing.assert_allclose(shares, [0, 1 / 3, 0, 1 / 3, 1 / 3], rtol=0.1)


@pytest.mark.parametrize("place", PLACES)
def test_check_plays_an_environment_that_raises_on_illegal_actions(place, short_check):
    findings = graphrl.check(lambda: Strict(place, sizes=(2, 3)), quiet=True)
    assert {finding.level for finding in findings} == {"ok"}
    assert any(finding.text.startswith("Action masks: obeyed") for finding in findings)


def test_gymnasiums_taxi_has_masks_and_cartpole_has_none():
    taxi = next(name for name in gym.registry if name.startswith("Taxi-"))
    assert support.plan("dqn", taxi).specs.mask.shape == (6,) and not support.plan("dqn", "CartPole-v1").specs.mask


@pytest.mark.parametrize(
    ("kind", "flat", "expected"),
    [
        ("boxes", [1, 2, -9, 5.5], {"arm": [[1], [2]], "more": ([-3], [5.5])}),
        ("discrete", [2, 0, 1, 1, 2], (4, {0: [0, 1], 1: [1, 2]})),
        ("single", 1, {"move": 1}),
    ],
)
def test_a_nested_action_is_one_flat_action_to_the_agent(kind, flat, expected, open_envs):
    envs = open_envs(source_of(Nested, kind=kind))
    spec = envs.specs.action
    assert spec.kind == {"boxes": "Box", "discrete": "MultiDiscrete", "single": "Discrete"}[kind]
    action = np.array([flat], spec.column.dtype)
    np.testing.assert_equal(spec.nest(spec.to_env(action), 0), expected)
    assert envs.step(action).reward == sum(sample_masks.numbers(expected))  # It raises outside its space.
    restored = open_envs(source_of(Nested, kind=kind), seed=1)
    restored.set_state(envs.get_state())
    assert not any(restored.restart_reasons) and Specs.from_plain(envs.specs.plain()) == envs.specs


def test_a_box_without_axes_gets_an_array_inside_a_dict_too():
    action = spec_of(spaces.Dict(gas=spaces.Box(0, 1, ()))).nest(np.float32([[0.5]]), 0)["gas"]
    assert type(action) is np.ndarray and action.shape == () and action == 0.5


@pytest.mark.parametrize("backend", ["subprocesses", "batch"])
def test_nested_actions_reach_other_back_ends(backend, open_envs):
    def batch(num_envs):
        return gym.vector.SyncVectorEnv([lambda: Nested("discrete")] * num_envs)

    in_subprocesses = source_of(name="sample_masks:Nested", kind="discrete", processes=1)
    envs = open_envs(source_of(batch) if backend == "batch" else in_subprocesses, 2)
    assert envs.step(np.array([[0, 0, 0, 0, 0], [2, 1, 1, 1, 2]], np.int32)).reward.tolist() == [2, 9]


@pytest.mark.parametrize("space", [spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1)]), spaces.Dict()])
def test_a_mix_of_boxes_and_discrete_parts_is_refused(space):
    with pytest.raises(InputError, match="all Boxes or all discrete"):
        spec_of(space)
