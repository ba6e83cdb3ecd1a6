"""CQL on a narrow CartPole dataset, with and without its penalty.

python benchmarks/offline.py [SEED...]

For each seed, PPO is trained, five of its noise-free episodes are logged, and CQL learns from those alone.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import graphrl


def main(seeds: list[int]) -> None:
    print("| seed | collecting policy | cql | cql_alpha 0 |\n| --- | --- | --- | --- |")
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            dataset = Path(scratch, "steps.npz")
            runs = [graphrl.train("ppo", seed=seed, eval_freq=0, out=Path(scratch, "teacher"), quiet=True)]
            graphrl.collect(runs[0], dataset, episodes=5)
            for alpha in (1, 0):
                out = Path(scratch, f"alpha-{alpha}")
                runs.append(
                    graphrl.train(
                        "cql",
                        "CartPole-v1",
                        dataset=dataset,
                        cql_alpha=alpha,
                        seed=seed,
                        eval_freq=0,
                        out=out,
                        quiet=True,
                    )
                )
            print(f"| {seed} | {' | '.join(f'{graphrl.evaluate(run).mean:.1f}' for run in runs)} |", flush=True)


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [0, 1, 2])
