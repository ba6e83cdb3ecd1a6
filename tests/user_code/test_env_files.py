"""What an environment's file draws or reads when it is imported."""

import shutil
import sys
from pathlib import Path

import graphrl
from graphrl.user_code import references
from graphrl.user_code.shipping import Shipment

import support


def test_what_a_file_draws_on_import_is_the_same_in_every_run():
    for name in "ab":
        Path(f"{name}.py").write_text("import numpy as np\nX = np.random.default_rng().random(), np.random.random()")
    assert references.load("a.py:X") == references.load("b.py:X")


READS_DATA = """
from pathlib import Path
from sample_envs import Counter

def named():
    return Counter([float(x) for x in (Path(__file__).parent / "data" / "pay.csv").read_text().split()])

def computed():
    return Counter([float(x) for x in Path(__file__).with_suffix(".txt").read_text().split()])
"""


def test_data_beside_the_source_serves_resume_evaluate_verify_and_other_machines():
    Path("mine/data").mkdir(parents=True)
    for name, text in {"env.py": READS_DATA, "data/pay.csv": "1 2 3", "env.txt": "4 5"}.items():
        Path("mine", name).write_text(text)
    settings = {"hidden_sizes": [], "stop_at": 5, "total_timesteps": 10}
    runs = {
        name: support.train("ddpg", f"mine/env.py:{name}", name, include_files=listed, **settings)
        for name, listed in (("computed", []), ("named", ["data"]))
    }
    parcel = Shipment.pack(support.plan("ddpg", "mine/env.py:named").source)
    assert graphrl.evaluate(runs["computed"], episodes=1).mean == 9 and graphrl.resume(runs["computed"]).exact
    Path("mine/data/pay.csv").write_text("7")
    assert graphrl.evaluate(runs["named"], episodes=1).mean == 6
    shutil.rmtree("mine")
    assert graphrl.resume(runs["named"]).exact and graphrl.verify(runs["named"]).identical
    for name in parcel.data:
        del sys.modules[name]
    assert parcel.unpack().function().rewards == [1, 2, 3]
