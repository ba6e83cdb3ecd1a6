"""No code in a file is run, and a damaged or hostile file is rejected quickly."""

import base64
import io
import json
import os
import pickle
import random
import shutil
import struct
import sys
import tracemalloc
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as np_strategies

import graphrl
from graphrl import InputError
from graphrl.envs.source import EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.importers import adapt_weights, agent_files, importing, torch_files, unpickling
from graphrl.store import limits
from graphrl.store.limits import UnreadableError

import support
from foreign import tasks
from sample_envs import Sampled

FOREIGN = support.ROOT / "tests" / "foreign"


class Payload:
    def __reduce__(self):
        return os.mkdir, ("pwned",)


PAYLOAD = pickle.dumps(Payload(), 2)


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def members_of(name):
    return limits.unzipped((FOREIGN / name / "agent.zip").read_bytes())


def with_data(name, key):
    members, entry = members_of(name), {":serialized:": base64.b64encode(PAYLOAD).decode()}
    return zipped(members | {"data": json.dumps(json.loads(members["data"]) | {key: entry})})


def objects_npz():
    np.savez(buffer := io.BytesIO(), w=np.array([Payload()], object))
    return buffer.getvalue()


def attempt(path, task="vector-uneven"):
    """Import an agent. Return the error message, or None if the import works."""
    try:
        graphrl.import_agent(path, lambda: Sampled(*tasks.spaces_of(task, gym.spaces)), "run")
    except InputError as error:
        assert not Path("run").exists() and "\n" not in str(error)
        return str(error)
    shutil.rmtree("run")
    return None


CARRIERS = {
    "a whole file": lambda: {"agent.pkl": PAYLOAD},
    "sb2's data": lambda: {"agent.pkl": pickle.dumps(({"policy": Payload(), "tau": 1}, [Payload()]))},
    "sb2's zip": lambda: {"agent.zip": with_data("sb2/td3", "policy")},
    "sb2's arrays": lambda: {"agent.zip": zipped(members_of("sb2/td3") | {"parameters": objects_npz()})},
    "sb3's data": lambda: {"agent.zip": with_data("sb3/td3", "observation_space")},
    "sb3's tensors": lambda: {
        "agent.zip": zipped(members_of("sb3/td3") | {"policy.pth": zipped({"a/data.pkl": PAYLOAD})})
    },
    "pytorch's old stream": lambda: {"agent.zip": zipped(members_of("sb3/td3") | {"policy.pth": PAYLOAD * 5})},
    "a normalizer": lambda: {"agent.zip": zipped(members_of("sb3/td3")), "vecnormalize.pkl": PAYLOAD},
    "a config": lambda: {
        "agent.zip": zipped(members_of("sb3/td3")),
        "config.yml": b"a: !!python/object/apply:os.mkdir [pwned]",
    },
    "a config's text": lambda: {
        "agent.zip": zipped(members_of("sb3/td3")),
        "config.yml": b"normalize: open('pwned', 'w')",
    },
    "baselines' variables": lambda: {"agent": pickle.dumps({"ppo2_model/pi/w:0": Payload()})},
    "deepq": lambda: {"agent.pkl": pickle.dumps((zipped({"model": PAYLOAD}), {"q_func": Payload()}))},
}


@pytest.mark.parametrize("carrier", CARRIERS)
def test_a_payload_writes_no_file(carrier):
    Path("agent").mkdir()
    for name, content in CARRIERS[carrier]().items():
        Path("agent", name).write_bytes(content)
    attempt("agent")
    assert not Path("pwned").exists()


def test_a_payload_in_spinning_ups_folder_is_not_even_read_and_would_work_under_pickle():
    shutil.copytree(FOREIGN / "spinning-up/ppo", "agent")
    for name in ("tf1_save/model_info.pkl", "vars.pkl"):
        Path("agent", name).write_bytes(PAYLOAD)
    assert attempt("agent") is None and not Path("pwned").exists()
    pickle.loads(PAYLOAD)
    assert Path("pwned").exists()


def test_no_module_that_a_pickle_names_is_imported():
    assert unpickling.loads(b"cthis\ns\n.").path == "this.s" and "this" not in sys.modules


def test_an_array_with_permuted_axes_keeps_their_order():
    array = np.arange(24).reshape(2, 3, 4).transpose(1, 2, 0)
    np.testing.assert_array_equal(unpickling.loads(pickle.dumps(array, 5)), array)


def nested(depth):
    return b"\x80\x02)" + b"\x85" * depth + b"."


def shared(depth):
    """Return a pickle in which each level holds the one below it twice, and the whole is a dict's key."""
    return b"\x80\x02})" + b"2\x86" * depth + b"Ns."


