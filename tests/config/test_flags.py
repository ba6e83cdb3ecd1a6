"""The flags that decide what a resume may change, which code needs trust, and which files a run copies."""

from dataclasses import dataclass

import pytest

from graphrl.algorithms import registry
from graphrl.config.fields import Flag, default, fields_of, keys_with, setting
from graphrl.config.training import OfflineSettings, common_keys

EXPECTED = {
    Flag.RESUMABLE: {
        "total_timesteps", "dataset", "device", "inter_op_threads", "env_processes", "env_python", "restore_env",
        "log_freq", "log_info", "tensorboard", "eval_freq", "eval_episodes",
        "checkpoint_freq", "checkpoint_minutes", "checkpoint_replay", "keep_checkpoints",
        "worker_backend", "worker_timeout", "worker_restarts", "worker_resources",
    },
    Flag.CODE: {"algo", "env", "eval_env", "encoder"},
    Flag.PATH: {"init_from", "dataset", "keypoints"},
    Flag.WEIGHTS: {"init_from", "keypoints"},
    Flag.SWITCH: {"workers", "keypoints"},
    Flag.ENV: {
        "env_kwargs", "env_backend", "env_python", "wrappers", "max_episode_steps", "frame_stack",
        "atari_preprocessing", "noop_max", "frame_stack_padding", "action_masks",
    },
}  # fmt: skip


@pytest.mark.parametrize("flag", EXPECTED, ids=lambda flag: flag.name)
def test_exactly_these_settings_have_the_flag_in_every_algorithm(flag):
    assert set(common_keys(flag)) == EXPECTED[flag]
    for name, algorithm in registry.BY_NAME.items():
        cls = algorithm.settings_class
        assert set(keys_with(flag, cls)) == EXPECTED[flag] & fields_of(cls).keys(), name


def test_a_subclass_that_redeclares_a_setting_keeps_its_flags():
    @dataclass(frozen=True, kw_only=True)
    class Mine(OfflineSettings):
        dataset: str | None = setting("mine.npz", "Declared again.", flags=Flag.INCIDENTAL)
        encoder: str = default("flat")
        log_freq: int = 7

    mine, base = fields_of(Mine), fields_of(OfflineSettings)
    assert mine["dataset"].flags == Flag.PATH | Flag.RESUMABLE | Flag.INCIDENTAL
    assert [mine[key].flags for key in ("encoder", "log_freq")] == [base[key].flags for key in ("encoder", "log_freq")]
    assert Flag.INCIDENTAL not in base["dataset"].flags


def test_a_users_setting_may_have_any_name_but_these():
    """A new public attribute of a settings class would break every user's setting of that name, and their runs."""
    classes = [cls.settings_class for cls in registry.BUILT_IN.values()]
    names = {name for cls in classes for name in dir(cls) if name[0] != "_"}
    assert names - {key for cls in classes for key in fields_of(cls)} == {
        "all_envs", "averages_gradients", "critic_loss", "evaluates", "for_loss", "has_eval_env", "minibatch_steps",
        "plain", "splits_evenly",
    }  # fmt: skip
