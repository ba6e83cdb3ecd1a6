"""The names that Stable-Baselines 2 and 3, the RL Zoo, OpenAI Baselines and Spinning Up use for graphrl's settings.

`translate` renames settings by this table, and the error for an unknown setting takes its hint from it.
"""

from collections.abc import Collection
from typing import NamedTuple

TRANSLATE_HINT = "Turn it into a config with: translate FILE --from sb2|sb3 --algo NAME --env ID --to FILE"


class Counterpart(NamedTuple):
    keys: tuple[str, ...]  # The candidates. The first one that the algorithm has applies.
    difference: str = ""  # How the value differs. If empty, the value carries over unchanged.


def _same(*keys: str) -> Counterpart:
    return Counterpart(keys)


def _similar(key: str, difference: str) -> Counterpart:
    return Counterpart((key,), difference)


_SIZES = _similar("hidden_sizes", "a list of widths; activation and norm are settings of their own")
_EPSILON = _similar("epsilon", "a schedule such as [[0, 1], [10%, 0.05]]")
_TARGET = _similar("target_period", "which counts updates, not steps")

COUNTERPARTS = {
    **dict.fromkeys(("n_timesteps", "num_timesteps", "max_timesteps"), _same("total_timesteps")),
    **dict.fromkeys(("n_envs", "num_env"), _same("num_envs")),
    **dict.fromkeys(("lam", "lambda"), _same("gae_lambda")),
    **dict.fromkeys(("n_steps", "nsteps", "timesteps_per_batch"), _same("rollout_steps", "n_step")),
    **dict.fromkeys(
        ("noptepochs", "train_pi_iters", "optim_epochs", "vf_iters", "n_critic_updates"), _same("n_epochs")
    ),
    **dict.fromkeys(("cliprange", "clip_ratio", "clip_param"), _same("clip_range")),
    **dict.fromkeys(("cliprange_vf", "clip_range_vf"), _similar("value_clip", "a number, or none for no clipping")),
    **dict.fromkeys(("memory_limit", "replay_size"), _same("buffer_size")),
    **dict.fromkeys(("net_arch", "layers", "hiddens", "policy_kwargs", "ac_kwargs", "num_hidden"), _SIZES),
    **dict.fromkeys(("activation_fn", "act_fun"), _similar("activation", "a name such as relu")),
    **dict.fromkeys(("exploration_fraction", "exploration_final_eps", "exploration_initial_eps"), _EPSILON),
    **dict.fromkeys(("target_network_update_freq", "target_update_interval"), _TARGET),
    **dict.fromkeys(("actor_lr", "pi_lr"), _same("actor_learning_rate", "policy_learning_rate")),
    **dict.fromkeys(("critic_lr", "q_lr", "vf_lr"), _same("critic_learning_rate", "value_learning_rate")),
    **dict.fromkeys(("normalize_observations", "norm_obs"), _same("normalize_obs")),
    **dict.fromkeys(("ent_coef", "alpha"), _similar("temperature", "with temperature_mode for whether it is learned")),
    **dict.fromkeys(("cg_iters", "cg_max_steps"), _same("cg_steps")),
    **dict.fromkeys(("backtrack_iters", "line_search_max_iter"), _same("line_search_steps")),
    **dict.fromkeys(("backtrack_coeff", "line_search_shrinking_factor"), _same("line_search_shrink")),
    **dict.fromkeys(("lr", "vf_stepsize"), _same("learning_rate")),
    "damping_coeff": _same("cg_damping"),
    "delta": _same("max_kl"),
    "train_v_iters": _same("value_updates", "n_epochs"),
    "n_sampled_goal": _same("hindsight"),
    "replay_buffer_class": _similar("hindsight", "the number of relabelled goals for each step"),
    "lr_schedule": _similar("learning_rate", "a schedule such as [[0, 7e-4], [100%, 0]]"),
    "entcoeff": _same("ent_coef"),
    "nminibatches": _similar("batch_size", "the steps in one minibatch: num_envs times rollout_steps over that count"),
    "steps_per_epoch": _similar("rollout_steps", "which counts the steps of each environment"),
    "num_cpu": _similar("workers", "which are Ray actors"),
    "normalize": _similar("normalize_obs", "together with normalize_reward"),
    "norm_reward": _same("normalize_reward"),
    "norm_obs_keys": _same("normalize_obs_keys"),
    "clip_obs": _same("obs_clip"),
    "env_wrapper": _similar("wrappers", "a list such as [module:Class]"),
    "policy": _similar("encoder", "which by default picks a CNN for images"),
    "layer_norm": _similar("norm", "which must be set to layer"),
    "rms_prop_eps": _same("rmsprop_epsilon"),
    "use_rms_prop": _similar("optimizer", "rmsprop or adam"),
    "prioritized_replay": _same("prioritized"),
    "prioritized_replay_alpha": _same("priority_alpha"),
    "prioritized_replay_eps": _same("priority_epsilon"),
    "prioritized_replay_beta0": _similar("priority_beta", "a schedule such as [[0, 0.4], [100%, 1]]"),
    "target_policy_noise": _same("target_noise"),
    "noise_clip": _same("target_noise_clip"),
    "noise_type": _similar("noise", "gaussian or ou"),
    "action_noise": _similar("noise", "with noise_std"),
    "act_noise": _similar("noise_std", "on actions scaled to [-1, 1]"),
    "nb_rollout_steps": _same("train_freq"),
    "nb_train_steps": _same("gradient_steps"),
    "update_every": _similar("train_freq", "with as many gradient_steps"),
    "update_after": _same("learning_starts"),
    "start_steps": _same("random_steps"),
    "polyak": _similar("tau", "which is 1 minus polyak"),
    "critic_l2_reg": _same("critic_weight_decay"),
    "clip_norm": _same("max_grad_norm"),
    "max_ep_len": _same("max_episode_steps"),
    "n_eval_episodes": _same("eval_episodes"),
    "tensorboard_log": _similar("tensorboard", "which writes into the run's folder"),
}

# Features that graphrl does not have.
UNSUPPORTED = {
    "full_std": "gSDE with one standard deviation for all actions",
    "use_expln": "gSDE with expln in place of exp",
    "squash_output": "tanh on the actions of an on-policy algorithm",
    "goal_selection_strategy": "goal selection strategy other than future",
    **dict.fromkeys(("normalize_returns", "enable_popart"), "normalized value targets"),
    "param_noise": "parameter-space noise",
    "random_exploration": "random actions after the warm-up",
}


def counterpart(name: str, own: Collection[str]) -> str | None:
    """Return the setting among `own` that corresponds to another library's setting, or None."""
    return next((key for key in COUNTERPARTS.get(name, _same()).keys if key in own), None)


def name_hint(name: str, own: Collection[str] | None = None) -> str:
    """Return a hint about another library's setting, or "". `own` lists the algorithm's settings, if it is known."""
    if own is None:
        if name == "ent_coef":  # The on-policy algorithms have a setting of this name.
            return ""
        own = COUNTERPARTS.get(name, _same()).keys
    if key := counterpart(name, own):
        difference = COUNTERPARTS[name].difference
        return f" Its counterpart is {key}{f', {difference}' if difference else ''}."
    if name in COUNTERPARTS:
        return f" Its counterpart is {COUNTERPARTS[name].keys[0]}, which only other algorithms have."
    return f" graphrl has no {UNSUPPORTED[name]}." if name in UNSUPPORTED else ""
