"""Parsing the command line, and what the commands print."""

import re
import sys
from pathlib import Path

import pytest

from graphrl.algorithms import registry
from graphrl.cli import main
from graphrl.cli.arguments import parse, setting_layers
from graphrl.cli.flags import COMMANDS
from graphrl.config.fields import fields_of
from graphrl.training.resolve import resolve

import support


def test_the_commands_that_a_run_suggests_work(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["run.py"])
    assert main(["--algo", "DDPG", "--stop-at", "1e2", *support.flags(support.small("ddpg", max_episode_steps=5))]) == 0
    printed = capsys.readouterr()
    assert printed.err == "" and "The results are in runs/ddpg-Pendulum-v1-1" in printed.out
    hints = [line.partition("python run.py ")[2].split() for line in printed.out.splitlines() if "run.py" in line]
    assert [hint[0] for hint in hints] == ["resume", "evaluate"]
    assert [main(hint) for hint in [*hints, ["verify", hints[0][1]], ["export", hints[0][1], "--to", "out"]]] == [0] * 4
    printed = capsys.readouterr().out
    assert all(
        text in printed for text in ("Finished at step 200", "over 100 episodes", "identical", "saved_model.load")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--algo sca", "Did you mean 'sac'"),
        ("--seed 1", "Name an algorithm with --algo"),
        ("--algo sac --sed 1", "Did you mean '--seed'"),
        ("--algo sac --set gamma", "KEY=VALUE"),
        ("--algo sac --set gamma=1 --set gamma=0", "set twice"),
        ("--algo sac -n 0", "total_timesteps is '0', but must be at least 1"),
        ("--algo sac --stop-at soon", "--stop-at"),
        ("--algo sac --device tpu", "auto, cpu, gpu or gpu:N"),
        support.thorough("--algo sac --device gpu:99", "gpu:99"),
        ("--algo sac --config pendulm", "Did you mean 'sac/pendulum'"),
        ("--algo sac --set buffer_size=10", "cannot hold one batch"),
        ("evalute x", "Did you mean 'evaluate'"),
        ("evaluate nowhere", "not a run's folder"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, message, capsys):
    assert main(arguments.split()) == 2
    printed = capsys.readouterr().err
    assert printed.startswith("error: ") and message in printed and printed.count("\n") == 1
    assert not list(Path().glob("runs/*"))


@pytest.mark.parametrize(
    "command",
    [
        "--algo sac --init-from",
        "--init-from",
        "--algo sac --config",
        "--algo sac --out",
        "--algo cql --dataset",
        "resume",
        "evaluate",
    ],
)
def test_a_path_that_is_too_long_for_the_system_gets_one_line_and_status_2(command, capsys):
    assert main([*command.split(), "x" * 5000]) == 2
    printed = capsys.readouterr().err
    assert printed.startswith("error: ") and printed.count("\n") == 1 and len(printed) < 1000
    assert not list(Path().glob("runs/*"))


@pytest.mark.parametrize(
    ("arguments", "settings"),
    [
        (
            "--algo a --env e --seed 1 -n 2 --num-envs 3 --workers 4 --init-from i --dataset d --device cpu --out o",
            {"algo": "a", "env": "e", "seed": "1", "total_timesteps": "2", "num_envs": "3", "workers": "4"}
            | {"init_from": "i", "dataset": "d", "device": "cpu"},
        ),
        (
            "resume run -n 2 --device cpu --dataset d --stop-at 1",
            {"total_timesteps": "2", "device": "cpu", "dataset": "d"},
        ),
        ("keypoints --method permakey --env e", {"algo": "permakey", "env": "e"}),
        ("check --env e --device gpu", {"env": "e"}),
    ],
)
def test_the_flags_that_stand_for_settings(arguments, settings):
    flags, assigned = setting_layers(parse([*arguments.split(), "--set", "gamma=x"]))
    assert flags.values == settings and assigned.values == {"gamma": "x"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_for_every_argument(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert COMMANDS[command].summary[1:] in capsys.readouterr().out
    assert all(argument.options["help"] for argument in COMMANDS[command].arguments)


def test_run_py_passes_the_exit_status_on():
    assert "run.py --algo sac" in support.command("trian", check=2).stderr


def test_help_list_and_mistakes_load_neither_tensorflow_nor_ray():
    support.python(
        "import contextlib\nfrom graphrl.cli import main\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "assert [main(line.split()) for line in ('list', 'list sac')] == [0, 0]\n"
        "for tail in ('--set gama=1', '--env Pendulum-v0', '--env CartPole-v1', '--init-from nowhere'):\n"
        "    assert main(['--algo', 'sac', *tail.split()]) == 2\n"
        "assert not {'tensorflow', 'ray'} & set(sys.modules)"
    )


@pytest.mark.parametrize("algo", registry.BUILT_IN)
def test_the_list_of_settings_starts_with_the_key_settings_and_is_a_valid_config(algo, capsys):
    cls = registry.find(algo)
    assert main(["list", algo]) == 0
    printed = capsys.readouterr().out
    first, others = (re.findall(r"(?m)^(\w+):", part) for part in printed.split("# Other settings\n"))
    assert printed.startswith("# Key settings\n") and first == ["algo", *cls.key_settings] and len(first) == 11
    assert sorted(first + others) == sorted(fields_of(cls.settings_class))
    Path("all.yaml").write_text(printed)
    settings = resolve([], "all.yaml")
    assert settings.algo == algo and settings.batch_size == fields_of(cls.settings_class)["batch_size"].default
