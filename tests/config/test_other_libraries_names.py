"""Errors for a setting that is named as in another library."""

import pytest

from graphrl import InputError
from graphrl.algorithms.registry import BUILT_IN
from graphrl.cli import main
from graphrl.config import foreign_names
from graphrl.config.fields import fields_of
from graphrl.config.layers import Layer
from graphrl.training.resolve import resolve


@pytest.mark.parametrize(
    ("algo", "name", "answer"),
    [
        ("ppo", "lam", "counterpart is gae_lambda."),
        ("ppo", "n_steps", "counterpart is rollout_steps."),
        ("sac", "n_steps", "counterpart is n_step."),
        ("ppo", "net_arch", "counterpart is hidden_sizes,"),
        ("ppo", "use_expln", "has no gSDE with expln"),
        ("sac", "ent_coef", "counterpart is temperature,"),
        ("sac", "lam", "only other algorithms have"),
        ("dqn", "target_update_period", "target_period, which counts updates, not steps"),
        ("dqn", "DQNAgent.update_horizon", "counterpart is n_step."),
        ("dqn", "DQNAgent.gamma", "counterpart is gamma."),
        ("dqn", "vmax", "only other algorithms have"),
        ("dqn", "train_batch_size", "counterpart is batch_size."),
        ("ppo", "train_batch_size", "counterpart is rollout_steps, which counts the steps of each environment"),
        ("ppo", "model.vf_share_layers", "counterpart is shared_network."),
        ("ppo", "vf_clip_param", "has no cap on the value loss"),
        ("ppo", "kfac_clip", "The list command"),
        ("ppo", "batch", "Did you mean 'batch_size'"),
    ],
)
def test_a_foreign_name_gets_its_counterpart_and_only_a_near_spelling_is_suggested(algo, name, answer):
    with pytest.raises(InputError) as error:
        resolve([Layer("test", {"algo": algo, name: 1})])
    assert answer in str(error.value)


def test_a_foreign_flag_is_answered_and_every_counterpart_exists(capsys):
    assert main(["--algo", "ppo", "--n-timesteps", "5"]) == 2 and "total_timesteps" in capsys.readouterr().err
    every = {key for cls in BUILT_IN.values() for key in fields_of(cls.settings_class)}
    assert {key for found in foreign_names._HINTS.values() for key in found.keys} <= every
    assert main(["--algo", "ppo", "--train-batch-size", "5"]) == 2
    assert "Off-policy, it is batch_size" in capsys.readouterr().err
