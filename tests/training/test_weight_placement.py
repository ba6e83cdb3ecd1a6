"""The rules of `init_map`, and the map that an error suggests."""

import shlex

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrl import InputError
from graphrl.config.init_map import InitMap
from graphrl.config.layers import Layer
from graphrl.training import map_suggestion, weight_placement
from graphrl.training.resolve import resolve


def mlp(layers, sizes, leaves=("kernel", "bias")):
    shapes = {}
    for layer, rows, columns in zip(layers.split(), sizes, sizes[1:], strict=False):
        shapes |= {f"{layer}/{leaves[0]}": (rows, columns), f"{layer}/{leaves[1]}": (columns,)}
    return shapes


def network(scope, *sizes):
    return mlp(" ".join([*(f"main/{scope}/hidden_{i}" for i in range(len(sizes) - 2)), f"main/{scope}/output"]), sizes)


NORMALIZER = {"main/normalizer/obs/mean": (3,), "main/normalizer/obs/std": (3,)}
PPO = network("policy", 3, 8, 8, 2) | network("value", 3, 8, 8, 1) | {"main/policy/log_std": (2,)}
HIDDEN = "main/policy/hidden_0"


def load(setting, arrays, ours=PPO | NORMALIZER):
    init_map = InitMap(setting)
    arrays = {name: np.ones(x) if isinstance(x, tuple) else np.array(x) for name, x in arrays.items()}
    weights = {name: x for name, x in arrays.items() if init_map.places_of(name)}
    unread = {name: x.shape for name, x in arrays.items() if name not in weights}
    placed = weight_placement.place(init_map, weights, unread, ours)
    weight_placement.refuse_dropped_normalizer(init_map, weights, unread, [(3,)])
    return placed.sources, weight_placement.reshaped(placed, ours)


@pytest.mark.parametrize(
    ("setting", "kernel", "bias"),
    [
        ({"pi/fc1/": HIDDEN + "/"}, "pi/fc1/W", "pi/fc1/b"),
        ({"fc": HIDDEN}, "fc/Variable_1", "fc/Variable"),
        ({"/": "main/policy"}, "hidden_0/weights", "hidden_0/biases"),
        ({"w1": HIDDEN + "/kernel", "b1": HIDDEN}, "w1", "b1"),
    ],
)
def test_a_layer_is_placed_whatever_its_variables_are_called(setting, kernel, bias):
    sources, values = load(setting, {kernel: (3, 8), bias: (1, 8, 1, 1)})
    assert sources == {f"{HIDDEN}/kernel": kernel, f"{HIDDEN}/bias": bias} and values[f"{HIDDEN}/bias"].shape == (8,)


def test_the_longest_key_counts_and_a_key_covers_whole_names_only():
    arrays = {"a/hidden_0/b": (8,), "a/hidden_1/b": (8,), "a/output/b": (5,), "ab/hidden_0/b": (8,)}
    setting = {"a": ["main/policy", "main/value"], "a/hidden_1": "main/value/hidden_1", "a/output": None}
    assert load(setting, arrays)[0] == {
        "main/policy/hidden_0/bias": "a/hidden_0/b",
        "main/value/hidden_0/bias": "a/hidden_0/b",
        "main/value/hidden_1/bias": "a/hidden_1/b",
    }


@pytest.mark.parametrize(
    ("arrays", "std"),
    [
        ({"f/mean": [1, 2, 3], "f/std": [2, 3, 0.5]}, [2, 3, 0.5]),
        ({"f/mean": [1, 2, 3], "f/var": [4, 9, 0], "f/count": 5}, [2, 3, 1e-4]),
        ({"f/runningsum": [10, 20, 30], "f/runningsumsq": [50, 130, 90], "f/count": 10}, [2, 3, 0.1]),
    ],
)
def test_each_form_of_a_normalizer_becomes_a_mean_and_a_deviation(arrays, std):
    _, values = load({"f": "main/normalizer/obs"}, arrays)
    assert_allclose([values[name] for name in NORMALIZER], [[1, 2, 3], std], rtol=1e-6)


@pytest.mark.parametrize(
    ("setting", "arrays", "message"),
    [
        ({"pi/fc_1": HIDDEN}, {"pi/fc1/w": (3, 8)}, "no such scope or variable. Did you mean 'pi/fc1'"),
        ({"fc": "main/policy/hidden0"}, {"fc/w": (3, 8)}, f"networks have no such .* '{HIDDEN}'"),
        ({"fc": HIDDEN}, {"fc/w": (3, 8), "fc/gamma": (8,)}, "no place for fc/gamma"),
        ({"fc": HIDDEN}, {"fc/w": (8, 3)}, "transpose"),
        ({"fc": HIDDEN}, {"fc/w": (4, 6)}, "hidden_sizes"),
        ({"a": HIDDEN, "b": HIDDEN}, {"a/w": (3, 8), "b/w": (3, 8)}, "both a/w and b/w"),
        ({"fc": HIDDEN}, {"fc/w": (3, 8), "rms/runningsum": (3,)}, "Add {rms: main/normalizer/obs}"),
        ({"f": "main/normalizer/obs"}, {"f/runningsum": (3,)}, "without the other running sums"),
        ({"f": "main/normalizer/obs"}, {"f/var": [1, -1, 1]}, "negative"),
        ({HIDDEN: "fc"}, {}, "The file's name comes first"),
        ({"fc": "target/q"}, {}, "copies of main"),
        ({"fc": HIDDEN, "fc/": HIDDEN}, {}, "twice"),
    ],
)
def test_a_wrong_map_is_refused(setting, arrays, message):
    with pytest.raises(InputError, match=message):
        load(setting, arrays)


