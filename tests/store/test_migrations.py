"""The steps that upgrade stored files, without building a graph. test_stored.py trains from their results."""

import json
import re
from pathlib import Path

import pytest

from graphrl import InputError
from graphrl.algorithms import registry
from graphrl.store import archive, configs, migrations
from graphrl.store.folder import RunFolder
from graphrl.store.migrations import InputRules

import support

STORED = support.ROOT / "tests" / "stored"
# Keys that depend on the settings, or are optional.
VARIABLE_KEYS = "^/model|^/settings|^/recorder/logs|/moments/|/own/|/previous$"


@pytest.mark.parametrize(
    ("run", "rules"),
    [
        ("format-1/cql", InputRules(strict=False, aliases=False)),
        ("format-2/cql", InputRules(strict=False, aliases=True)),
        ("run-folder-2/ppo", InputRules(strict=True, aliases=True)),
    ],
)
def test_a_stored_run_has_the_input_rules_of_its_release_and_no_edited_files(run, rules):
    folder = RunFolder.open(STORED / run)
    assert folder.input_rules == rules and folder.edited_files() == []


def manifest_of(run, **changes):
    content = json.loads((STORED / run / "manifest.json").read_text()) | changes
    Path("manifest.json").write_text(json.dumps(content))
    return content, RunFolder(".").manifest()


def test_a_manifest_of_release_0_3_0_gets_strict_rules_and_keeps_all_else():
    stored, upgraded = manifest_of("format-3/ppo-native", versions={"graphrl": "0.3.0"})
    assert stored.pop("format") == 1 and stored["files"]
    assert upgraded == stored | {"input_rules": {"strict": True, "aliases": True}, "worker_gpu": None}


def test_recorded_input_rules_are_not_derived_again():
    rules = {"strict": False, "aliases": False}
    assert manifest_of("run-folder-2/ppo", input_rules=rules)[1]["input_rules"] == rules


@pytest.mark.parametrize("version", [0, 3, "2", None])
def test_an_unknown_version_is_refused(version):
    with pytest.raises(InputError, match=f"has format version {version}, and this graphrl reads up to version 2"):
        manifest_of("run-folder-2/ppo", format=version)


def test_the_newest_version_of_each_format_has_stored_files():
    assert (STORED / f"format-{max(migrations.CHECKPOINT.version, migrations.CONFIG.version)}").is_dir()
    assert (STORED / f"run-folder-{migrations.RUN_FOLDER.version}").is_dir()


def key_paths(tree, prefix=""):
    if isinstance(tree, dict):
        return {path for key, item in tree.items() for path in (f"{prefix}/{key}", *key_paths(item, f"{prefix}/{key}"))}
    return {path for item in tree for path in key_paths(item, prefix)} if isinstance(tree, list) else set()


def test_every_stored_checkpoint_and_config_upgrades():
    for path in STORED.rglob("*/checkpoints/*.npz"):
        assert not [key for key in key_paths(archive.read(path)) if "/_" in key], path
    assert {configs.read(path)["algo"] for path in STORED.rglob("config.yaml")} <= set(registry.BY_NAME)
    assert list(archive.read(STORED / "format-1/keypoints/checkpoints/step-000000003000.npz")["specs"]) == ["obs"]


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("format-1/ddpg-workers", "format-2/ddpg-workers"),
        ("format-1/ppo-workers", "format-2/ppo-workers"),
        ("format-1/cql", "format-2/cql"),
        ("format-2/drqn-cells", "format-2/drqn-keypoints"),
    ],
)
def test_checkpoints_of_one_algorithm_upgrade_to_the_same_keys(older, newer):
    old, new = (key_paths(RunFolder(STORED / run).checkpoints.newest()) for run in (older, newer))
    assert not [path for path in old ^ new if not re.search(VARIABLE_KEYS, path)]


def test_a_recurrent_worker_of_format_1_upgrades_to_the_keys_of_format_2():
    old = RunFolder(STORED / "format-1/drqn").checkpoints.newest()["team"]["workers"][0]
    new = RunFolder(STORED / "format-2/drqn-keypoints").checkpoints.newest()
    for part in ("adder", "collector"):
        assert not [path for path in key_paths(old[part]) ^ key_paths(new[part]) if not re.search(VARIABLE_KEYS, path)]
