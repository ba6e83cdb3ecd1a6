"""An episode's last `info` in the logs, the evaluations and the callbacks."""

import numpy as np
import pytest

import graphrl
from graphrl import InputError, RunError
from graphrl.core.backend import tf
from graphrl.extend import Callback
from graphrl.store.logs import Log, read_rows

import support
from sample_envs import Counter


class Tells(Counter):
    """Succeeds in about half of its episodes, and says so only then. It keeps writing into one dict."""

    info = {}

    def step(self, action):
        obs, _, terminated, truncated, _ = super().step(action)
        self.info.clear()
        self.info.update(cost=np.float32(obs[0] / 2), cause="out,\nof time", handle=self)
        if self.np_random.random() < 0.5:
            self.info["is_success"] = np.True_
        return obs, float(terminated and "is_success" in self.info), terminated, truncated, self.info


class Adds(Callback):
    def episode_columns(self, info):
        return {"double": 2 * info["cost"]}

    def progress_columns(self, row):
        return {"half": row["step"] / 2} if row["step"] > 50 else None


@pytest.mark.parametrize(
    "settings", [{}, {"num_envs": 2, "env_processes": 1}, {"workers": 2, "worker_backend": "in_process"}]
)
def test_success_and_other_keys_reach_every_log(settings):
    options = {"log_info": ["cost", "cause"], "eval_episodes": 20, "tensorboard": True, "callbacks": [Adds()]}
    run = support.train("ppo", Tells, **options, **settings)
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
    fresh = graphrl.evaluate(run, episodes=9, env=Tells)
    assert fresh.success_rate == fresh.mean and fresh.infos[0]["cost"] == 2


def test_a_resumed_run_has_the_unbroken_runs_columns_and_rows():
    whole, paused = support.whole_and_paused("ppo", Tells, 30, log_info="cost", callbacks=[Adds()])
    graphrl.resume(paused, env=Tells, callbacks=[Adds()], quiet=True)
    assert all(support.rows(whole, name) == support.rows(paused, name) for name in ("episodes", "progress"))


def test_a_log_that_gained_a_column_after_a_checkpoint_is_cut_back_to_it(tmp_path):
    log = Log(path := tmp_path / "log.csv", ["step", "a"], 0)
    log.write([{"step": 1, "a": "é"}, {"step": 2, "b": 3}])
    log.flush()
    path.write_text(path.read_text() + "1")  # The start of a row for step 10.
    Log(path, ["step", "a"], 1)
    assert read_rows(path) == [{"step": "1", "a": "é", "b": ""}]


def test_a_key_that_never_comes_gets_one_warning_and_a_taken_name_is_refused(caplog):
    class Clashes(Callback):
        def episode_columns(self, info):
            return {"length": 1}

    run = support.train("ppo", Tells, log_info=["cots"])
    assert len(caplog.messages) == 1 and "Did you mean 'cost'" in caplog.text
    assert support.train("ppo", Counter).success_rate is None and "cots" in support.rows(run, "episodes")[0]
    with pytest.raises(InputError, match="has a column for"):
        support.train("ppo", Tells, log_info=["length"])
    with pytest.raises(RunError, match="Clashes adds the column 'length'"):
        support.train("ppo", Tells, callbacks=[Clashes()])
