"""Train offline algorithms on the episodes of a trained agent, and print the mean returns.

    python benchmarks/offline.py [NAME...] [--seeds SEED...]

The column `data` is the mean return of the dataset's episodes, with their random actions.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import graphrl


class Task(NamedTuple):
    env: str
    teacher: dict[str, Any]
    episodes: int
    epsilon: float
    students: dict[str, dict[str, Any]]


TASKS = {
    "cartpole-expert": Task(
        "CartPole-v1", {"algo": "ppo"}, 5, 0, {"cql": {"algo": "cql"}, "cql_alpha 0": {"algo": "cql", "cql_alpha": 0}}
    ),
    "cartpole-noisy": Task("CartPole-v1", {"algo": "ppo"}, 100, 0.5, {"bc": {"algo": "bc"}}),
    "pendulum-noisy": Task(
        "Pendulum-v1",
        {"algo": "td3", "hidden_sizes": [64, 64]},
        100,
        0.5,
        {"bc": {"algo": "bc"}, "td3_bc": {"algo": "td3_bc"}},
    ),
}


def measure(task: Task, seed: int, folder: Path) -> list[float]:
    dataset = folder / "steps.npz"
    options: dict[str, Any] = {"env": task.env, "seed": seed, "eval_episodes": 0, "quiet": True}
    teacher = graphrl.train(out=folder / "teacher", **task.teacher, **options)
    data = graphrl.collect(teacher, dataset, episodes=task.episodes, epsilon=task.epsilon)
    scores = [graphrl.evaluate(teacher).mean, data.mean]
    for name, student in task.students.items():
        scores.append(graphrl.evaluate(graphrl.train(dataset=dataset, out=folder / name, **student, **options)).mean)
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(TASKS)}; by default all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], metavar="SEED")
    args = parser.parse_args()
    if unknown := set(args.names) - TASKS.keys():
        parser.error(f"There is no task {unknown.pop()}. Choose from {', '.join(TASKS)}.")
    for name in args.names or TASKS:
        columns = ["seed", "teacher", "data", *TASKS[name].students]
        print(f"\n{name}\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                scores = measure(TASKS[name], seed, Path(scratch))
            print(f"| {seed} | {' | '.join(f'{score:.1f}' for score in scores)} |", flush=True)
