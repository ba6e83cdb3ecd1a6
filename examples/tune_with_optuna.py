"""Tuning PPO with Optuna, which prunes the trials that fall behind. It needs: pip install optuna

python examples/tune_with_optuna.py [TRIALS] [STEPS]
"""

import sys

import optuna

import graphrl
from graphrl.extend import Callback


class Prune(Callback):
    def __init__(self, trial: optuna.Trial) -> None:
        self.trial = trial

    def on_evaluation(self, evaluation) -> bool:
        """Report the score to Optuna. Returning True pauses the run."""
        self.trial.report(evaluation.mean, evaluation.step)
        return self.trial.should_prune()


def objective(trial: optuna.Trial, steps: int) -> float:
    run = graphrl.train(
        "ppo",
        "CartPole-v1",
        learning_rate=trial.suggest_float("learning_rate", 1e-5, 1e-2, log=True),
        gae_lambda=trial.suggest_float("gae_lambda", 0.8, 1),
        seed=trial.number,
        total_timesteps=steps,
        eval_freq=steps // 4,
        quiet=True,
        callbacks=[Prune(trial)],
    )
    trial.set_user_attr("run", str(run.path))
    if run.status == "paused":
        raise optuna.TrialPruned
    return run.eval_return_mean


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 20
    steps = int(sys.argv[2]) if sys.argv[2:] else 10_000
    pruner = optuna.pruners.MedianPruner(n_startup_trials=trials // 5)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0), pruner=pruner)
    study.optimize(lambda trial: objective(trial, steps), trials)
    print(f"The best trial is in {study.best_trial.user_attrs['run']}, with {study.best_params}")
