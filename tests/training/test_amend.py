"""Which settings a resumed run may change, and how its schedules continue."""

from pathlib import Path

import pytest

import graphrl
from graphrl import InputError

import support
from training.short_runs import assert_same, train


@pytest.mark.parametrize(
    "line", ["gamma: 0.5", "hidden_sizes: [8]", "num_envs: 2", "buffer_size: 999", "prioritized: true"]
)
def test_an_edited_config_meets_the_rules_of_set(line, fake_loop):
    train("run", stop_at=100)
    key, config = line.partition(":")[0], Path("run/config.yaml")
    kept = [one for one in config.read_text().splitlines() if not one.startswith((f"{key}:", "log_freq:"))]
    before = next(one for one in config.read_text().splitlines() if one.startswith(f"{key}:"))
    config.write_text("\n".join([*kept, line, "log_freq: 25"]))
    with pytest.raises(InputError, match=f"config.yaml has been edited, and {key} cannot change"):
        graphrl.resume("run", quiet=True)
    config.write_text("\n".join([*kept, before, "log_freq: 25"]))
    assert graphrl.resume("run", quiet=True).exact and len(support.rows("run", "progress")) == 6


def test_reusing_a_finished_runs_config_for_longer_warns_that_its_rate_ends_early(caplog, fake_loop):
    run = train(learning_rate=[[0, 1e-3], ["100%", 0]])
    assert not caplog.text
    graphrl.train(config=run, total_timesteps=210, quiet=True)
    assert "learning_rate is 0 from step 200 on" in caplog.text


def test_training_on_past_the_end_is_the_longer_run():
    longer = graphrl.resume(support.train("ddpg", eval_episodes=0), total_timesteps=300)
    assert longer.updates == 260
    assert_same(longer, support.train("ddpg", total_timesteps=300, eval_episodes=0), ("progress", "episodes"))


def test_training_on_at_a_rate_of_zero_needs_a_new_schedule():
    run = support.train("ddpg", learning_rate=[[0, 1e-3], ["100%", 0]])
    for changes, message in [({}, "learning_rate fell to 0"), ({"gamma": 0.5}, "gamma cannot change")]:
        with pytest.raises(InputError, match=message):
            graphrl.resume(run, total_timesteps=300, **changes)
    longer = graphrl.resume(run, total_timesteps=300, learning_rate=[[200, 4e-4], ["100%", 0]])
    rates = [float(row["actor_learning_rate"]) for row in support.rows(longer, "progress")]
    assert rates == pytest.approx([7.5e-4, 5e-4, 2.5e-4, 0, 2e-4, 0])
    assert graphrl.verify(longer).identical


def test_own_rates_can_take_over_from_a_decayed_common_one():
    run = support.train("ddpg", learning_rate=[[0, 1e-3], ["100%", 0]], total_timesteps=60)
    longer = graphrl.resume(run, total_timesteps=80, actor_learning_rate=1e-4, critic_learning_rate=1e-3)
    assert longer.weights_sha256 != run.weights_sha256 and graphrl.verify(longer).identical


def test_a_decayed_clip_range_and_a_schedule_that_would_never_start_are_refused(fake_loop):
    run = support.train("ppo", "CartPole-v1", stop_at=100)
    with pytest.raises(InputError, match="learning_rate and clip_range fell to 0"):
        graphrl.resume(run, total_timesteps=300)
    with pytest.raises(InputError, match="runs until step 200"):
        graphrl.resume(run, learning_rate=1e-6)


def test_a_total_below_the_current_step_is_refused(fake_loop):
    with pytest.raises(InputError, match="at step 100, past -n 50"):
        graphrl.resume(train(stop_at=100), total_timesteps=50)


def test_the_number_of_ops_at_once_can_change_on_resume():
    run = graphrl.resume(support.train("ddpg", stop_at=50, total_timesteps=80), inter_op_threads=2)
    assert run.exact and "inter_op_threads: 2" in (run.path / "config.yaml").read_text()
    assert run.weights_sha256 == support.train("ddpg", total_timesteps=80).weights_sha256
