"""Settings as people type them."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphrl import InputError
from graphrl.algorithms import registry
from graphrl.config.layers import Layer, build
from graphrl.config.presets import presets
from graphrl.config.yaml_files import dump, parse_text
from graphrl.store import configs
from graphrl.training.resolve import resolve


def from_file(content, *layers):
    Path("my.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return resolve(layers, "my.yaml")


def from_flags(*assignments):
    return resolve([Layer("flags", {"algo": "sac"}), Layer.from_assignments(assignments)])


@pytest.mark.parametrize("text", ["1e6", "1_000_000", "1.0e6", "1E+6", "1000000", "'1e6'", "01000000"])
def test_a_million_in_any_notation(text):
    for settings in (from_file(f"algo: sac\nbuffer_size: {text}"), from_flags(f"buffer_size={text}")):
        assert settings.buffer_size == 1_000_000 and type(settings.buffer_size) is int


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(encoding, newline):
    lines = ["# Größe für den Test", "algo: SAC", "learning_rate: 1e-4", "env_kwargs: {g: 1e1}", ""]
    settings = from_file(newline.join(lines).encode(encoding))
    assert (settings.algo, settings.learning_rate(0), settings.env_kwargs) == ("sac", 1e-4, {"g": 10.0})


@pytest.mark.parametrize("text", ["[64, 32]", "64,32", "64x32", "(64, 32)"])
def test_layer_sizes_in_any_notation(text):
    assert from_flags(f"hidden_sizes={text}").hidden_sizes == (64, 32)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gama: 0.9", "no setting 'gama'. Did you mean 'gamma'"),
        ("seed: 1\nseed: 2", "line 3: 'seed' is set twice"),
        ("batch_size: many", "batch_size is 'many', but must be a finite number"),
        ("batch_size: 2.5", "batch_size is 2.5, but must be a whole number"),
        ("batch_size: true", "batch_size is True"),
        ("gamma: 1.5", "gamma is 1.5, but must be at least 0 and at most 1"),
        ("gamma: .nan", "gamma is nan"),
        ("gamma: 0,9", "gamma is '0,9'"),
        ("activation: rellu", "Did you mean 'relu'"),
        ("learning_rate: [[0, 1e-3], [0, 1e-4]]", "steps that rise"),
        ("learning_rate: [1e-3, 1e-4]", r"\[step, value\] points"),
        ("learning_rate: [[0, 1e-3], [50%, -1]]", "at least 0"),
        ("priority_alpha: 0.3", "priority_alpha has no effect while prioritized is False"),
        ("env_kwargs: {g:9}", "a space after each colon"),
        ("seed: !!python/object/apply:os.getpid []", "is not allowed"),
        ("env_kwargs:\n\tg: 9", "a tab"),
        ("env_kwargs: &a {b: *a}", "aliases"),
        ("env_kwargs: " + "[" * 100_000, "nested too deeply"),
        ("env_kwargs:\n" + "".join(" " * depth + "a:\n" for depth in range(1, 500)), "nested too deeply"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)), "aliases"),
        ("#" * 1_000_001, "over 1 MB"),
    ],
    ids=lambda value: value[:24],
)
def test_mistakes_are_refused_with_the_file(line, message):
    with pytest.raises(InputError, match=f"my.yaml.*{message}"):
        from_file(f"algo: sac\n{line}\n")


@pytest.mark.parametrize(
    "line",
    [
        "gamma: [WORDS]", "device: WORDS", "include_files: [/WORDS]", "wrappers: [WORDS]", "standalone: WORDS",
        "worker_resources: {CPU: WORDS}\nworkers: 1", "? WORDS\n: 1", "? WORDS\n: 1\n? WORDS\n: 2",
        "env_kwargs: {a: WORDS}\nenv_kwargs.a.b: 1", "encoder: WORDS.py:A\ngamma: 2",
    ],
)  # fmt: skip
def test_an_error_shortens_a_very_long_value(line):
    with pytest.raises(InputError) as error:
        from_file("algo: sac\n" + line.replace("WORDS", "word " * 400))
    assert len(str(error.value)) < 400


def test_later_sources_win():
    assert from_flags().total_timesteps == 20_000  # The preset.
    assert from_flags("env=Other-v0").total_timesteps == 1_000_000  # The default.
    content = "algo: sac\ntotal_timesteps: 3\nseed: 3\ngamma: 0.3"
    settings = from_file(content, Layer("flags", {"seed": 4, "gamma": 0.4}), Layer.from_assignments(["gamma=0.5"]))
    assert (settings.learning_starts, settings.total_timesteps, settings.seed, settings.gamma) == (1000, 3, 4, 0.5)


def test_turning_a_feature_off_later_drops_its_settings():
    settings = from_file("algo: sac\nprioritized: yes\npriority_alpha: 0.3", Layer("flags", {"prioritized": False}))
    assert "priority_alpha" not in settings.plain()


def test_one_entry_of_a_mapping_can_be_set():
    settings = from_file("algo: sac\nenv_kwargs: {a: 1}", Layer.from_assignments(["env_kwargs.b=2"]))
    assert settings.env_kwargs == {"a": 1, "b": 2}


def test_percentages_stretch_with_the_total():
    rate = from_flags("learning_rate=[[10%, 1], [50%, 3], [100%, 0]]", "total_timesteps=1000").learning_rate
    assert [rate(step) for step in (0, 100, 300, 500, 750, 1000, 5000)] == [1, 1, 2, 3, 1.5, 0, 0]


# Latin-1 and the characters that YAML treats specially. For all of Unicode, hypothesis first builds a large table.
ALPHABET = "".join(map(chr, range(256))) + "\u2028\u2029\ufeff\ufffe\u0663\U0001f600"
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(ALPHABET)
tricky = st.sampled_from(["1e3", "no", "None", "010", "1:30", "2020-01-01", "<<", "="])


@given(st.recursive(scalars | tricky, lambda inner: st.lists(inner) | st.dictionaries(tricky, inner), max_leaves=8))
def test_what_is_written_reads_back(value):
    assert parse_text(dump({"key": value}), "test") == {"key": value}


@given(st.text(alphabet=" \t\n:-[]{},&*!|>'\"%@`#?<=ab01.e_", max_size=30))
def test_any_text_parses_or_raises_an_input_error(text):
    try:
        settings = from_flags(f"learning_rate={text}")
    except InputError as error:
        assert "learning_rate" in str(error)
    else:
        assert settings.learning_rate(0) >= 0


@pytest.mark.parametrize(
    "name",
    [preset.name for algo in registry.BY_NAME for preset in presets(algo) if preset.envs or algo in registry.BUILT_IN],
)
def test_each_preset_resolves_and_survives_being_stored(name):
    settings = resolve([], name)
    configs.write(Path("config.yaml"), settings.plain())
    stored = configs.read_layer(Path("config.yaml"))
    assert registry.stored_settings(stored) == resolve([], "config.yaml") == settings
    assert build(type(settings), [stored, Layer("flags", {"total_timesteps": 7})]).total_timesteps == 7


def test_changing_a_preset_that_was_read_changes_no_later_run():
    before = repr(presets("sac"))
    for preset in presets("sac"):
        preset.layer.values.clear()
    assert repr(presets("sac")) == before
