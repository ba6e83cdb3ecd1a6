"""The code blocks of the README, the docs and the examples run, and the generated pages are current."""

import contextlib
import inspect
import re
import runpy
import shlex
import shutil
import sys
import types
from pathlib import Path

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
from graphrl.user_code import notebooks, references

import support
from training import fake_loop

PAGES = [*support.ROOT.glob("*.md"), *sorted((support.ROOT / "docs").rglob("*.md"))]
PAGES = [page for page in PAGES if page.parent.name != "results"]
SMALLER = {
    "total_timesteps": 60, "learning_starts": 20, "buffer_size": 500, "batch_size": 16, "train_freq": 20,
    "gradient_steps": 1, "rollout_steps": 16, "block_steps": 10, "n_epochs": 1, "frames": 30, "eval_episodes": 1,
    "max_episode_steps": 20, "worker_backend": "in_process", "learner_path": "plain", "tensorboard": False,
    "num_envs": 1, "log_freq": 10, "intra_op_threads": 1, "inter_op_threads": 1,
    "optimizer": "sgd",
}  # fmt: skip
SMALLER_FLAGS = {"--stop-at": "30", "-n": "90", "--episodes": "2", "--seeds": "1", "--workers": "2"}


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


def block_with(code):
    """Return the first Python block on any page that contains this code."""
    return next(block for page in PAGES for block in python_blocks(page) if code in block)


def commands_in(path):
    """Return a file's commands, except those that need a cluster, a GPU or an emulator, which other tests fake."""
    text = path.read_text()
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL) if path.suffix == ".md" else [text]
    lines = [line for block in blocks for line in re.findall(r"(?<!-- )python run\.py (.*)", block)]
    return [shlex.split(line, comments=True) for line in lines if not re.search("--address|gpu|ALE/", line)]


def shrunk(layers, config=None, **options):
    full = resolve(layers, config, **options)  # The command must also be valid at its full size.
    changes = {key: value for key, value in SMALLER.items() if key in fields_of(type(full))}
    changes |= {"sequence_length": 4} if full.algo == "impala" else {}
    return resolve([*layers, Layer("the test", changes, lenient=True)], config, **options)


def needs_a_graph(words, later_commands):
    """Return whether a command builds a user's network, loads weights, or leaves results that only a real run has."""
    line = " ".join(words)
    if re.search(r"(--algo |encoder=)\S+\.py:|--init-from|^keypoints", line):
        return True
    out = re.search(r"--out (\S+)", line)
    readers = [" ".join(later) for later in later_commands if out and any(out[1] in word for word in later)]
    return any(re.search("^(evaluate|export|collect)|--init-from|--y", reader) for reader in readers)


EXAMPLES = [path for path in sorted((support.ROOT / "examples").glob("*.py")) if path.name != "log_to_mlflow.py"]
WITH_COMMANDS = [path for path in (*PAGES, *EXAMPLES) if commands_in(path)]


@pytest.mark.parametrize("graphs", ["where needed", support.thorough("everywhere")])
@pytest.mark.parametrize("path", WITH_COMMANDS, ids=lambda path: path.name)
def test_the_commands_run_at_small_sizes(path, graphs, monkeypatch, jobs_in_this_process):
    """By default most commands train with the fake loop. test_examples.py builds the examples' graphs."""
    shutil.copytree(support.ROOT / "examples", "examples")
    for name, text in re.findall(r"```(?:yaml|python)\n# (\S+\.(?:yaml|py))\n(.*?)```", path.read_text(), re.DOTALL):
        Path(name).write_text(text)
    monkeypatch.setattr(commands, "resolve", shrunk)
    monkeypatch.setattr(sweep, "resolve", shrunk)
    monkeypatch.setattr("graphrl.training.check_env.MAX_STEPS", 120)
    if graphs == "where needed":  # Drawing takes seconds, and tests/experiments checks the pictures.
        monkeypatch.setattr("matplotlib.figure.Figure.draw", lambda figure, renderer: None)
    lines, real_folders = commands_in(path), set()
    for index, words in enumerate(lines):
        is_real = path.suffix == ".md" and needs_a_graph(words, lines[index + 1 :])
        is_real = is_real or graphs == "everywhere" or bool(real_folders & set(words))
        if is_real and "--out" in words:
            real_folders.add(words[words.index("--out") + 1])
        pairs = zip(["", *words], words, strict=False)
        words = [word if word == "0" else SMALLER_FLAGS.get(before, word) for before, word in pairs]
        if words[0] == "sweep" or (words[0] == "reproduce" and words[1:]):
            is_compared = any(later[0] == "compare" for later in lines)  # That takes finished runs.
            words += ["--seeds", "1", *([] if is_compared else ["--stop-at", "30"])]
        if words[0] == "evaluate":
            words += ["--episodes", "2"]
        with contextlib.nullcontext() if is_real else fake_loop.installed():
            assert main(words) == 0, words


def test_every_python_block_compiles():
    blocks = [compile(block, page.name, "exec") for page in PAGES for block in python_blocks(page)]
    assert blocks


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "graphrl.train(" in "".join(python_blocks(page))], ids=lambda page: page.name
)
def test_a_page_that_trains_from_python_runs_as_notebook_cells(page, monkeypatch, caplog):
    cells = types.ModuleType("__main__")
    cells._ih = []  # IPython keeps the cells' source here.
    monkeypatch.setitem(sys.modules, "__main__", cells)
    monkeypatch.setattr(references, "_registered", {})
    monkeypatch.setattr("graphrl.api.training.resolve", shrunk)
    notebooks._warn_once.cache_clear()
    for block in python_blocks(page):
        cells._ih.append(block)
        exec(block, vars(cells))
    assert {support.summary(run)["status"] for run in Path("runs").iterdir()} == {"finished"}
    assert "cannot be saved" not in caplog.text


def test_the_optimizer_in_the_docs_takes_its_step():
    exec(block_with("class Adagrad"), names := {})
    with extend.tf.Graph().as_default(), extend.tf.Session() as session:
        x = extend.variable("x", [], 1.0)
        step = names["Adagrad"]().bound_to("loss", [x]).apply([extend.tf.constant(3.0)], 0.5)
        session.run(extend.tf.global_variables_initializer())
        session.run(step)
        assert session.run(x) == pytest.approx(1 - 0.5 * 3 / 9.1**0.5)


def test_the_code_that_loads_an_export_runs():
    shutil.copytree(support.ROOT / "tests/stored/format-1/sac-export", "catch-policy")
    exec(block_with("tf.saved_model.load("), names := {"batch_of_observations": [[1.0, 0.0, 0.0]]})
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


def test_the_tutorials_notebook_is_valid():
    assert nbformat.validate(nbformat.read(support.ROOT / "docs" / "tutorial.ipynb", 4)) is None


@pytest.mark.thorough
def test_the_tutorials_notebook_runs_in_a_kernel_and_its_agent_learns(monkeypatch):
    import nbclient

    monkeypatch.setenv("PYTHONPATH", str(support.ROOT))
    monkeypatch.setenv("IPYTHONDIR", "ipython")
    notebook = nbformat.read(support.ROOT / "docs" / "tutorial.ipynb", 4)
    nbclient.execute(notebook, timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 2
    assert not [output for output in outputs if "cannot be saved" in output.get("text", "")]
    assert graphrl.open_run("runs/first").eval_return_mean > 200 and Path("cartpole.onnx").exists()
    assert "main/policy/encoder/obs/features/kernel" in graphrl.load("runs/second").get_weights()
