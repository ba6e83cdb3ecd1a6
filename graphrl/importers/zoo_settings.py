"""From a Zoo's hyperparameters to graphrl's settings."""

from __future__ import annotations

import re
from typing import Any

from graphrl.algorithms import registry
from graphrl.config import foreign_names
from graphrl.config.fields import fields_of
from graphrl.config.presets import presets
from graphrl.config.yaml_files import parse_text
from graphrl.core.errors import InputError
from graphrl.envs import ids
from graphrl.importers import zoo_entries
from graphrl.importers.agent import activation_named

Values = dict[str, Any]

ALGORITHMS = {"ppo2": "ppo", **{algo: algo for algo in ("ppo", "a2c", "trpo", "dqn", "sac", "td3", "ddpg")}}
ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"

# They change how a library logs or stores, and nothing that it learns.
_IDLE = (
    "verbose", "seed", "device", "tensorboard_log", "full_tensorboard_log", "n_cpu_tf_sess", "optimize_memory_usage",
    "stats_window_size", "nb_eval_steps", "monitor_kwargs", "render", "render_eval",
)  # fmt: skip
# With `foreign_names.COUNTERPARTS`, the only keys whose values pass from a foreign file into the settings.
_SAME = (
    "adam_epsilon", "batch_size", "buffer_size", "cg_damping", "clip_range", "double_q", "ent_coef", "env_kwargs",
    "gae_lambda", "gamma", "learning_rate", "learning_starts", "max_grad_norm", "max_kl", "n_epochs",
    "normalize_advantage", "policy_delay", "reward_scale", "target_noise", "target_noise_clip", "tau", "vf_coef",
)  # fmt: skip
_ON_POLICY = ("ppo", "a2c", "trpo")
_BURST = ("train_freq", "gradient_steps")
_WITH_SDE = ("sde_sample_freq", "use_sde_at_warmup")
_POLICIES: dict[str, Values] = {
    **{name: {} for name in ("MlpPolicy", "CnnPolicy", "MultiInputPolicy")},
    **{name: {"layer_norm": True} for name in ("LnMlpPolicy", "LnCnnPolicy")},
    "CustomDQNPolicy": {"layers": [64], "layer_norm": True},  # These three are the TF1 Zoo's own.
    "CustomMlpPolicy": {"layers": [16]},
    "CustomSACPolicy": {"layers": [256, 256]},
}


def environment(wrappers: Any, env: str) -> Values:
    """The settings for an `env_wrapper` entry."""
    values: Values = {}
    found: list[Any] = []
    for entry in wrappers if isinstance(wrappers, list) else [wrappers] if wrappers else []:
        (name, arguments), *more = entry.items() if isinstance(entry, dict) else [(entry, None)]
        if more or not isinstance(name, str) or "." not in name:
            raise InputError(f"env_wrapper holds {entry!r}. Give each wrapper as package.module.Class.")
        module, _, cls = name.rpartition(".")
        given = arguments or {}
        if cls == "AtariWrapper" and given.keys() <= {"clip_reward", "terminal_on_life_loss"}:
            values |= {"atari_preprocessing": True, "terminal_on_life_loss": given.get("terminal_on_life_loss", True)}
            values["reward_clip"] = 1 if given.get("clip_reward", True) else None
            found += ["graphrl.wrappers:PressFire"] * ids.starts_with_fire(env)
            continue
        if cls == "TimeFeatureWrapper" and not given.get("test_mode"):
            module, cls, arguments = "graphrl.wrappers", "TimeFeature", {k: given[k] for k in given if k == "max_steps"}
        module = "gymnasium.wrappers" if module.startswith("gymnasium.wrappers") else module
        found.append({f"{module}:{cls}": arguments} if arguments else f"{module}:{cls}")
    return values | ({"wrappers": found} if found else {})


