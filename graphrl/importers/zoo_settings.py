"""Converting a Zoo's hyperparameters to graphrl's settings."""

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
from graphrl.importers import sb2, sb3, zoo_entries, zoo_wrappers
from graphrl.importers.agent import activation_named
from graphrl.importers.zoo_wrappers import Wrapper

Values = dict[str, Any]

ZOOS = {sb2.LIBRARY: "sb2", sb3.LIBRARY: "sb3"}  # The libraries that have a Zoo, by their names in presets and --from.
ALGORITHMS = {"ppo2": "ppo", **{algo: algo for algo in ("ppo", "a2c", "trpo", "dqn", "sac", "td3", "ddpg")}}

# These change how a library logs or stores data, but not what it learns.
_IGNORED_KEYS = (
    "verbose", "seed", "device", "tensorboard_log", "full_tensorboard_log", "n_cpu_tf_sess", "optimize_memory_usage",
    "stats_window_size", "nb_eval_steps", "monitor_kwargs", "render", "render_eval", "replay_buffer_kwargs",
)  # fmt: skip
# Apart from `foreign_names.COUNTERPARTS`, these are the only keys whose values are copied into the settings.
_COPIED_KEYS = (
    "adam_epsilon", "batch_size", "buffer_size", "cg_damping", "clip_range", "double_q", "ent_coef", "env_kwargs",
    "gae_lambda", "gamma", "learning_rate", "learning_starts", "max_grad_norm", "max_kl", "n_epochs",
    "normalize_advantage", "policy_delay", "reward_scale", "target_noise", "target_noise_clip", "tau", "vf_coef",
)  # fmt: skip
_ON_POLICY = ("ppo", "a2c", "trpo")
_FIXED_SDE_OPTIONS = {"full_std": True, "use_expln": False, "squash_output": False}  # The values that graphrl has.
_POLICY_KWARGS: dict[str, Values] = {  # What each policy class implies.
    **{name: {} for name in ("MlpPolicy", "CnnPolicy", "MultiInputPolicy")},
    **{name: {"layer_norm": True} for name in ("LnMlpPolicy", "LnCnnPolicy")},
    "CustomDQNPolicy": {"layers": [64], "layer_norm": True},  # The TF1 Zoo defines these three.
    "CustomMlpPolicy": {"layers": [16]},
    "CustomSACPolicy": {"layers": [256, 256]},
}


