"""PPO with its gradients averaged over the workers of a Ray cluster.

    python examples/ppo_on_cluster.py [--address HOST:PORT] [--workers N] [--steps N]

Without an address, graphrl starts a private Ray on this machine. For a cluster, see docs/how-to/distribute-ppo.md.
"""

import argparse

from own_environment import Reach  # graphrl sends this file to the workers' machines.

import graphrl

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--address")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=40_000)
    args = parser.parse_args()
    run = graphrl.train(
        "ppo",
        Reach,
        address=args.address,
        workers=args.workers,
        total_timesteps=args.steps,
        num_envs=4,
        rollout_steps=128,
        # Each minibatch costs a round trip to every worker, so use a few large ones.
        batch_size=512 * args.workers,
        learning_rate=3e-3,
    )
    print(f"Return {run.eval_return_mean:.1f}, with weights {run.weights_sha256}")