class Translation:
    """`values` has the settings: the library's preset, and over it the entry.

    `notes` tells of small differences, and `losses` of features that are missing.
    """

    def __init__(self, library: str, algo: str, entry: Values, env: str = "") -> None:
        self._is_sb2, self._algo, self._own = library == "sb2", algo, fields_of(registry.find(algo).settings_class)
        self._left: Values = {key: _number(value) for key, value in entry.items()}
        (preset,) = (one.layer.values for one in presets(algo) if one.name == f"{algo}/{library}")
        self.values: Values = {key: value for key, value in preset.items() if key in self._own}
        self._usual = {key: field.default for key, field in self._own.items()} | self.values
        self.notes, self.losses = list[str](), list[str]()
        try:
            self._environment(env)
            self._networks()
            self._on_policy() if algo in _ON_POLICY else self._replay()
            self._the_rest()
        except InputError:
            raise
        except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError):
            key, value = self._latest
            raise InputError(f"{key} is {value!r}, which is not as the Zoo writes it. Mend that value.") from None

    def _take(self, key: str, default: Any = None) -> Any:
        self._latest = key, self._left.pop(key, default)
        return self._latest[1]

    def _lose(self, key: str, feature: str) -> None:
        self.losses.append(f"{key} needs {feature}")

    def _environment(self, env: str) -> None:
        is_game = self._is_sb2 and ids.extra_of(env.rpartition(":")[2]) == "atari"  # That Zoo wraps games unasked.
        self.values |= environment(self._take("env_wrapper") or [ATARI_WRAPPER] * is_game, env)
        if (frames := int(self._take("frame_stack", 4 if is_game else 1))) > 1:
            self.values["frame_stack"] = frames
            self.notes.append("An episode's first stack repeats its first frame, where the library's has zeros.")
        for wrapper in self.values.get("wrappers", ()):
            package = re.split("[.:]", next(iter(wrapper)) if isinstance(wrapper, dict) else wrapper)[0]
            self.notes += [f"A wrapper needs the package {package}."] * (package not in ("graphrl", "gymnasium"))
        normalize = zoo_entries.normalization(self._take("normalize", False))
        self.values |= {"normalize_obs": normalize.pop("norm_obs"), "normalize_reward": normalize.pop("norm_reward")}
        self.values |= {"obs_clip": normalize.pop("clip_obs")} if "clip_obs" in normalize else {}
        self.notes += [f"normalize's {key} has no counterpart." for key in normalize]
        if "observation_range" in self._left:
            low, self.values["obs_clip"] = self._take("observation_range")
            if low != -self.values["obs_clip"]:
                self._lose("observation_range", "clipping that is not symmetric about 0")

    def _networks(self) -> None:
        policy = str(self._take("policy", "MlpPolicy"))
        if policy not in _POLICIES:
            self._lose(f"policy {policy}", "a network of the library's own. Set lstm_size for a recurrent one")
        options = _POLICIES.get(policy, {}) | (zoo_entries.literal(self._take("policy_kwargs")) or {})
        v, is_cnn, on_policy = self.values, "Cnn" in policy, self._algo in _ON_POLICY
        arch = options.pop("net_arch", options.pop("layers", None) if not (on_policy and "layers" in options) else None)
        if "layers" in options:
            arch = [dict.fromkeys(("pi", "vf"), options.pop("layers"))]
        if is_cnn:
            v["encoder"] = "nature_cnn"
            v |= {"hidden_sizes": [256, 256]} if self._algo in ("td3", "ddpg") and not self._is_sb2 else {}
        if on_policy:
            self._policy_and_value([] if is_cnn and (self._is_sb2 or arch is None) else arch, is_cnn)
        elif isinstance(arch, dict):
            v |= {"hidden_sizes": arch["pi"], "critic_hidden_sizes": arch["qf"]}
        elif arch is not None or (is_cnn and self._algo == "dqn" and not self._is_sb2):
            v["hidden_sizes"] = arch or []
        if self._algo == "dqn" and self._is_sb2:
            sizes, v["dueling"] = v.pop("value_hidden_sizes") if arch is None else arch, options.pop("dueling", True)
            del v["advantage_hidden_sizes"]
            if v["dueling"]:
                v |= {"hidden_sizes": [], "value_hidden_sizes": sizes} | (
                    {} if is_cnn else {"advantage_hidden_sizes": sizes}
                )
            else:
                v |= {"hidden_sizes": [] if is_cnn else sizes, "value_hidden_sizes": None}
        if len(v.get("hidden_sizes", ())) < 2 and v.pop("critic_action_from", None):
            self.notes.append("The critic's one hidden layer reads the action, where the library's output layer does.")
        self._network_options(options)

    def _policy_and_value(self, arch: Any, is_cnn: bool) -> None:
        """A dict has each one's own layers. Numbers before it are shared layers."""
        arch = {"pi": [64, 64], "vf": [64, 64]} if arch is None else arch
        if isinstance(arch, list) and not self._is_sb2 and not any(isinstance(item, dict) for item in arch):
            arch = {"pi": arch, "vf": arch}  # Since its version 1.8.
        *shared, own = (
            [arch] if isinstance(arch, dict) else arch if arch and isinstance(arch[-1], dict) else [*arch, {}]
        )
        policy, value = own.get("pi", []), own.get("vf", [])
        if shared or is_cnn:
            self.values |= {"shared_network": True, "hidden_sizes": shared}
            self.values |= {"separate_optimizers": True} if self._algo == "trpo" and self._is_sb2 else {}
            self.values |= {
                f"{key}_hidden_sizes": sizes for key, sizes in (("policy", policy), ("value", value)) if sizes
            }
        else:
            self.values |= {"hidden_sizes": policy} | ({"value_hidden_sizes": value} if value != policy else {})

    def _network_options(self, options: Values) -> None:
        v, uses_sde = self.values, self._left.get("use_sde")
        uses_rmsprop = self._left.get("use_rms_prop", self._algo == "a2c")
        for key, value in options.items():
            name = str(value).rpartition(".")[2]
            if key in ("activation_fn", "act_fun") and activation_named(name):
                v["activation"] = activation_named(name)
            elif key == "layer_norm":
                v["norm"] = "layer_tf1" if value else "none"
            elif key == "ortho_init":
                v["initializer"] = "orthogonal" if value else "fan_in"
            elif key == "log_std_init" and key in self._own and not uses_sde:
                v[key] = value
            elif key == "optimizer_class" and name == "RMSpropTFLike" and uses_rmsprop:
                v["optimizer_convention"] = "tf1"
            elif key == "optimizer_kwargs" and value.keys() == {"eps"}:
                self._left["rms_prop_eps" if uses_rmsprop else "adam_epsilon"] = value["eps"]
            elif key in ("log_std_init", "full_std", "use_expln", "clip_mean"):
                self.notes.append(f"policy_kwargs' {key} is for gSDE, and is left out.")
            elif (key, value) != ("n_critics", 1 if self._algo == "ddpg" else 2):
                self._lose(f"policy_kwargs' {key}={value}", "a network or an optimizer that graphrl does not have")

    def _on_policy(self) -> None:
        v, left = self.values, self._left
        if (schedule := self._take("lr_schedule", "constant")) == "linear":
            left["learning_rate"] = f"lin_{self._take('learning_rate', self._usual['learning_rate'])}"
        elif schedule != "constant":
            self._lose(f"lr_schedule={schedule}", "a schedule that is neither constant nor linear")
        if self._algo == "ppo":
            self._ppo()
        elif self._algo == "trpo":
            self._trpo()
        elif self._is_sb2:
            names = {"alpha": "rmsprop_decay", "epsilon": "rmsprop_epsilon"}
            v |= {ours: self._take(key) for key, ours in names.items() if key in left}
        elif not self._take("use_rms_prop", True):
            v["optimizer"] = "adam"
            self._take("rms_prop_eps")

    def _ppo(self) -> None:
        v, left = self.values, self._left
        limit = self._take("cliprange_vf" if self._is_sb2 else "clip_range_vf")
        if self._is_sb2:
            steps = int(left.get("n_steps") or v["rollout_steps"]) * int(left.get("n_envs", 1))
            v["batch_size"] = steps // int(self._take("nminibatches", v["rollout_steps"] // v["batch_size"]))
            v["vf_coef"] = self._take("vf_coef", 2 * v["vf_coef"]) / 2  # Its value loss is half the squared error.
            v["clip_range_for_value"] = limit is None or limit == left.get("cliprange")
        elif limit is not None:
            self.notes.append(
                "value_clip takes the larger of two errors, where clip_range_vf takes only the clipped one."
            )
        if limit is not None and not v.get("clip_range_for_value"):
            if isinstance(limit := _scheduled(limit), list):
                limit = limit[0][1]
                self.notes.append("value_clip stays at its first value, where the library's falls to 0.")
            v["value_clip"] = limit if limit > 0 else None
        if kl := self._take("target_kl"):
            v["target_kl"] = 1.5 * kl
            self.notes.append("target_kl is looked at after each epoch, where the library looks after each minibatch.")

    def _trpo(self) -> None:
        v, size = self.values, self._usual["batch_size"]
        if not self._is_sb2:
            v["max_kl"] = self._take("target_kl", self._usual["max_kl"])
            for key in ("vf_coef", "ent_coef", "max_grad_norm"):  # Its agents save these as 0, and never read them.
                self._take(key)
            if self._take("sub_sampling_factor", 1) != 1:
                self._lose("sub_sampling_factor", "a policy gradient on a part of the rollout")
        elif (steps := int(self._left.get("timesteps_per_batch") or v["rollout_steps"])) < size:
            v["learning_rate"], v["n_epochs"], _, _ = 0, 1, self._take("vf_stepsize"), self._take("vf_iters")
            self.notes.append(f"The library fits the value only on whole minibatches of {size}, so here it never does.")
        elif steps % size:
            self.notes.append("The value is fitted on a rollout's last, smaller minibatch too, unlike the library's.")

    def _replay(self) -> None:
        v, left, usual = self.values, self._left, self._usual
        self._bursts()
        self._hindsight()
        if self._is_sb2:  # It waits for a whole batch. Only its DQN begins after `learning_starts`, and not at it.
            if self._algo == "dqn":
                wait = int(self._take("learning_starts", usual["learning_starts"])) + 1
            else:
                v["random_steps"] = wait = int(self._take("learning_starts", v["random_steps"]))
            v["learning_starts"] = max(wait, int(left.get("batch_size") or v["batch_size"])) - 1
        if self._algo == "dqn":
            self._dqn()
        elif self._algo == "sac":
            kind, _, start = str(self._take("ent_coef", "auto")).partition("auto")
            v |= {"temperature_mode": "fixed" if kind else "scalar", "temperature": float(kind or start[1:] or 1)}
            if (entropy := self._take("target_entropy", "auto")) != "auto" and not kind:
                v["target_entropy"] = entropy
            v["target_period"] = period = self._take("target_update_interval", 1)
            if not self._is_sb2 and not v.get("train_after_episode"):  # Its count starts again in each burst.
                v["target_period"] = min(period, v["gradient_steps"])
        if left.get("critic_l2_reg"):
            self.notes.append("critic_weight_decay takes in the output layer, which critic_l2_reg leaves out.")
        self._noise()

    def _dqn(self) -> None:
        v, usual = self.values, self._usual
        (_, first), (end, last) = usual["epsilon"]
        end = f"{100 * self._take('exploration_fraction'):g}%" if "exploration_fraction" in self._left else end
        v["epsilon"] = [
            [0, self._take("exploration_initial_eps", first)],
            [end, self._take("exploration_final_eps", last)],
        ]
        key = "target_network_update_freq" if self._is_sb2 else "target_update_interval"
        steps = self._take(key, usual["target_period"] * usual["train_freq"])
        v["target_period"] = max(round(steps / v["train_freq"]), 1) * v["gradient_steps"]  # Whole bursts.
        if self._is_sb2:
            end = self._take("prioritized_replay_beta_iters") or "100%"
            v["priority_beta"] = [[0, self._take("prioritized_replay_beta0", usual["priority_beta"][0][1])], [end, 1]]
            self.notes.append("The library clips each variable's gradient to a norm of 10, and graphrl all together.")

    def _bursts(self) -> None:
        keys = ("nb_rollout_steps", "nb_train_steps") if self._is_sb2 and self._algo == "ddpg" else _BURST
        frequency, updates = (self._take(key, self._usual[ours]) for key, ours in zip(keys, _BURST, strict=True))
        count, unit = frequency if isinstance(frequency, list) else (frequency, "step")
        if unit == "episode" or self._take("n_episodes_rollout", -1) > 0:
            self.values |= {"train_after_episode": True, "train_freq": 1, "gradient_steps": 1}
            if updates != -1 or count > 1:
                self._lose("train_freq in episodes", "updates that are counted by episodes")
        else:
            steps = int(count) * int(self._left.get("n_envs", 1))
            self.values |= {"train_freq": steps, "gradient_steps": steps if updates == -1 else int(updates)}

    def _hindsight(self) -> None:
        v, left = self.values, self._left
        if str(left.get("replay_buffer_class")).endswith("HerReplayBuffer"):
            del left["replay_buffer_class"]
            left |= {"n_sampled_goal": 4} | (zoo_entries.literal(self._take("replay_buffer_kwargs")) or {})
        if "n_sampled_goal" not in left:
            return
        for key in ("model_class", "online_sampling", "max_episode_length", "copy_info_dict"):
            self._take(key)
        v["hindsight"] = int(self._take("n_sampled_goal"))
        if (strategy := self._take("goal_selection_strategy", "future")) != "future":
            self._lose(f"goal_selection_strategy={strategy}", foreign_names.LACKING["goal_selection_strategy"])
        if self._is_sb2:  # Its capacity counts the relabelled steps too.
            v["buffer_size"] = int(self._take("buffer_size", v["buffer_size"])) // (1 + v["hindsight"])
        else:
            self.notes.append(
                "Goals in hindsight are drawn once for each episode, where the library draws for each batch."
            )

    def _noise(self) -> None:
        kind, std, last = self._take("noise_type"), self._take("noise_std", 0), self._take("noise_std_final", 0)
        if kind and ("noise" not in self._own or "param" in kind):
            feature = (
                foreign_names.LACKING["param_noise"] if "param" in kind else f"noise on the actions of {self._algo}"
            )
            self._lose(f"noise_type={kind}", feature)
            std = 0.1 if "param" in kind else 0
        if "noise" in self._own:
            self.values |= {"noise": "ou", "ou_dt": 0.01} if "ornstein" in (kind or "") else {"noise": "gaussian"}
            self.values["noise_std"] = [[0, std], ["100%", last]] if "lin" in (kind or "") else std if kind else 0

    def _the_rest(self) -> None:
        for key in list(self._left):
            value = self._take(key)
            if key in foreign_names.LACKING:
                if value and key not in _WITH_SDE:
                    self._lose(key, foreign_names.LACKING[key])
            elif key in _IDLE or key == "replay_buffer_kwargs":
                self.notes.append(f"{key} has no counterpart.")
            elif key in self._own and key in _SAME:
                self.values[key] = _scheduled(value) if key != "env_kwargs" else zoo_entries.literal(value)
            elif (ours := foreign_names.counterpart(key, self._own)) and not foreign_names.COUNTERPARTS[key].difference:
                self.values[ours] = _scheduled(value)
            elif value:
                self._lose(key, f"something that graphrl's {self._algo} does not have")


def _number(value: Any) -> Any:
    """A number in quotes counts as that number."""
    is_number = isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", value.strip())
    return parse_text(value, "a number") if is_number else value


def _scheduled(value: Any) -> Any:
    """`lin_X` falls from X to 0 over the run."""
    if isinstance(value, str) and value.startswith("lin_"):
        return [[0, float(value.removeprefix("lin_"))], ["100%", 0]]
    return int(value) if isinstance(value, float) and value >= 100 and value.is_integer() else value
