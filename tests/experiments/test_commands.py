"""`reproduce`, `sweep` and `plot` as a user runs them."""

import csv
import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from graphrl.cli import main
from graphrl.experiments import charts, job, run_job, scheduler
from graphrl.experiments.groups import group
from graphrl.experiments.selection import find
from graphrl.experiments.sweep import parse_grid
from graphrl.user_code import trust

import support

COUNTER = f"{support.SAMPLE_ENVS}:Counter"  # Each episode has 4 steps, and a return of 15.
SMALL = {key: value for key, value in support.small("ppo").items() if key not in ("eval_freq", "eval_episodes")}
del SMALL["device"], SMALL["intra_op_threads"], SMALL["inter_op_threads"]
TINY = {"hidden_sizes": [], "optimizer": "sgd"}


@pytest.fixture(autouse=True)
def _trust_the_sample_environment(_work_in_a_scratch_folder):
    trust.remember([("env", COUNTER)])


@pytest.fixture
def no_pictures(monkeypatch):
    """Rendering a report's chart takes longer than the run that it shows."""
    monkeypatch.setattr(charts, "save", lambda figure, path: None)


def write_recipe(figure, returns="evaluation", **settings):
    protocol = {"returns": returns, "window": 2}
    recipe = {"seeds": 3, "published": {"mean": figure}, "protocol": protocol, "differences": ["It is tiny."]}
    Path("mine.yaml").write_text(json.dumps(recipe | {"settings": SMALL | {"algo": "ppo", "env": COUNTER} | settings}))


def test_reproduce_resumes_judges_and_reports(jobs_in_this_process, monkeypatch, capsys):
    write_recipe(15)
    assert main(["reproduce", "mine.yaml", "--seeds", "1", "--stop-at", "100", "--device", "cpu"]) == 0
    assert "unfinished, at step 100" in capsys.readouterr().out
    monkeypatch.setattr(charts, "save", lambda figure, path: None)  # One picture is enough.
    assert main(["reproduce", "mine.yaml", "--seeds", "1"]) == 0
    assert "fewer than 3 seeds" in capsys.readouterr().out
    assert main(["reproduce", "mine.yaml"]) == 0
    assert "Runs in runs/reproduce: 1 of 3 done" in capsys.readouterr().out

    folder = Path("runs/reproduce/mine")
    text, seeds = (folder / "report.md").read_text(), json.loads((folder / "result.json").read_text())["seeds"]
    assert "| mine | 15.0 | 15.0 (15.0 to 15.0) | 15.0; 15.0; 15.0 | matches |" in text and "- It is tiny." in text
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert seeds[0]["weights_sha256"] == support.train("ppo", COUNTER).weights_sha256 != seeds[1]["weights_sha256"]

    write_recipe(20)  # Another figure needs no new runs, and fewer seeds cannot escape the verdict.
    assert main(["reproduce", "mine.yaml", "--seeds", "1"]) == 1 and "worse" in capsys.readouterr().out
    write_recipe(20, gamma=0.5)
    assert main(["reproduce", "mine.yaml", "--seed", "3"]) == 2 and "gamma was 0.99" in capsys.readouterr().err


def test_large_networks_get_the_cores_that_are_spare(jobs_in_this_process, no_pictures, monkeypatch):
    monkeypatch.setattr("graphrl.core.resources.cores", lambda: 2)
    write_recipe(15, hidden_sizes=[512, 512], batch_size=32, total_timesteps=4)
    assert main(["reproduce", "mine.yaml", "--seeds", "1"]) == 0
    assert "inter_op_threads: 2" in Path("runs/reproduce/mine/seed-0/config.yaml").read_text()

    monkeypatch.setattr(scheduler, "run_all", lambda *_, **__: [])
    for out, flags in {"crowded": "--seeds 2", "limited": "--seeds 1 --jobs 1"}.items():
        assert main(["reproduce", "mine.yaml", "--out", out, *flags.split()]) == 0
        assert job.Job.read(Path(out, "mine/seed-0")).settings["inter_op_threads"] == 1


@pytest.mark.parametrize(("jobs", "most_at_once"), [(None, 2), (3, 3), (1, 1)])
def test_jobs_fill_the_cores_with_their_workers_or_the_given_number_of_slots(jobs, most_at_once, monkeypatch, capsys):
    def start(self, folder):
        running.add(folder)
        counts.append(len(running))
        return lambda: running.remove(folder) or 0

    running, counts, folders = set(), [], [Path(name) for name in "abcd"]
    for folder in folders:
        folder.mkdir()
        job.Job({"workers": 1}, "", done=folder.name == "d").write(folder)
    monkeypatch.setattr(scheduler, "cores", lambda: 5)
    monkeypatch.setattr(scheduler._LocalRuns, "start", start)
    ended = dict(scheduler.run_all(Path(), folders, scheduler.JobOptions(jobs)))
    assert ended == dict.fromkeys(folders[:3], False) and max(counts) == most_at_once
    assert capsys.readouterr().out.endswith("[2/4] a has ended.\n[3/4] b has ended.\n[4/4] c has ended.\n")


