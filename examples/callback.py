"""A callback that prints a run's metrics, and pauses it once its mean return reaches RETURN.

python examples/callback.py [RETURN]
"""

import sys
from collections.abc import Mapping

import graphrl
from graphrl.extend import Callback


class StopWhenGood(Callback):
    def __init__(self, target: float) -> None:
        self.target = target

    def on_log(self, row: Mapping[str, float | None]) -> bool:
        """Print the newest row of progress.csv. Returning True evaluates, saves and pauses the run."""
        score = row["episode_return_mean"]
        print(f"step {row['step']}: return {score}, KL {row['approx_kl']}")
        return score is not None and score >= self.target


if __name__ == "__main__":
    target = float(sys.argv[1]) if sys.argv[1:] else 200
    run = graphrl.train("ppo", "CartPole-v1", quiet=True, callbacks=[StopWhenGood(target)])
    print(f"{run.status} at step {run.steps}; resume {run.path} to continue")
