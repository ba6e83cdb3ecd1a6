"""The commands in the README, the docs and the examples run, and the pages are current."""

import inspect
import re
import runpy
import shlex
import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest

import graphrl
from graphrl import extend
from graphrl.cli import commands, main
from graphrl.config.fields import fields_of
from graphrl.config.layers import Layer
from graphrl.experiments import sweep
from graphrl.inference.policy import TrainedPolicy
from graphrl.training.resolve import resolve

import support

PAGES = [*support.ROOT.glob("*.md"), *sorted((support.ROOT / "docs").rglob("*.md"))]
PAGES = [page for page in PAGES if page.parent.name != "results"]
SMALLER = {
    "total_timesteps": 60, "learning_starts": 20, "buffer_size": 500, "batch_size": 16, "train_freq": 20,
    "gradient_steps": 1, "rollout_steps": 16, "block_steps": 10, "n_epochs": 1, "frames": 30, "eval_episodes": 1,
    "max_episode_steps": 20, "worker_backend": "in_process", "learner_path": "plain", "tensorboard": False,
    "num_envs": 1, "log_freq": 10,
}  # fmt: skip
SMALLER_FLAGS = {"--stop-at": "30", "-n": "90", "--episodes": "2", "--seeds": "1", "--workers": "2"}


def commands_in(path):
    """Those that need a cluster, a GPU or an emulator are left to the tests that have or fake one."""
    text = path.read_text()
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL) if path.suffix == ".md" else [text]
    lines = [line for block in blocks for line in re.findall(r"(?<!-- )python run\.py (.*)", block)]
    return [shlex.split(line, comments=True) for line in lines if not re.search("--address|gpu|ALE/", line)]


def shrunk(layers, config=None, **options):
    full = resolve(layers, config, **options)  # As it stands, it must be valid too.
    changes = {key: value for key, value in SMALLER.items() if key in fields_of(type(full))}
    return resolve([*layers, Layer("the test", changes, lenient=True)], config, **options)


WITH_COMMANDS = [path for path in (*PAGES, *sorted((support.ROOT / "examples").glob("*.py"))) if commands_in(path)]
WITH_COMMANDS.remove(support.ROOT / "examples/log_to_mlflow.py")  # test_examples.py runs its command.
USUAL = [path for path in WITH_COMMANDS if path.parent.name not in ("algorithms", "examples")]


@pytest.mark.parametrize("path", support.first(USUAL, WITH_COMMANDS), ids=lambda path: path.name)
def test_the_commands_run_at_small_sizes(path, monkeypatch, jobs_in_this_process):
    shutil.copytree(support.ROOT / "examples", "examples")
    for name, text in re.findall(r"```(?:yaml|python)\n# (\S+\.(?:yaml|py))\n(.*?)```", path.read_text(), re.DOTALL):
        Path(name).write_text(text)
    monkeypatch.setattr(commands, "resolve", shrunk)
    monkeypatch.setattr(sweep, "resolve", shrunk)
    for words in commands_in(path):
        words = [SMALLER_FLAGS.get(before, word) for before, word in zip(["", *words], words, strict=False)]
        several = words[0] == "sweep" or (words[0] == "reproduce" and words[1:])
        assert main(words + (["--seeds", "1", "--stop-at", "30"] if several else [])) == 0, words


def test_the_python_pages_code_runs(monkeypatch):
    monkeypatch.setattr("graphrl.api.training.resolve", shrunk)
    page, names = (support.ROOT / "docs" / "python.md").read_text(), {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    assert names["action"].shape == (1,)


def test_the_optimizer_in_the_docs_takes_its_step():
    blocks, names = (
        re.findall(r"```python\n(.*?)```", (support.ROOT / "docs" / "extending.md").read_text(), re.DOTALL),
        {},
    )
    exec(blocks[-1], names)
    with extend.tf.Graph().as_default(), extend.tf.Session() as session:
        x = extend.variable("x", [], 1.0)
        step = names["Adagrad"]().bound_to("loss", [x]).apply([extend.tf.constant(3.0)], 0.5)
        session.run(extend.tf.global_variables_initializer())
        session.run(step)
        assert session.run(x) == pytest.approx(1 - 0.5 * 3 / 9.1**0.5)


def test_the_code_that_loads_an_export_runs():
    shutil.copytree(support.ROOT / "tests/stored/format-1/sac-export", "catch-policy")
    (block,) = re.findall(r"```python\n(.*?)```", (support.ROOT / "docs" / "runs.md").read_text(), re.DOTALL)
    exec(block, names := {"batch_of_observations": [[1.0, 0.0, 0.0]]})
    assert names["action"].shape == (1, 1)


def test_links_and_named_scripts_exist():
    def anchors(page):
        return [re.sub(r"[^\w -]", "", title).replace(" ", "-").lower() for title in re.findall(r"(?m)^#+ (.*)", page)]

    for page in PAGES:
        text = page.read_text()
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target.read_text())), (page, file, anchor)
        for script in re.findall(r"\b(?:benchmarks|examples|docs|graphrl|tests)/[\w/]+\.py", text):
            assert (support.ROOT / script).exists(), (page, script)


def test_the_generated_pages_are_current():
    generate = runpy.run_path(str(support.ROOT / "docs" / "generate.py"))
    for name, text in generate["pages"]().items():
        assert (support.ROOT / "docs" / name).read_text() == text, "Run docs/generate.py."


@pytest.mark.parametrize("module", [graphrl, extend])
def test_every_public_name_exists_and_is_documented(module):
    page = (support.ROOT / "docs" / ("api.md" if module is graphrl else "extending.md")).read_text()
    assert [name for name in module.__all__ if not hasattr(module, name) or f"`{name}" not in page] == []


def test_every_public_function_documents_its_arguments():
    things = [getattr(module, name) for module in (graphrl, extend) for name in module.__all__]
    things += [
        member for cls in (TrainedPolicy, extend.Callback) for name, member in vars(cls).items() if name[0] != "_"
    ]
    for function in filter(inspect.isfunction, things):
        listed = re.findall(
            r"(?m)^    \**(\w+): ", inspect.getdoc(function).partition("Args:")[2].partition("Returns:")[0]
        )
        assert sorted(listed) == sorted(set(inspect.signature(function).parameters) - {"self"}), function


def test_the_tutorials_notebook_runs_and_its_agent_learns(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(support.ROOT))
    monkeypatch.setenv("IPYTHONDIR", "ipython")
    notebook = nbformat.read(support.ROOT / "docs" / "tutorial.ipynb", 4)
    nbformat.validate(notebook)
    nbclient.execute(notebook, timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 2
    assert not [output for output in outputs if "cannot be saved" in output.get("text", "")]
    assert graphrl.open_run("runs/first").eval_return_mean > 200 and Path("cartpole.onnx").exists()
    assert "main/policy/encoder/obs/features/kernel" in graphrl.load("runs/second").get_weights()
