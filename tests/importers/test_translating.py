"""Translating the Zoos' hyperparameters into configs."""

from pathlib import Path

import pytest

from graphrl.cli import main
from graphrl.config.layers import Layer
from graphrl.config.presets import presets
from graphrl.training.resolve import resolve


def translated(library, algo, text, env="CartPole-v1", *more):
    Path("zoo.yml").write_text(text)
    Path("out.yaml").unlink(missing_ok=True)
    status = main(["translate", "zoo.yml", "--from", library, "--algo", algo, "--env", env, "--to", "out.yaml", *more])
    return resolve([], "out.yaml").plain() if status == 0 else None


@pytest.mark.parametrize(
    ("library", "algo", "entry", "expected"),
    [
        (
            "sb2", "ppo2",
                "n_envs: 8, n_steps: 32, nminibatches: 2, lam: 0.8, learning_rate: lin_0.001, normalize: true",
            {"num_envs": 8, "rollout_steps": 32, "batch_size": 128, "gae_lambda": 0.8, "n_epochs": 4, "ent_coef": 0.01,
             "learning_rate": [[0, 0.001], [1000, 0]], "vf_coef": 0.25, "clip_range_for_value": True,
             "normalize_reward": True,
             "optimizer_convention": "tf1", "terminal_on_time_limit": True},
        ),
        (
            "sb2", "ppo2", "cliprange_vf: -1, policy_kwargs: 'dict(act_fun=tf.nn.relu, net_arch=[9, dict(vf=[3])])'",
            {"value_clip": None, "activation": "relu", "shared_network": True, "hidden_sizes": [9],
             "value_hidden_sizes": [3]},
        ),
        (
            "sb2", "a2c", "lr_schedule: linear",
            {"learning_rate": [[0, 7e-4], [1000, 0]], "vf_coef": 0.25, "rmsprop_decay": 0.99, "num_envs": 1},
        ),
        (
            "sb2", "dqn", "policy: CustomDQNPolicy, train_freq: 4, prioritized_replay: true",
            {"hidden_sizes": [], "advantage_hidden_sizes": [64], "value_hidden_sizes": [64], "norm": "layer_tf1",
             "target_period": 125, "prioritized": True, "epsilon": [[0, 1], [100, 0.02]], "double_q": True},
        ),
        (
            "sb2", "ddpg", "memory_limit: 700, noise_type: ornstein-uhlenbeck, noise_std: 0.5, critic_l2_reg: 0.01",
            {"buffer_size": 700, "noise": "ou", "ou_dt": 0.01, "noise_std": 0.5, "train_freq": 100,
             "gradient_steps": 50,
             "obs_clip": 5, "actor_learning_rate": 1e-4, "critic_weight_decay": 0.01},
        ),
        ("sb2", "sac", "ent_coef: 0.005", {"temperature_mode": "fixed", "temperature": 0.005,
            "hidden_sizes": [64, 64]}),
        (
            "sb3", "ppo", "target_kl: 0.02, normalize: \"{'norm_obs': False}\", "
            "policy_kwargs: 'dict(net_arch=dict(pi=[5], vf=[6]), activation_fn=nn.LeakyReLU, ortho_init=False)'",
            {"target_kl": 0.03, "normalize_obs": False, "normalize_reward": True, "hidden_sizes": [5],
             "value_hidden_sizes": [6],
             "activation": "leaky_relu_0.01", "initializer": "fan_in", "rollout_steps": 2048, "value_clip": None},
        ),
        (
            "sb3", "dqn", "train_freq: 256, gradient_steps: 128, target_update_interval: 10",
            {"target_period": 128, "double_q": False, "hidden_sizes": [64, 64], "batch_size": 32, "n_step": 1},
        ),
        (
            "sb3", "dqn", "n_envs: 2, gradient_steps: -1, target_update_interval: 800",
            {"train_freq": 8, "gradient_steps": 8, "target_period": 800},
        ),
        (
            "sb3", "td3",
                "train_freq: [1, episode], gradient_steps: -1, env_wrapper: [a.b.TimeFeatureWrapper, {c.D: {e: 1}}]",
            {"train_after_episode": True, "noise_std": 0, "hidden_sizes": [400, 300], "update_order": "critic_first",
             "wrappers": ["graphrl.wrappers:TimeFeature", {"c:D": {"e": 1}}]},
        ),
        (
            "sb2", "trpo", "timesteps_per_batch: 32, cg_iters: 20, vf_stepsize: 0.1, entcoeff: 0.5, policy: CnnPolicy",
            {"rollout_steps": 32, "cg_steps": 20, "learning_rate": 0, "ent_coef": 0.5, "separate_optimizers": True},
        ),
        ("sb3", "trpo", "target_kl: 0.5, n_critic_updates: 7, vf_coef: 0, max_grad_norm: 0",
         {"max_kl": 0.5, "n_epochs": 7, "cg_steps": 15, "vf_coef": 1, "max_grad_norm": None}),
        (
            "sb2", "her", "model_class: sac, n_sampled_goal: 3, buffer_size: 4000, learning_starts: 10",
            {"algo": "sac", "hindsight": 3, "buffer_size": 1000, "random_steps": 10, "learning_starts": 63},
        ),
        (
            "sb3", "td3", "replay_buffer_class: HerReplayBuffer, replay_buffer_kwargs: dict(n_sampled_goal=2)",
            {"hindsight": 2, "buffer_size": 1_000_000},
        ),
        ("sb2", "a2c", "normalize: true, gamma: 0.9", {"normalize_reward_gamma": 0.99}),
        ("sb3", "a2c", "normalize: {norm_obs_keys: [a], gamma: 0.5}, gamma: 0.9",
            {"normalize_reward_gamma": None, "normalize_obs_keys": ["a"]}),
        ("sb2", "dqn", "policy_kwargs: dict(dueling=False)", {"hidden_sizes": [64, 64], "dueling": False}),
        ("sb3", "td3", "policy: CnnPolicy", {"hidden_sizes": [256, 256], "encoder": "nature_cnn"}),
        (
            "sb3", "ppo", "use_sde: true, sde_sample_freq: 4, policy_kwargs: 'dict(log_std_init=-2, full_std=True)'",
            {"use_sde": True, "sde_sample_freq": 4, "log_std_init": -2},
        ),
        ("sb3", "a2c", "use_sde: true, sde_sample_freq: 5", {"use_sde": True, "sde_sample_freq": -1}),
        (
            "sb3", "sac", "use_sde: true, use_sde_at_warmup: true, n_envs: 2, train_freq: 8, sde_sample_freq: 7",
            {"use_sde_at_warmup": True, "train_freq": 16, "sde_sample_freq": 7, "log_std_init": -3, "clip_mean": 2},
        ),
        (
            "sb3", "sac", "use_sde: true, use_sde_at_warmup: true, learning_starts: 0, sde_sample_freq: 4",
            {"use_sde_at_warmup": False, "sde_sample_freq": -1},
        ),
        ("sb3", "sac", "sde_sample_freq: 4, policy_kwargs: 'dict(log_std_init=-2, use_expln=True)'",
            {"use_sde": False}),
        ("sb3", "sac", "target_update_interval: 4", {"target_period": 1}),
        ("sb3", "sac", "ent_coef: auto_0.1, n_steps: 3", {"temperature_mode": "scalar", "temperature": 0.1,
            "n_step": 3}),
    ],
)  # fmt: skip
def test_units_and_defaults_are_converted(library, algo, entry, expected):
    settings = translated(
        library, algo, f"CartPole-v1: {{n_timesteps: !!float 1e3, {entry}}}", "CartPole-v1", "--trust-code"
    )
    assert {key: settings[key] for key in expected} == expected