@pytest.mark.parametrize("quiet", [False, True])
def test_a_running_job_shows_its_step_and_a_failure_is_printed_even_when_quiet(quiet, monkeypatch, capsys):
    (folder := Path("sweep/a")).mkdir(parents=True)
    job.Job({}, "").write(folder)
    (folder / "progress.csv").write_text("step\n1000\n2000\n")
    (folder / job.ERROR_FILE).write_text("Traceback\nIt broke.\n")
    monkeypatch.setattr(scheduler, "PRINT_SECONDS", 0)
    monkeypatch.setattr(scheduler, "POLL_SECONDS", 0)
    monkeypatch.setattr(scheduler._LocalRuns, "start", lambda self, folder: iter([None, 1]).__next__)
    assert list(scheduler.run_all(Path("sweep"), [folder], scheduler.JobOptions(quiet=quiet))) == [(folder, True)]
    *progress, failure = capsys.readouterr().out.splitlines()
    assert failure == "[1/1] a failed. It broke. See sweep/a/stderr.txt" and job.Job.read(folder).failed
    assert len(progress) == (0 if quiet else 2) and ("  a: step 2,000" in progress) != quiet


def test_a_killed_seed_withholds_the_verdict_until_it_is_run_again(
    jobs_in_this_process, fake_loop, no_pictures, monkeypatch, capsys
):
    def start(self, folder):
        if folder.name == "seed-3":
            return lambda: -signal.SIGKILL
        run_job.execute_job(folder, None)
        return lambda: 0

    write_recipe(15, returns="training", total_timesteps=8)
    with monkeypatch.context() as patch:
        patch.setattr("graphrl.experiments.scheduler._LocalRuns.start", start)
        assert main(["reproduce", "mine.yaml", "--seeds", "4"]) == 1
    assert "seed-3 failed. It was ended by SIGKILL." in capsys.readouterr().out
    main(["reproduce", "mine.yaml"])
    assert "15.0; failed | none: a seed failed" in Path("runs/reproduce/mine/report.md").read_text()
    assert main(["reproduce", "mine.yaml", "--seeds", "4"]) == 0 and "matches" in capsys.readouterr().out


@pytest.mark.parametrize("text", ["", '{"format": 1}', '{"format": 1, "settings": {}, "code_sha256": "", "a": 1}'])
def test_a_damaged_job_file_is_named_and_kept(text, capsys):
    write_recipe(15)
    (path := Path("runs/reproduce/mine/seed-0", job.FILE)).parent.mkdir(parents=True)
    path.write_text(text)
    assert main(["reproduce", "mine.yaml"]) == 2 and f"Cannot read {path}" in capsys.readouterr().err
    assert path.read_text() == text


def test_a_pause_adds_no_point_that_could_be_the_best(jobs_in_this_process, no_pictures):
    settings = SMALL | {"algo": "ppo", "env": COUNTER, "total_timesteps": 50, "eval_freq": 20}
    Path("mine.yaml").write_text(json.dumps({"protocol": {"point": "best", "window": 1}, "settings": settings}))
    command = ["reproduce", "mine.yaml", "--seeds", "1"]
    assert main([*command, "--stop-at", "30"]) == main(command) == 0
    (seed,) = json.loads(Path("runs/reproduce/mine/result.json").read_text())["seeds"]
    assert [step for step, _ in seed["curve"]] == [20, 40, 50]


def test_a_run_that_ends_before_its_episodes_fails(jobs_in_this_process, no_pictures, capsys):
    settings = SMALL | {"algo": "ppo", "env": COUNTER, "total_timesteps": 8}
    Path("mine.yaml").write_text(json.dumps({"seeds": 1, "protocol": {"train_episodes": 3}, "settings": settings}))
    assert main(["reproduce", "mine.yaml"]) == 1 and "before its 3 train_episodes" in capsys.readouterr().out


def test_a_protocol_can_count_episodes_after_the_warm_up_across_a_pause(jobs_in_this_process, no_pictures):
    settings = support.small("ddpg", env=COUNTER, learning_starts=10, **TINY) | {"algo": "ddpg"}
    protocol = {"returns": "training", "train_episodes": 5}
    Path("mine.yaml").write_text(json.dumps({"seeds": 1, "protocol": protocol, "settings": settings}))
    assert main(["reproduce", "mine.yaml", "--stop-at", "18"]) == main(["reproduce", "mine.yaml"]) == 0
    folder = Path("runs/reproduce/mine/seed-0")
    assert support.summary(folder)["steps"] == 28 and job.Job.read(folder).done


