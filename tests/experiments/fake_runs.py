"""Run folders with given scores, for tests that only read them."""

import json
from pathlib import Path

from graphrl.config.yaml_files import dump


def write_run(name, scores, *, status="finished", exact=False, every=100, **config):
    """Write a run that was evaluated `every` so many steps. Its training returns are 1 lower."""
    (folder := Path("runs", name)).mkdir(parents=True)
    rows = [(every * i, score) for i, score in enumerate(scores, 1)]
    (folder / "config.yaml").write_text(dump({"algo": "ppo", "env": "CartPole-v1"} | config))
    (folder / "manifest.json").write_text(json.dumps({"format": 1, "exact": exact}))
    (folder / "summary.json").write_text(json.dumps({"status": status, "steps": rows[-1][0]}))
    (folder / "eval.csv").write_text("step,return\n" + "".join(f"{step},{score}\n" for step, score in rows))
    progress = "".join(f"{step},{score - 1}\n" for step, score in rows)
    (folder / "progress.csv").write_text(f"step,episode_return_mean\n{progress}")


def write_seeds(algo, env, finals, **config):
    for seed, final in enumerate(finals):
        name = f"{algo}-{env}-{len(list(Path('runs').glob('*')))}"
        write_run(name, [0, final], algo=algo, env=env, seed=seed, **config)


def write_log(path, returns, env=None):
    """Write a monitor's file, with episodes of 100 steps."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    rows = "".join(f"{value},100,{i}\n" for i, value in enumerate(returns, 1))
    Path(path).write_text(f"# {json.dumps({'t_start': 5.0, 'env_id': env})}\nr,l,t\n{rows}")