class Translation:
    """A Zoo entry, converted to graphrl's settings. Each step removes the keys that it handles from `_remaining`.

    Attributes:
        values: The settings: the preset with the library's defaults, overridden by the entry.
        notes: Small differences from the library.
        unsupported: Features of the entry that graphrl lacks.
    """

    def __init__(self, library: str, algo: str, entry: Values, env: str = "") -> None:
        self._is_sb2, self._algo, self._fields = library == "sb2", algo, fields_of(registry.find(algo).settings_class)
        self._remaining: Values = {key: _parse_number(value) for key, value in entry.items()}
        (preset,) = (preset.layer.values for preset in presets(algo) if preset.name == f"{algo}/{library}")
        self.values: Values = {key: value for key, value in preset.items() if key in self._fields}
        self._defaults = {key: field.default for key, field in self._fields.items()} | self.values
        self.notes, self.unsupported = list[str](), list[str]()
        try:
            self._environment(env)
            self._networks()
            if algo in _ON_POLICY:
                self._on_policy()
            else:
                self._off_policy()
            self._sde()
            self._other_keys()
        except InputError:
            raise
        except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError):
            key, value = self._last_taken
            raise InputError(f"{key} is {value!r}, which is not in the Zoo's format. Fix that value.") from None

    def _take(self, key: str, default: Any = None) -> Any:
        """Remove and return a value of the entry. An error that follows is blamed on it."""
        self._last_taken = key, self._remaining.pop(key, default)
        return self._last_taken[1]

    def _needs(self, key: str, feature: str) -> None:
        self.unsupported.append(f"{key} needs {feature}")

    def _environment(self, env: str) -> None:
        v, normalize = self.values, zoo_entries.vec_normalize_kwargs(self._take("normalize", False))
        v |= {"normalize_obs": normalize.pop("norm_obs"), "normalize_reward": normalize.pop("norm_reward")}
        self._wrappers(env)
        names = {"clip_obs": "obs_clip", "norm_obs_keys": "normalize_obs_keys"}
        v |= {ours: normalize.pop(key) for key, ours in names.items() if key in normalize}
        # Only the Zoo of Stable-Baselines3 passes an entry's gamma on to VecNormalize.
        gamma, own_gamma = self._remaining.get("gamma", self._defaults["gamma"]), normalize.pop("gamma", 0.99)
        if v["normalize_reward"] and own_gamma != gamma and (self._is_sb2 or "gamma" not in self._remaining):
            v["normalize_reward_gamma"] = own_gamma
        self.notes += [f"normalize's {key} has no counterpart." for key in normalize]
        if "observation_range" in self._remaining:
            low, v["obs_clip"] = self._take("observation_range")
            if low != -v["obs_clip"]:
                self._needs("observation_range", "clipping that is not symmetric about 0")

    def _wrappers(self, env: str) -> None:
        # The TF1 Zoo always wraps Atari games.
        is_atari = self._is_sb2 and ids.required_extra(env.rpartition(":")[2]) == "atari"
        named = self._take("env_wrapper") or (zoo_wrappers.SB3_ATARI if is_atari else None)
        wrappers, values = zoo_wrappers.env_wrappers(named, is_sb2=self._is_sb2)
        frames, v = int(self._take("frame_stack", 4 if is_atari else 1)), self.values
        v |= values
        first = wrappers[0] if wrappers else Wrapper("", {})
        if first.name == zoo_wrappers.ATARI and first.kwargs.keys() <= {"terminal_on_life_loss", "channels_order"}:
            v["atari_preprocessing"] = True
            wrappers[:1] = [Wrapper("graphrl.wrappers:PressFire", {})] if ids.starts_with_fire(env) else []
            if not self._is_sb2 and (skip := zoo_wrappers.frame_skip_of(env) or 1) > 1:
                self.notes.append(f"The agent acts every 4 frames. On this id, the library's acts every {4 * skip}.")
        if frames > 1 and any(wrapper.name == zoo_wrappers.ATARI for wrapper in wrappers):
            wrappers.append(Wrapper(zoo_wrappers.JOIN_FRAMES, {"count": frames}))
        elif frames > 1:
            v["frame_stack"] = frames
            if v["normalize_obs"]:  # The library pads after normalizing, and a raw zero may lie far from the mean.
                self.notes.append("An episode's first stack repeats its first frame, where the library's has the mean.")
            else:
                v["frame_stack_padding"] = "zero"
            if v.get("terminal_on_life_loss"):
                self.notes.append("After a lost life, the library empties the frame stack, and graphrl keeps it.")
        if wrappers:
            v["wrappers"] = [wrapper.plain() for wrapper in wrappers]
        for package in (re.split("[.:]", wrapper.name)[0] for wrapper in wrappers):
            if package not in ("graphrl", "gymnasium"):
                self.notes.append(f"A wrapper needs the package {package}.")

    def _networks(self) -> None:
        policy = str(self._take("policy", "MlpPolicy"))
        if policy not in _POLICY_KWARGS:
            self._needs(f"policy {policy}", "a network that only the library has. Set lstm_size for a recurrent one")
        kwargs = _POLICY_KWARGS.get(policy, {}) | (zoo_entries.literal(self._take("policy_kwargs")) or {})
        v, is_cnn = self.values, "Cnn" in policy
        if is_cnn:
            v["encoder"] = "nature_cnn"
            if self._algo in ("td3", "ddpg") and not self._is_sb2:
                v["hidden_sizes"] = [256, 256]
        if self._algo in _ON_POLICY:
            arch = kwargs.pop("net_arch", None)
            if "layers" in kwargs:
                arch = [dict.fromkeys(("pi", "vf"), kwargs.pop("layers"))]
            self._on_policy_sizes([] if is_cnn and (self._is_sb2 or arch is None) else arch, is_cnn)
        else:
            arch = kwargs.pop("net_arch", kwargs.pop("layers", None))
            if isinstance(arch, dict):
                v |= {"hidden_sizes": arch["pi"], "critic_hidden_sizes": arch["qf"]}
            elif arch is not None or (is_cnn and self._algo == "dqn" and not self._is_sb2):
                v["hidden_sizes"] = arch or []
        if self._algo == "dqn" and self._is_sb2:
            self._sb2_dqn_sizes(arch, is_cnn, kwargs.pop("dueling", True))
        if len(v.get("hidden_sizes", ())) < 2 and v.pop("critic_action_from", None):
            self.notes.append("The critic's one hidden layer reads the action, where the library's output layer does.")
        self._other_policy_kwargs(kwargs)

    def _on_policy_sizes(self, arch: Any, is_cnn: bool) -> None:
        """Convert `net_arch`, in which a dict has the policy's and the value's layers, and numbers are shared ones."""
        if arch is None or isinstance(arch, dict):
            shared, separate = [], {"pi": [64, 64], "vf": [64, 64]} if arch is None else arch
        elif arch and isinstance(arch[-1], dict):
            *shared, separate = arch
        elif self._is_sb2:
            shared, separate = list(arch), {}
        else:  # Since Stable-Baselines3 1.8, a plain list means two separate networks.
            shared, separate = [], {"pi": arch, "vf": arch}
        v, policy, value = self.values, separate.get("pi", []), separate.get("vf", [])
        if shared or is_cnn:
            v |= {"shared_network": True, "hidden_sizes": shared}
            v |= {f"{name}_hidden_sizes": sizes for name, sizes in (("policy", policy), ("value", value)) if sizes}
            if self._algo == "trpo" and self._is_sb2:
                v["separate_optimizers"] = True
        else:
            v["hidden_sizes"] = policy
            if value != policy:
                v["value_hidden_sizes"] = value

    def _sb2_dqn_sizes(self, arch: Any, is_cnn: bool, dueling: bool) -> None:
        """Convert the layers of Stable-Baselines 2's DQN, whose dueling streams share only the CNN."""
        v = self.values
        sizes = v["value_hidden_sizes"] if arch is None else arch
        del v["advantage_hidden_sizes"]
        v |= {"dueling": dueling, "hidden_sizes": [], "value_hidden_sizes": sizes if dueling else None}
        if not is_cnn:
            v["advantage_hidden_sizes" if dueling else "hidden_sizes"] = sizes

    def _other_policy_kwargs(self, kwargs: Values) -> None:
        v, uses_sde = self.values, self._remaining.get("use_sde")
        uses_rmsprop = self._remaining.get("use_rms_prop", self._algo == "a2c")
        for key, value in kwargs.items():
            name = str(value).rpartition(".")[2]
            if key in ("activation_fn", "act_fun") and activation_named(name):
                v["activation"] = activation_named(name)
            elif key == "layer_norm":
                v["norm"] = "layer_tf1" if value else "none"
            elif key == "ortho_init":
                v["initializer"] = "orthogonal" if value else "fan_in"
            elif key in ("log_std_init", "clip_mean") and key in self._fields:
                v[key] = max(value, 0) if key == "clip_mean" else value
            elif key == "optimizer_class" and name == "RMSpropTFLike" and uses_rmsprop:
                v["optimizer_convention"] = "tf1"
            elif key == "optimizer_kwargs" and value.keys() == {"eps"}:
                self._remaining["rms_prop_eps" if uses_rmsprop else "adam_epsilon"] = value["eps"]
            elif key in _FIXED_SDE_OPTIONS:
                if uses_sde and bool(value) != _FIXED_SDE_OPTIONS[key]:
                    self._needs(f"policy_kwargs' {key}={value}", foreign_names.UNSUPPORTED[key])
            elif key in ("log_std_init", "clip_mean"):
                self.notes.append(f"policy_kwargs' {key} is for gSDE, and is left out.")
            elif (key, value) != ("n_critics", 1 if self._algo == "ddpg" else 2):
                self._needs(f"policy_kwargs' {key}={value}", "a network or an optimizer that graphrl does not have")

    def _on_policy(self) -> None:
        v, entry = self.values, self._remaining
        if (schedule := self._take("lr_schedule", "constant")) == "linear":
            entry["learning_rate"] = f"lin_{self._take('learning_rate', self._defaults['learning_rate'])}"
        elif schedule != "constant":
            self._needs(f"lr_schedule={schedule}", "a schedule that is neither constant nor linear")
        if self._algo == "ppo":
            self._ppo()
        elif self._algo == "trpo":
            self._trpo()
        elif self._is_sb2:
            names = {"alpha": "rmsprop_decay", "epsilon": "rmsprop_epsilon"}
            v |= {ours: self._take(key) for key, ours in names.items() if key in entry}
        elif not self._take("use_rms_prop", True):
            v["optimizer"] = "adam"
            self._take("rms_prop_eps")

    def _ppo(self) -> None:
        v, entry = self.values, self._remaining
        value_clip = self._take("cliprange_vf" if self._is_sb2 else "clip_range_vf")
        if self._is_sb2:
            steps = int(entry.get("n_steps") or v["rollout_steps"]) * int(entry.get("n_envs", 1))
            v["batch_size"] = steps // int(self._take("nminibatches", v["rollout_steps"] // v["batch_size"]))
            v["vf_coef"] = self._take("vf_coef", 2 * v["vf_coef"]) / 2  # Its value loss is half the squared error.
            v["clip_range_for_value"] = value_clip is None or value_clip == entry.get("cliprange")
        elif value_clip is not None:
            self.notes.append("value_clip takes the larger of two errors, where clip_range_vf takes the clipped one.")
        if value_clip is not None and not v.get("clip_range_for_value"):
            value_clip = _parse_schedule(value_clip)
            if isinstance(value_clip, list):
                value_clip = value_clip[0][1]
                self.notes.append("value_clip stays at its first value, where the library's falls to 0.")
            v["value_clip"] = value_clip if value_clip > 0 else None
        if kl := self._take("target_kl"):
            v["target_kl"] = 1.5 * kl
            self.notes.append("target_kl is checked after each epoch, where the library checks after each minibatch.")

    def _trpo(self) -> None:
        v, size = self.values, self._defaults["batch_size"]
        if not self._is_sb2:
            v["max_kl"] = self._take("target_kl", self._defaults["max_kl"])
            for key in ("vf_coef", "ent_coef", "max_grad_norm"):  # Its agents save these as 0, and never read them.
                self._take(key)
            if self._take("sub_sampling_factor", 1) != 1:
                self._needs("sub_sampling_factor", "a policy gradient on a part of the rollout")
        elif (steps := int(self._remaining.get("timesteps_per_batch") or v["rollout_steps"])) < size:
            self._take("vf_stepsize")
            self._take("vf_iters")
            v |= {"learning_rate": 0, "n_epochs": 1}
            self.notes.append(f"The library fits the value only on whole minibatches of {size}, so here it never does.")
        elif steps % size:
            self.notes.append("The value is fitted on a rollout's last, smaller minibatch too, unlike the library's.")

    def _off_policy(self) -> None:
        v, entry = self.values, self._remaining
        self._train_freq()
        self._hindsight()
        if self._is_sb2:  # It waits for a whole batch. Its DQN starts one step after `learning_starts`.
            if self._algo == "dqn":
                wait = int(self._take("learning_starts", self._defaults["learning_starts"])) + 1
            else:
                v["random_steps"] = wait = int(self._take("learning_starts", v["random_steps"]))
            v["learning_starts"] = max(wait, int(entry.get("batch_size") or v["batch_size"])) - 1
        if self._algo == "dqn":
            self._dqn()
        elif self._algo == "sac":
            self._sac()
        if entry.get("critic_l2_reg"):
            self.notes.append("critic_weight_decay includes the output layer, which critic_l2_reg leaves out.")
        self._noise()

    def _sac(self) -> None:
        v = self.values
        fixed, _, initial = str(self._take("ent_coef", "auto")).partition("auto")  # A number, `auto` or `auto_0.1`.
        v |= {"temperature_mode": "fixed" if fixed else "scalar", "temperature": float(fixed or initial[1:] or 1)}
        if (entropy := self._take("target_entropy", "auto")) != "auto" and not fixed:
            v["target_entropy"] = entropy
        v["target_period"] = self._take("target_update_interval", 1)
        if not self._is_sb2 and not v.get("train_after_episode"):  # Its count restarts with each call of `train`.
            v["target_period"] = min(v["target_period"], v["gradient_steps"])

    def _dqn(self) -> None:
        v, defaults = self.values, self._defaults
        (_, first), (end, last) = defaults["epsilon"]
        if "exploration_fraction" in self._remaining:
            end = f"{100 * self._take('exploration_fraction'):g}%"
        first, last = self._take("exploration_initial_eps", first), self._take("exploration_final_eps", last)
        v["epsilon"] = [[0, first], [end, last]]
        key = "target_network_update_freq" if self._is_sb2 else "target_update_interval"
        steps = self._take(key, defaults["target_period"] * defaults["train_freq"])
        v["target_period"] = max(round(steps / v["train_freq"]), 1) * v["gradient_steps"]  # From steps to updates.
        if self._is_sb2:
            end = self._take("prioritized_replay_beta_iters") or "100%"
            first = self._take("prioritized_replay_beta0", defaults["priority_beta"][0][1])
            v["priority_beta"] = [[0, first], [end, 1]]
            self.notes.append(
                "The library clips each variable's gradient to a norm of 10, and graphrl the global norm."
            )

    def _train_freq(self) -> None:
        is_sb2_ddpg = self._is_sb2 and self._algo == "ddpg"
        frequency = self._take("nb_rollout_steps" if is_sb2_ddpg else "train_freq", self._defaults["train_freq"])
        updates = self._take("nb_train_steps" if is_sb2_ddpg else "gradient_steps", self._defaults["gradient_steps"])
        count, unit = frequency if isinstance(frequency, list) else (frequency, "step")
        if unit == "episode" or self._take("n_episodes_rollout", -1) > 0:
            self.values |= {"train_after_episode": True, "train_freq": 1, "gradient_steps": 1}
            if updates != -1 or count > 1:
                self._needs("train_freq in episodes", "updates that are counted by episodes")
        else:
            steps = int(count) * int(self._remaining.get("n_envs", 1))
            self.values |= {"train_freq": steps, "gradient_steps": steps if updates == -1 else int(updates)}

    def _hindsight(self) -> None:
        v, entry = self.values, self._remaining
        if str(entry.get("replay_buffer_class")).endswith("HerReplayBuffer"):
            del entry["replay_buffer_class"]
            entry |= {"n_sampled_goal": 4} | (zoo_entries.literal(self._take("replay_buffer_kwargs")) or {})
        if "n_sampled_goal" not in entry:
            return
        for key in ("model_class", "online_sampling", "max_episode_length", "copy_info_dict"):
            self._take(key)
        v["hindsight"] = int(self._take("n_sampled_goal"))
        if (strategy := self._take("goal_selection_strategy", "future")) != "future":
            self._needs(f"goal_selection_strategy={strategy}", foreign_names.UNSUPPORTED["goal_selection_strategy"])
        if self._is_sb2:  # Its capacity counts the relabelled steps too.
            v["buffer_size"] = int(self._take("buffer_size", v["buffer_size"])) // (1 + v["hindsight"])
        else:
            self.notes.append("Hindsight goals are drawn once per episode, where the library draws them per batch.")

    def _noise(self) -> None:
        kind, std, last = self._take("noise_type") or "", self._take("noise_std", 0), self._take("noise_std_final", 0)
        if "param" in kind:
            self._needs(f"noise_type={kind}", foreign_names.UNSUPPORTED["param_noise"])
            std = 0.1  # Action noise takes its place.
        elif kind and "noise" not in self._fields:
            self._needs(f"noise_type={kind}", f"noise on the actions of {self._algo}")
        if "noise" in self._fields:
            self.values |= {"noise": "ou", "ou_dt": 0.01} if "ornstein" in kind else {"noise": "gaussian"}
            self.values["noise_std"] = [[0, std], ["100%", last]] if "lin" in kind else std if kind else 0

    def _sde(self) -> None:
        """Convert gSDE's settings, and drop those that have no effect in the library, which graphrl would refuse."""
        entry, at_warmup = self._remaining, self._take("use_sde_at_warmup")
        if not entry.get("use_sde") or "use_sde" not in self._fields:
            self._take("sde_sample_freq")
            return
        v = self.values
        v["use_sde"] = self._take("use_sde")
        if self._algo in _ON_POLICY:
            phase_steps = int(entry.get("n_steps") or self._defaults["rollout_steps"])
        else:
            phase_steps = 0 if v.get("train_after_episode") else v["train_freq"] // int(entry.get("n_envs", 1))
            if at_warmup and entry.get("learning_starts", True):
                v["use_sde_at_warmup"] = True
        if (frequency := int(self._take("sde_sample_freq", -1))) > 0 and not 0 < phase_steps <= frequency:
            v["sde_sample_freq"] = frequency

    def _other_keys(self) -> None:
        for key in list(self._remaining):
            value, ours = self._take(key), foreign_names.counterpart(key, self._fields)
            if key in foreign_names.UNSUPPORTED:
                if value:
                    self._needs(key, foreign_names.UNSUPPORTED[key])
            elif key in _IGNORED_KEYS:
                self.notes.append(f"{key} has no counterpart.")
            elif key in self._fields and key in _COPIED_KEYS:
                self.values[key] = zoo_entries.literal(value) if key == "env_kwargs" else _parse_schedule(value)
            elif ours and not foreign_names.COUNTERPARTS[key].difference:
                self.values[ours] = _parse_schedule(value)
            elif value:
                self._needs(key, f"something that graphrl's {self._algo} does not have")


def _parse_number(value: Any) -> Any:
    """Convert a number in quotes, and return any other value unchanged."""
    is_number = isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", value.strip())
    return parse_text(value, "a number") if is_number else value


def _parse_schedule(value: Any) -> Any:
    """Convert `lin_X` to a schedule that falls from X to 0, and a count such as 1e6 to an integer."""
    if isinstance(value, str) and value.startswith("lin_"):
        return [[0, float(value.removeprefix("lin_"))], ["100%", 0]]
    return int(value) if isinstance(value, float) and value >= 100 and value.is_integer() else value
