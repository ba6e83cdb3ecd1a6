"""Action masks in datasets: where they are read from, what is refused, and that offline agents obey them."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

import graphrl
from graphrl import InputError
from graphrl.core.specs import MASK
from graphrl.data.dataset import Dataset
from graphrl.data.dataset_files import Wanted

import support
from sample_datasets import ARRAYS, minari_dataset, saved

MASKS = np.array([[1, 0, 1], [0, 1, 0], [1, 1, 0], [1, 0, 0], [0, 1, 1], [1, 1, 1], [1, 0, 1]], bool)
AFTER = ARRAYS["observations"] + 1


class Ring(gym.Env):
    """Walks round three cells, and pays for high actions. A cell forbids its own action, and the last mask is empty."""

    action_space = spaces.Discrete(3)

    def __init__(self, observed=False):
        self.observed, self.observation_space = observed, spaces.Box(0, 2, (1,))
        if observed:
            self.observation_space = spaces.Dict(cell=self.observation_space, action_mask=spaces.Box(0, 1, (3,)))

    def show(self):
        obs, mask = np.float32([self.t % 3]), np.float32((np.arange(3) != self.t % 3) & (self.t < 5))
        return ({"cell": obs, "action_mask": mask}, {}) if self.observed else (obs, {"action_mask": mask})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.show()

    def step(self, action):
        assert action != self.t % 3, "an illegal action"
        self.t += 1
        obs, info = self.show()
        return obs, float(action), False, self.t == 5, info


def transitions(name, **wanted):
    dataset = Dataset(name, None, wanted=Wanted(**wanted))
    return dataset.transitions(dataset.rows)


@pytest.mark.parametrize("name", ["data.npz", "data.hdf5"])
@pytest.mark.parametrize("key", ["action_masks", "action_mask", "infos/action_mask"])
def test_a_mask_goes_with_its_observation_and_gives_the_number_of_actions(key, name):
    batch = transitions(saved(name, **{key: MASKS.astype(np.int8)}))
    assert_array_equal(batch[MASK], MASKS[[0, 1, 2, 3, 5]])
    assert_array_equal(batch["next_" + MASK], MASKS[[1, 1, 3, 4, 6]])
    assert Dataset(name, None, wanted=Wanted(masks=False)).sha256() == Dataset(saved("plain.npz"), None).sha256()


def test_without_next_masks_only_steps_that_the_next_row_continues_are_kept():
    after = AFTER + (np.arange(7) == 2)[:, None] * 50  # An end that no flag marks.
    batch = transitions(saved(action_masks=MASKS, next_observations=after))
    assert batch["obs"].ravel().tolist() == [0, 1, 3, 5]
    assert_array_equal(batch["next_" + MASK][[0, 2, 3]], MASKS[[1, 4, 6]])


def test_an_empty_last_mask_allows_everything():
    ends = np.isin(np.arange(7), [1, 4, 6])[:, None]
    batch = transitions(saved(action_masks=MASKS, next_observations=AFTER, next_action_masks=MASKS & ~ends))
    assert_array_equal(batch["next_" + MASK], MASKS | ends)


def test_a_rounding_error_in_a_forbidden_actions_probability_is_removed():
    probs = MASKS / MASKS.sum(axis=1, keepdims=True)
    assert_allclose(Dataset(saved(action_masks=MASKS, action_probs=probs + 1e-9), None).action_probs, probs, rtol=1e-6)


def test_the_parts_of_a_nested_mask_are_joined_in_the_actions_order():
    def env():
        made = Ring()
        made.action_space = spaces.Dict([("z", spaces.Discrete(2)), ("a", spaces.Discrete(3))])
        return made

    arrays = {"actions/z": ARRAYS["actions"], "actions/a": ARRAYS["actions"], "actions": None}
    arrays |= {"infos/action_mask/a": MASKS, "infos/action_mask/z": MASKS[:, :2]}
    dataset = support.plan("bc", env, dataset=saved(**arrays)).dataset
    assert_array_equal(dataset.obs[MASK], np.hstack([MASKS[:, :2], MASKS]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action_masks": np.roll(MASKS, -1, axis=0)}, "action_masks forbids the action in row 0.*not of the next"),
        ({"action_masks": MASKS[:, :2]}, "has 2 entries. It needs 3"),
        ({"action_masks": MASKS.T}, r"has the shape \(3, 7\)"),
        ({"action_masks": MASKS * 0.5}, "holds 0.5"),
        ({"action_masks": np.array([{}] * 7)}, "action_masks holds object values"),
        ({"action_probs": np.full((7, 3), 1 / 3)}, "in row 0 for an action that the mask forbids"),
        ({"next_observations": AFTER, "next_action_masks": 0 * MASKS}, "allows nothing in row 0"),
        ({"next_observations": AFTER + 9}, "not consecutive steps.*Add next_action_masks"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_fault_in_the_masks_is_named_unless_they_are_turned_off(changes, message):
    name = saved(**{"action_masks": MASKS} | changes)
    with pytest.raises(InputError, match=message):
        support.plan("cql", Ring, dataset=name)
    assert support.plan("cql", Ring, dataset=name, action_masks=False).specs.mask is None


def test_a_mask_of_any_shape_gives_the_number_of_actions():
    assert Dataset(saved(action_masks=np.ones((7, 2, 2))), None).specs.action.choices == (4,)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": np.ones((7, 2), int), "action_masks": np.ones((7, 6))}, "more choices than its actions.*--env"),
        ({"actions": np.ones((7, 0))}, "at least one number in each row"),
    ],
)
def test_actions_whose_space_cannot_be_inferred_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Dataset(saved(**changes), None)


def test_a_mask_that_the_networks_read_is_never_made_up():
    name = saved(observations=None, **{"observations/cell": ARRAYS["observations"]})
    with pytest.raises(InputError, match="has no observations/action_mask"):
        support.plan("cql", lambda: Ring(observed=True), dataset=name)
    name = saved(observations=None, **{"observations/cell": ARRAYS["observations"], "observations/action_mask": MASKS})
    assert set(Dataset(name, None).specs.obs) == set(support.plan("dqn", lambda: Ring(observed=True)).specs.obs)


@pytest.mark.parametrize("env", ["none", Ring])
def test_minaris_first_info_holds_the_first_mask(env):
    masks = np.array([[0, 1, 1], [1, 0, 1], [0, 0, 0]], np.int8)
    episode = {"observations": np.float32([[0], [1], [2]]), "actions": [1, 2], "infos": {"action_mask": masks}}
    name = minari_dataset(Ring().observation_space, Ring.action_space, **episode)
    batch = support.plan("cql", env, dataset=name).dataset.transitions(np.arange(2))
    assert_array_equal(batch[MASK], masks[:2])
    assert_array_equal(batch["next_" + MASK], [masks[1], [1, 1, 1]])


@pytest.mark.parametrize("observed", [False, True])
def test_collect_writes_the_masks_and_the_probabilities_under_them(observed):
    def env():
        return Ring(observed)

    graphrl.collect(support.train("dqn", env, total_timesteps=5), "ring.npz", episodes=100, epsilon=0.4, env=env)
    assert ("next_observations/action_mask" if observed else "next_action_masks") in np.load("ring.npz")
    dataset = support.plan("cql", "none", dataset="ring.npz").dataset
    assert dataset.sha256() == support.plan("cql", env, dataset="ring.npz").dataset.sha256()
    assert_array_equal(dataset.obs[MASK][:5], ~np.eye(3, dtype=bool)[[0, 1, 2, 0, 1]])
    assert_allclose(np.sort(dataset.action_probs), [[0, 0.2, 0.8]] * 500)
    assert np.mean(dataset.action == dataset.action_probs.argmax(axis=1)) == pytest.approx(0.8, abs=0.06)
    with_env, without = (support.plan("cql", one, dataset="ring.npz", action_masks=False) for one in (env, "none"))
    assert with_env.specs == without.specs and not without.specs.mask and len(without.specs.obs) == 1 + observed


def test_cql_bootstraps_only_from_allowed_actions():
    """The action 2 pays 2 in cell 0, and is forbidden in cell 1. A linear Q cannot tell the cells apart."""
    steps = {"observations": np.zeros((3, 1)), "next_observations": np.zeros((3, 1)), "actions": [0, 1, 2]}
    masks = {"action_masks": np.ones((3, 3)), "next_action_masks": [[1, 1, 0]] * 3}
    np.savez("data.npz", rewards=[0, 1, 2], terminals=[0] * 3, **steps, **masks)
    settings = {"gamma": 0.5, "cql_alpha": 0, "target_period": 1, "learning_rate": 0.5, **support.TINY}
    policy = graphrl.load(support.train("cql", dataset="data.npz", **settings))
    assert_allclose(policy.q_values([0], action_masks=[1, 1, 1]), [1, 2, 3], atol=0.01)  # Unmasked: 2, 3 and 4.


def test_bc_gives_forbidden_actions_no_probability_in_its_loss():
    np.savez("data.npz", observations=np.zeros((2, 1)), actions=[0, 2], action_masks=[[1, 0, 0], [0, 0, 1]])
    run = support.train("bc", dataset="data.npz", total_timesteps=2, **support.TINY)
    assert float(support.rows(run, "progress")[-1]["policy_loss"]) == 0
    assert_array_equal(graphrl.load(run).action_probabilities([0], action_masks=[0, 1, 0]), [0, 1, 0])


@pytest.mark.parametrize("algo", ["bc", "cql"])
def test_a_dataset_without_masks_allows_everything_and_the_evaluation_is_masked(algo):
    name = saved(observations=np.arange(7.0)[:, None] % 3, actions=np.zeros(7, int))
    assert support.plan(algo, Ring, dataset=name).dataset.obs[MASK].all()
    assert support.train(algo, Ring, dataset=name, learning_rate=0.1, **support.TINY).eval_return_mean >= 2
    with pytest.raises(AssertionError, match="an illegal action"):
        support.train(algo, Ring, dataset=name, learning_rate=0.1, action_masks=False, **support.TINY)