def test_a_sweep_ranks_goes_on_past_a_failure_and_is_plotted(jobs_in_this_process, fake_loop, capsys):
    kwargs = "env_kwargs={rewards: [1]},{rewards: [1, 2]},{rewards: [.inf]}"
    command = ["sweep", "--algo", "ppo", "--env", COUNTER, *support.flags(SMALL), "--grid", kwargs, "--seeds", "2"]
    assert main([*command, "--seed", "7", "--out", "sweep"]) == 1
    assert "NaN or infinite reward" in capsys.readouterr().out
    ranking = csv.DictReader(Path("sweep/ranking.csv").read_text().splitlines())
    ranks = [(row["rank"], row["mean"], row["seeds"], row["failed"]) for row in ranking]
    assert ranks == [("1", "1.0", "2", "0"), ("1", "3.0", "2", "0"), ("1", "", "0", "2")]  # Three environments.

    assert main(["plot", "sweep", "--to", "a/curves.svg", "--y", "eval_return", "--y", "updates", "--x", "time"]) == 0
    (groups,) = group(find(["sweep"])[0]).values()
    assert [[run.name for run in runs] for runs in groups.values()] == [["seed-7", "seed-8"]] * 3
    assert 'env_kwargs={"rewards": [1, 2]} (2 runs)' in Path("a/curves.svg").read_text()
    for tail, message in {"--y updats": "'updates'", "--by gama": "'gamma'", "--to x.txt": ".png"}.items():
        assert main(["plot", "sweep", "--to", "b.png", *tail.split()]) == 2 and message in capsys.readouterr().err
    support.python(
        "from graphrl.cli import main\n"
        "assert main('plot sweep --to b.png --average iqm --smooth 2'.split()) == 0\n"
        "assert main('compare sweep --to b.tex --to c.svg'.split()) == 0\n"
        "import graphrl\n"
        "assert graphrl.compare('sweep').scores\n"
        "assert not {'tensorflow', 'ray'} & set(sys.modules)"
    )


def test_edited_code_is_neither_mixed_into_a_sweep_nor_into_a_curve(jobs_in_this_process, fake_loop, capsys):
    command = ["sweep", "--algo", "ppo", "--env", "env.py:E", *support.flags(SMALL), "--seeds", "1", "--out", "sweep"]
    for name in ("Counter", "KeepsOwnState"):
        Path("env.py").write_text(f"from sample_envs import {name} as E")
        support.train("ppo", "env.py:E", out=f"plain/{name}", total_timesteps=8)
        assert main(command) == (0 if name == "Counter" else 2)
    assert main([*command[:-1], "second", "--stop-at", "8"]) == 0
    assert len(group(find(["sweep", "second"])[0])) == 2
    assert "Your code has changed" in capsys.readouterr().err and len(group(find(["plain"])[0])) == 2


def test_runs_can_be_grouped_by_one_setting():
    configs = {"a": "algo: sac\ntau: 1\nseed: 0", "b": "algo: sac\ntau: 1\nseed: 1", "c": "algo: ppo\nn_epochs: 2"}
    for name, text in configs.items():
        Path(name).mkdir()
        Path(name, "config.yaml").write_text(f"env: Pendulum-v1\n{text}")
    groups = group([Path(name) for name in configs], by=["tau"])
    assert groups == {"Pendulum-v1": {"tau=1": [Path("a"), Path("b")], "without tau": [Path("c")]}}


@pytest.mark.parametrize("ending", [signal.SIGINT, support.thorough(signal.SIGKILL)])
def test_a_stopped_sweep_leaves_saved_runs_and_no_process(ending):
    settings = SMALL | TINY | {"total_timesteps": 10**7}
    driver = support.forked("sweep", "--algo", "ppo", *support.flags(settings), "--seeds", "1", "--out", "sweep")
    try:
        support.wait_for(lambda: support.rows("sweep/all/seed-0", "progress"), driver)
        (child,) = psutil.Process(driver.pid).children()
    finally:
        os.kill(driver.pid, ending)
    driver.join()
    assert driver.exitcode == (130 if ending == signal.SIGINT else -ending)
    support.wait_for(lambda: support.gone(child), seconds=30)
    assert support.summary("sweep/all/seed-0")["status"] == "interrupted"


def test_the_grid_is_read_as_a_config_is():
    grid = parse_grid(["tau=1e-3, 0.5", "norm=[layer,none]", "hidden_sizes=[8,8],[16]"])
    assert parse_grid(["hidden_sizes=[64,32]"]) == {"hidden_sizes": [[64, 32]]}
    assert grid == {"tau": [1e-3, 0.5], "norm": ["layer", "none"], "hidden_sizes": [[8, 8], [16]]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--grid gamma", "KEY=A,B"),
        ("--grid gamma=0.9,2", "gamma is 2, but must be"),
        ("--grid gamma=0.9,0.9", "has one twice"),
        ("--grid seed=1,2", "--seeds"),
        ("--grid gamma=0.9,1 --set gamma=1", "both fixed and on the grid"),
        ("--grid log_std_init=0,-1", "log_std_init has no effect"),
        ("--grid env=CartPole-v1,Pendulum-v0", "Pendulum-v1"),
    ],
)
def test_a_wrong_grid_is_refused_before_anything_runs(arguments, message, capsys):
    assert main(["sweep", "--algo", "ppo", *arguments.split()]) == 2
    assert message in capsys.readouterr().err and not Path("runs").exists()