def test_layers_at_one_place_are_joined_in_the_order_of_the_map():
    _, values = load(dict.fromkeys(("mu", "log_std"), "main/policy/output"), {"log_std/b": [1], "mu/b": [2]})
    assert values["main/policy/output/bias"].tolist() == [2, 1]


def test_a_normalizer_can_be_left_behind_on_purpose():
    assert list(load({"fc": HIDDEN, "rms": None}, {"fc/w": (3, 8), "rms/mean": (3,)})[0]) == [f"{HIDDEN}/kernel"]


def test_only_an_lstm_with_graphrls_names_is_loaded():
    ours = {"main/q/lstm/recurrent/kernel": (2, 8)}
    assert load({"cell": "main/q/lstm"}, {"cell/recurrent/kernel": (2, 8)}, ours)[0]
    with pytest.raises(InputError, match="gates"):
        load({"lstm1/wh": "main/q/lstm/recurrent"}, {"lstm1/wh": (2, 8)}, ours)


def suggested(theirs, ours):
    """Return the layers' sources under the suggested map, as the command line would parse and apply it."""
    setting = Layer.from_assignments(shlex.split(map_suggestion.flag(theirs, ours))[1:]).values["init_map"]
    sources = load(setting, theirs, ours)[0]
    return " ".join(sources[name] for name in ours if name in sources and not name.endswith("bias"))


WB = ("w", "b")
TWINS = network("critic/q1", 5, 8, 1) | network("critic/q2", 5, 8, 1)


@pytest.mark.parametrize(
    ("theirs", "ours", "expected"),
    [
        (
            mlp("m/pi_fc0 m/pi_fc1 m/pi", (3, 8, 8, 2), WB)
            | mlp("m/critic_fc0 m/critic_fc1 m/vf", (3, 8, 8, 1), WB)
            | {"m/pi/logstd": (1, 2)},
            PPO,
            "m/pi_fc0/w m/pi_fc1/w m/pi/w m/critic_fc0/w m/critic_fc1/w m/vf/w m/pi/logstd",
        ),
        (mlp("vf/a vf/b vf/c", (3, 8, 8, 1), WB), PPO, "vf/a/w vf/b/w vf/c/w"),
        (
            mlp("dense_8 dense_9 dense_10", (3, 8, 8, 2), WB) | mlp("dense_11 dense_12 dense_13", (3, 8, 8, 1), WB),
            PPO,
            "dense_8/w dense_9/w dense_10/w dense_11/w dense_12/w dense_13/w",
        ),
        (mlp("a_target/0 a_target/1", (5, 8, 1), WB) | mlp("q/0 q/1", (5, 8, 1), WB), TWINS, "q/0/w q/1/w"),
        (mlp("q1/a q1/b", (5, 8, 1), WB) | mlp("q2/a q2/b", (5, 8, 1), WB), TWINS, "q1/a/w q1/b/w q2/a/w q2/b/w"),
        ({"arr_0": (5, 8), "arr_1": (8,), "no": (8, 1), "it's, #3": (1,)}, TWINS, "arr_0 no"),
    ],
    ids=["one scope", "a critic alone", "default names", "a target", "twins", "no scopes"],
)
def test_the_suggested_map_loads_each_layer_into_its_role(theirs, ours, expected):
    assert suggested(theirs, ours) == expected


@pytest.mark.parametrize("sizes", [(8, 8), (40, 30), (8, 8, 8), (5,)])
def test_the_files_hidden_sizes_are_found(sizes):
    theirs = mlp("pi/a pi/b pi/c pi/d", (3, *sizes, 2))
    expected = network("policy", 3, *sizes, 2) | network("value", 3, *sizes, 1) | {"main/policy/log_std": (2,)}
    assert map_suggestion.better_hidden_sizes(theirs, PPO, (8, 8)) == (sizes, expected)


def test_hidden_sizes_are_found_for_a_shared_network_and_never_without_an_output_layer():
    def shared(size):
        layers = {"shared/hidden_0": (3, size), "policy/output": (size, 2), "value/output": (size, 1)}
        return {key: shape for name, sizes in layers.items() for key, shape in mlp(f"main/{name}", sizes).items()}

    assert map_suggestion.better_hidden_sizes(mlp("a b", (3, 5, 2)), shared(8), (8,)) == ((5,), shared(5))
    assert map_suggestion.better_hidden_sizes(mlp("a b", (3, 5, 7)), shared(8), (8,)) == ((8,), shared(8))


def test_the_table_of_a_large_file_is_short_and_has_no_control_characters():
    text = map_suggestion.table({f"\x1b[2J{i}": (7,) for i in range(1000)}, PPO)
    assert "\x1b" not in text and text.endswith(f"and {1000 + len(PPO) - map_suggestion.MAX_ROWS} more")


@pytest.mark.parametrize(
    ("env", "values", "expected"),
    [
        ("Acrobot-v1", {}, True),
        ("Acrobot-v1", {"init_map": {"fc": HIDDEN}}, False),
        ("Acrobot-v1", {"init_map": {"fc": HIDDEN}, "normalize_obs": True}, True),
        ("Acrobot-v1", {"init_map": {"agent": "main"}}, True),
        ("CartPole-v1", {"init_map": {"agent": "main"}}, False),
        ("CartPole-v1", {"init_map": {"rms": "main/normalizer/obs"}}, True),
    ],
)
def test_normalize_obs_follows_the_map_rather_than_the_preset(env, values, expected):
    assert resolve([Layer("test", {"algo": "ppo", "env": env, "init_from": "old", **values})]).normalize_obs == expected