@pytest.mark.parametrize("library", ["sb2", "sb3"])
@pytest.mark.parametrize("algo", ["ppo", "a2c", "trpo", "dqn", "sac", "td3", "ddpg"])
def test_an_environments_preset_changes_nothing_that_is_learned(library, algo):
    def learned(config, env):
        settings = resolve([Layer("test", {"env": env, "total_timesteps": 1000, "workers": 2})], config).plain()
        return {key: value for key, value in settings.items() if not key.startswith(("env", "eval_", "log_", "check"))}

    assert translated(library, algo, "default: {n_timesteps: 1000}")
    for env in (preset.layer.values["env"] for preset in presets(algo) if preset.envs):
        assert learned("out.yaml", env) == learned(f"{algo}/{library}", env) == learned(f"{algo}/{library}", "My-v0")


def test_the_entry_is_the_ids_or_another_versions_or_ataris():
    text = "A-v0: &a {n_timesteps: 1, n_steps: 4}\nA-v2: {<<: *a, n_timesteps: 2}\n"
    text += "atari: {n_timesteps: 3, policy: CnnPolicy}"
    found = {env: translated("sb2", "ppo2", text, env) for env in ("gym:A-v0", "A-v3", "ALE/Pong-v5", "B-v0")}
    assert [one and one["total_timesteps"] for one in found.values()] == [1, 2, 3, None]
    game = {"frame_stack": 4, "atari_preprocessing": True, "reward_clip": 1, "hidden_sizes": [], "shared_network": True}
    assert found["ALE/Pong-v5"].items() >= game.items() and found["A-v3"]["rollout_steps"] == 4


