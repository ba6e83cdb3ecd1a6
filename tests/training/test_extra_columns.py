"""An episode's last `info` in the logs, the evaluations and the callbacks."""

import numpy as np
import pytest

import graphrl
from graphrl import InputError, RunError
from graphrl.core.backend import tf
from graphrl.extend import Callback

import support
from sample_envs import Counter
from training.light_envs import ReportsSuccess


class AddsColumns(Callback):
    def episode_columns(self, info):
        return {"double": 2 * info["cost"]}

    def progress_columns(self, row):
        return {"half": row["step"] / 2} if row["step"] > 50 else None


@pytest.mark.parametrize(
    "settings", [{}, {"num_envs": 2, "env_processes": 1}, {"workers": 2, "worker_backend": "in_process"}]
)
def test_success_and_other_keys_reach_every_log(settings):
    options = {"log_info": ["cost", "cause"], "eval_episodes": 20, "tensorboard": True, "callbacks": [AddsColumns()]}
    run = support.train("ppo", ReportsSuccess, **options, **settings)
    episodes, evaluated, last = (support.rows(run, name) for name in ("episodes", "eval", "progress"))
    for row in episodes + evaluated:
        success = "1" if row["return"] == "1.0" else ""
        assert (row["cost"], row["cause"], row["double"], row["is_success"]) == (
            "2.0",
            r'"out,\nof time"',
            "4.0",
            success,
        )
    assert 0 < run.success_rate == np.mean([float(row["return"]) for row in episodes]) < 1
    assert 0 < run.eval_success_rate == run.eval_return_mean == support.summary(run)["eval_success_rate"] < 1
    expected = {
        "success_rate": run.success_rate,
        "episode_cost_mean": 2,
        "episode_double_mean": 4,
        "half": run.steps / 2,
    }
    assert {name: float(last[-1][name]) for name in expected} == pytest.approx(expected)
    events = tf.train.summary_iterator(str(next(run.path.glob("events.*"))))
    tags = {value.tag for event in events for value in event.summary.value}
    assert {"episode/success_rate", "eval/success_rate", "eval/cost_mean", "train/half"} <= tags
    fresh = graphrl.evaluate(run, episodes=9, env=ReportsSuccess)
    assert fresh.success_rate == fresh.mean and fresh.infos[0]["cost"] == 2


def test_a_resumed_run_has_the_unbroken_runs_columns_and_rows(fake_loop):
    whole, paused = support.whole_and_paused("ppo", ReportsSuccess, 30, log_info="cost", callbacks=[AddsColumns()])
    graphrl.resume(paused, env=ReportsSuccess, callbacks=[AddsColumns()], quiet=True)
    assert all(support.rows(whole, name) == support.rows(paused, name) for name in ("episodes", "progress"))


def test_a_key_that_never_comes_gets_one_warning_and_a_taken_name_is_refused(caplog, fake_loop):
    class Clashes(Callback):
        def episode_columns(self, info):
            return {"length": 1}

    run = support.train("ppo", ReportsSuccess, log_info=["cots"])
    assert len(caplog.messages) == 1 and "Did you mean 'cost'" in caplog.text
    assert support.train("ppo", Counter).success_rate is None and "cots" in support.rows(run, "episodes")[0]
    with pytest.raises(InputError, match="has a column for"):
        support.train("ppo", ReportsSuccess, log_info=["length"])
    with pytest.raises(RunError, match="Clashes adds the column 'length'"):
        support.train("ppo", ReportsSuccess, callbacks=[Clashes()])