def huge_npz():
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**8, 10**3)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return zipped({"w.npy": buffer.getvalue()})


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (lambda: b"", "it is empty"),
        (lambda: b"<!DOCTYPE html>", "it is not an agent of"),
        (lambda: b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (lambda: zipped({"readme.txt": ""}), "it is not an agent of"),
        (lambda: (FOREIGN / "sb3/td3/agent.zip").read_bytes()[:-30], "damaged"),
        (lambda: (FOREIGN / "sb2/sac/agent.pkl").read_bytes()[:-300], "damaged"),
        (lambda: nested(100_000), "nested deeper than the limit of 50"),
        (lambda: shared(200), "it is not an agent of"),
        (lambda: b"\x80\x02" + b"N0" * 300_000 + b"N.", "limit of 500,000 steps"),
        (lambda: b"\x80\x05\x96" + struct.pack("<Q", 1 << 40) + b".", "damaged"),
        (lambda: zipped(members_of("sb2/td3") | {"parameters": huge_npz()}), "fewer bytes than its shape says"),
        (lambda: zipped(members_of("sb2/td3") | {"data": "[" * 100_000}), "damaged"),
        (lambda: zipped({"data": bytes(3 << 20)}), "unpacks to more than the limit"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(content, text, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 2 << 20 if "unpacks" in text else limits.MAX_BYTES)
    Path("agent").write_bytes(content())
    assert text in attempt("agent")


def test_an_array_that_no_layer_accounts_for_is_refused():
    members = members_of("sb2/td3")
    for name, text in {
        "model/pi/gate/kernel:0": "it has model/pi/gate/kernel",
        "model/lstm1/wx:0": "recurrent",
    }.items():
        np.savez(buffer := io.BytesIO(), **limits.read_npz(members["parameters"]), **{name: np.zeros(2)})
        Path("agent").write_bytes(zipped(members | {"parameters": buffer.getvalue()}))
        assert text in attempt("agent")


@pytest.mark.parametrize(
    ("offset", "shape", "strides"), [(0, (10**6, 10**3), (0, 0)), (0, (2,), (-1,)), (3, (2,), (1,))]
)
def test_a_tensor_cannot_reach_outside_its_storage(offset, shape, strides):
    call = unpickling.Call(unpickling.Name("torch._utils._rebuild_tensor_v2"), ("0", offset, shape, strides))
    with pytest.raises((UnreadableError, ValueError, TypeError)):
        torch_files._tensor(call, {"0": bytes(16)}, {"0": np.dtype("f4")})


def mutated(content, rng):
    """Corrupt a few bytes. An archive is usually unpacked first, or its checksum would shield the readers."""
    if content.startswith(b"PK") and rng.random() < 0.9:
        members = limits.unzipped(content)
        name = rng.choice([name for name in members if "optimizer" not in name and "/." not in name])
        return zipped(members | {name: mutated(members[name], rng)})
    changed = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, size = rng.randrange(len(changed) + 1), rng.choice([1, 1, 1, 4, 30])
        changed[at : at + size] = rng.choice([rng.randbytes(size), b"\xff" * size, b"", changed[at : at + size] * 2])
    return bytes(changed)


@pytest.mark.parametrize("rounds", [25, support.thorough(int(os.environ.get("FUZZ_ROUNDS", 150)))])
@pytest.mark.parametrize(
    ("name", "task", "pattern"),
    [
        ("sb2/ppo2-normalized", "vector-even", "*.pkl"),
        ("sb2/ddpg-normalized", "vector-uneven", "*.pkl"),
        ("sb2/td3", "vector-uneven", "*.zip"),
        ("sb3/sac", "parts-uneven", "*.zip"),
        ("baselines", "vector-even", "ppo2-copy"),
        ("baselines", "vector-choice", "deepq.pkl"),
        ("spinning-up/ppo", "vector-uneven", "tf1_save/**/[sv]*.*"),
    ],
)
def test_fuzzed_files_give_refusals_or_valid_imports_in_little_memory(name, task, pattern, rounds):
    rng = random.Random(name + pattern)
    folder = Path(shutil.copytree(FOREIGN / name, "agent"))
    originals = {path: path.read_bytes() for path in sorted(folder.glob(pattern))}
    file = folder / pattern if name == "baselines" else agent_files.locate(folder, "")
    specs = read_specs(EnvSource("", function=lambda: Sampled(*tasks.spaces_of(task, gym.spaces))))
    shapes = {key: value.shape for key, value in adapt_weights.adapt(agent_files.read(file), specs).variables.items()}
    refused = 0
    tracemalloc.start()
    try:
        for _ in range(rounds):
            (path := rng.choice(list(originals))).write_bytes(mutated(originals[path], rng))
            try:
                with importing.as_input_error(file):
                    found = adapt_weights.adapt(agent_files.read(file), specs).variables
                if {key: value.shape for key, value in found.items()} != shapes:
                    attempt(file, task)  # Only a graph can tell whether these layers fit together.
            except InputError:
                refused += 1
            path.write_bytes(originals[path])
        assert tracemalloc.get_traced_memory()[1] < 200e6 and 0 < refused < rounds
    finally:
        tracemalloc.stop()


_ARRAYS = np_strategies.arrays(
    st.sampled_from(["f4", "f8", "u1", "i8", "?", ">f4"]), np_strategies.array_shapes(min_dims=0, min_side=0)
)
_TEXT = st.text("aé\0\n\\'\U0001d11e")  # One character of each kind that some protocol escapes.
_LEAVES = st.none() | st.integers() | _TEXT | st.binary() | _ARRAYS | _ARRAYS.map(np.transpose)


@given(
    st.recursive(_LEAVES, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.text("ab"), x), max_leaves=5),
    st.integers(0, 5),
)
def test_plain_data_reads_as_pickle_reads_it(value, protocol):
    np.testing.assert_equal(unpickling.loads(pickle.dumps(value, protocol)), value)