@pytest.mark.parametrize(("normalize", "padding"), [("false", "zero"), ("true", "reset")])
def test_first_stacks_are_padded_like_the_librarys_or_get_a_note(normalize, padding):
    settings = translated("sb3", "ppo", f"CartPole-v1: {{frame_stack: 2, normalize: {normalize}}}")
    assert settings["frame_stack_padding"] == padding
    assert ("first stack" in Path("out.yaml").read_text()) == (padding == "reset")


def test_an_atari_wrapper_keeps_its_arguments_and_a_second_frame_skip_gets_a_note():
    name, game = "stable_baselines3.common.atari_wrappers.AtariWrapper", "ALE/Pong-v5"
    assert translated("sb3", "ppo", f"atari: {{env_wrapper: [{name}]}}", game)["atari_preprocessing"]
    assert "the library's acts every 16" in Path("out.yaml").read_text()
    settings = translated("sb3", "ppo", f"atari: {{frame_stack: 4, env_wrapper: [{name}: {{frame_skip: 1}}]}}", game)
    wrappers = [{"graphrl.wrappers:AtariWrapper": {"frame_skip": 1}}, {"graphrl.wrappers:JoinFrames": {"count": 4}}]
    assert (
        settings["wrappers"] == wrappers and settings["terminal_on_life_loss"] and not settings["atari_preprocessing"]
    )


SAVED = "!!python/object/apply:collections.OrderedDict\n- - [n_timesteps, 50.0]\n"
SAVED += "  - - train_freq\n    - !!python/tuple [2, step]\n"


def test_a_saved_config_translates_and_config_points_here(capsys):
    assert translated("sb3", "sac", SAVED)["train_freq"] == 2
    for text in (SAVED, "CartPole-v1: {n_timesteps: 5}", "policy: MlpPolicy"):
        Path("zoo.yml").write_text(text)
        assert main(["--algo", "sac", "--config", "zoo.yml"]) == 2 and "translate FILE" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("library", "algo", "entry", "feature"),
    [
        ("sb3", "ppo", "use_sde: true, policy_kwargs: dict(squash_output=True)", "tanh on the actions"),
        ("sb3", "sac", "use_sde: true, policy_kwargs: dict(use_expln=True)", "expln in place of exp"),
        (
            "sb3",
            "sac",
            "n_sampled_goal: 1, goal_selection_strategy: final",
            "goal selection strategy other than future",
        ),
        ("sb3", "sac", "policy_kwargs: dict(n_critics=5)", "n_critics=5"),
        ("sb2", "sac", "noise_type: normal, noise_std: 0.1", "noise on the actions"),
        ("sb2", "dqn", "param_noise: true", "parameter-space noise"),
        ("sb2", "ppo2", "policy: MlpLstmPolicy", "lstm_size"),
        ("sb3", "ppo", "policy_kwargs: dict(optimizer_class=RMSpropTFLike)", "optimizer_class"),
        ("sb2", "ddpg", "observation_range: [-1, 9]", "not symmetric"),
        ("sb2", "td3", "novelty: 3", "novelty"),
    ],
)
def test_a_missing_feature_is_refused_until_its_loss_is_accepted(library, algo, entry, feature, capsys):
    text = f"default: {{{entry}}}"
    assert (
        translated(library, algo, text) is None and feature in capsys.readouterr().err and not Path("out.yaml").exists()
    )
    assert translated(library, algo, text, "CartPole-v1", "--accept-loss")
    assert feature in Path("out.yaml").read_text().partition("# LEFT OUT")[2].replace("\n#  ", "")


@pytest.mark.parametrize(
    ("entry", "text"),
    [
        ("policy_kwargs: \"dict(net_arch=open('pwned', 'w'))\"", "is code"),
        ("normalize: \"__import__('os').mkdir('pwned')\"", "is code"),
        ("learning_rate: lin_fast", "learning_rate is 'lin_fast'"),
        ("gamma: 2", "gamma is 2"),
    ],
)
def test_no_text_is_evaluated_and_a_wrong_value_is_named(entry, text, capsys):
    assert translated("sb3", "ppo", f"default: {{{entry}}}") is None
    assert text in capsys.readouterr().err and not Path("pwned").exists()
