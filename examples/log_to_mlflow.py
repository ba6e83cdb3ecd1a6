"""A callback that logs a run's settings and metrics to MLflow. It needs: pip install mlflow

python run.py --algo ppo -n 20000 --callback examples/log_to_mlflow.py:MLflow

Choose the destination with MLflow's environment variables, such as MLFLOW_TRACKING_URI and MLFLOW_EXPERIMENT_NAME.
"""

import mlflow

from graphrl.extend import Callback


class MLflow(Callback):
    def on_start(self, path, settings, step, last_step):
        mlflow.start_run(run_name=path.name)
        mlflow.log_params(settings.plain())

    def on_log(self, row):
        mlflow.log_metrics({name: value for name, value in row.items() if value is not None}, step=row["step"])

    def on_evaluation(self, evaluation):
        mlflow.log_metric("eval_return", evaluation.mean, step=evaluation.step)

    def on_end(self, run):
        mlflow.log_artifact(run.path / "config.yaml")
        mlflow.end_run({"failed": "FAILED", "interrupted": "KILLED"}.get(run.status, "FINISHED"))
