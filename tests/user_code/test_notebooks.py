"""Classes and functions of a notebook are saved with the run."""

import shutil
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import graphrl
from graphrl.store.folder import RunFolder
from graphrl.user_code import notebooks, references

import support

CELLS = [
    "import gymnasium as gym\nimport numpy as np\nfrom graphrl.extend import DQN, dense, tf\nWIDTH = 5\nx = object()",
    "def squash(x):\n    return tf.tanh(x)\ndef encoder(x):\n    return squash(dense('mine', x, WIDTH))",
    "class Wide(DQN):\n    def value_network(self, x, action, training):\n        return dense('old', x, 3)",
    "class Wide(DQN):\n    def value_network(self, x, action, training):\n        return dense('new', x, 2 * WIDTH)",
    "SCALE = np.float32([1, 2, 3, 4])\nclass Scale(gym.ObservationWrapper):\n    def observation(self, obs):\n"
    "        return obs * SCALE",
]


@pytest.fixture
def notebook(monkeypatch):
    """A function that runs cells as IPython does, and returns their module."""
    main = types.ModuleType("__main__")
    main._ih = []
    monkeypatch.setitem(sys.modules, "__main__", main)
    monkeypatch.setattr(references, "_registered", {})
    notebooks._warn_once.cache_clear()

    def run(*texts):
        for text in texts:
            main._ih.append(text)
            exec(text, vars(main))
        return main

    return run


def test_a_run_of_cells_resumes_without_the_notebook(notebook, own_graphs):
    own = notebook(*CELLS)
    settings = support.small("dqn", encoder=own.encoder, wrappers=[own.Scale], total_timesteps=80, quiet=True)
    settings |= {"optimizer": "sgd", "train_freq": 4, "gradient_steps": 1}
    paused = graphrl.train(own.Wide, "CartPole-v1", stop_at=60, **settings)
    whole = graphrl.train(own.Wide, "CartPole-v1", out=shutil.copytree(paused, "copy"), resume=True, **settings)
    assert (whole.status, len(RunFolder(whole).manifest()["resumes"])) == ("finished", 1)
    assert whole.updates > paused.updates > 0
    vars(own).clear()
    references._registered.clear()
    Path(".cache").rename("gone")
    assert graphrl.resume(paused, quiet=True).weights_sha256 == whole.weights_sha256
    assert support.weights(whole)["main/q/new/kernel"].shape == (5, 10)


def test_a_changed_constant_gives_another_file(notebook):
    own = notebook(*CELLS)
    first, again = notebooks.save(own.encoder), notebooks.save(own.encoder)
    assert first == again != notebooks.save(notebook("WIDTH = 6").encoder)


@pytest.mark.parametrize(
    ("texts", "why"),
    [
        (["thing = object()\ndef f(x):\n    return thing"], "it uses thing"),
        (["N = 1\ndef f(x, n=N):\n    return n", "N = 2"], "f is no longer what its source says"),
        (["N = 1\nclass f:\n    n = N", "N = 2"], "f is no longer what its source says"),
        (["def f():\n    return 1\nif False:\n    def f():\n        return 2"], "f is no longer"),
        (["import math as m\nm = __import__('cmath')\ndef f():\n    return m.pi"], "m is no longer"),
        (["from math import sin as act\nimport math\nact = math.cos\ndef f():\n    return act"], "act is no longer"),
        (["class f:\n    _n = 1", "f._n = 2"], "f is no longer"),
        (["N = 1\nclass f:\n    @staticmethod\n    def g(n=N): ...", "N = 2"], "f is no longer"),
        (
            ["if True:\n    def f(x):\n        return x + 1\nelse:\n    def f(x):\n        return x - 1"],
            "f is no longer",
        ),
        (["def make():\n    def f(): ...\n    return f\nf = make()"], "inside a function"),
    ],
)
def test_code_that_a_file_would_not_match_stays_in_this_process(notebook, texts, why, caplog):
    own = notebook(*texts)
    assert references.load(notebooks.reference_to(own.f)) is own.f
    assert why in caplog.text and "Only this program" in caplog.text


def test_a_class_with_settings_of_its_own_is_saved(notebook):
    own = notebook((support.ROOT / "examples/own_algorithm.py").read_text())
    assert (
        references.load(notebooks.save(own.EnsembleDDPG)).settings_class.__name__
        == own.EnsembleDDPG.settings_class.__name__
    )


def test_a_factorys_classes_get_distinct_names_and_the_last_also_loads_without_its_hash(notebook):
    def make(size):
        return type("Made", (), {"size": size, "__module__": "factory"})

    small, large = make(1), make(2)
    names = [notebooks.reference_to(cls) for cls in (make(1), small, large)]
    assert names[0] == names[1] != names[2]
    assert [references.load(name) for name in (*names[1:], "factory:Made")] == [small, large, large]


def test_imports_keep_their_form(notebook):
    own = notebook(
        "import os.path\nfrom math import *\nimport json as j", "def f():\n    return os.path.sep, pi, j.dumps(1)"
    )
    assert references.load(notebooks.save(own.f))() == ("/", np.pi, "1")


def test_a_sweep_varies_the_functions_of_cells(notebook, jobs_in_this_process):
    own, settings = notebook(*CELLS), support.small("dqn", hidden_sizes=[], total_timesteps=4, quiet=True)
    ranking = graphrl.sweep("dqn", "CartPole-v1", grid={"encoder": [own.encoder, "flat"]}, seeds=1, **settings)
    assert {rank.label for rank in ranking.ranks} == {"encoder=encoder", "encoder=flat"}
    with pytest.raises(graphrl.InputError, match="Put it into a file"):
        graphrl.sweep("dqn", encoder=notebook("def f(y):\n    return x and y").f, **settings)
