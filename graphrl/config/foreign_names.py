"""The names that other libraries use for graphrl's settings, from which an unknown setting's error takes its hint.

`COUNTERPARTS` has those of Stable-Baselines 2 and 3, the RL Zoo, OpenAI Baselines and Spinning Up. `translate` also
renames a Zoo's settings by it.
"""

from collections.abc import Collection
from typing import NamedTuple

TRANSLATE_HINT = "Turn it into a config with: translate FILE --from sb2|sb3 --algo NAME --env ID --to FILE"
GIN_HINT = "Turn it into a config with: translate FILE --from dopamine --to FILE"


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

_DECAY = _similar("epsilon", "a schedule over steps such as [[20_000, 1], [270_000, 0.01]]")
_LENGTH = _similar("total_timesteps", "the run's length in steps")
_DOPAMINE = {
    "update_horizon": _same("n_step"),
    "min_replay_history": _same("learning_starts"),
    "update_period": _same("train_freq"),
    "target_update_period": _similar("target_period", "which counts updates, not steps: divide by update_period"),
    **dict.fromkeys(("epsilon_train", "epsilon_decay_period", "epsilon_fn"), _DECAY),
    "epsilon_eval": _same("eval_epsilon"),
    **dict.fromkeys(("replay_capacity", "max_capacity"), _same("buffer_size")),
    "replay_scheme": _similar("prioritized", "true or false"),
    "stack_size": _same("frame_stack"),
    "vmax": _similar("v_max", "which does not also set v_min"),
    "vmin": _same("v_min"),
    "kappa": _same("huber_delta"),
    "loss_type": _similar("huber_delta", "1 for the Huber loss, or none for the squared error"),
    **dict.fromkeys(
        ("num_tau_samples", "num_tau_prime_samples"), _similar("tau_samples", "for the prediction and the target alike")
    ),
    "num_quantile_samples": _similar("num_quantiles", "whose fractions are evenly spaced"),
    "quantile_embedding_dim": _same("cosine_features"),
    "double_dqn": _same("double_q"),
    "num_iterations": _similar("total_timesteps", "which is num_iterations times training_steps"),
    "training_steps": _similar("eval_freq", "the steps between evaluations; total_timesteps is the run's length"),
    "evaluation_steps": _similar("eval_episodes", "which counts episodes, not steps"),
    "max_steps_per_episode": _same("max_episode_steps"),
    "clip_rewards": _similar("reward_clip", "a limit such as 1, or none"),
    **dict.fromkeys(("game_name", "environment_name"), _similar("env", "an id such as ALE/Pong-v5")),
    "sticky_actions": _similar("env_kwargs", "as in {repeat_action_probability: 0.25}"),
    "agent_name": _similar("algo", "such as dqn, c51 or iqn"),
    "network": _similar("encoder", "with hidden_sizes for the dense layers"),
    "centered": _same("rmsprop_centered"),
    "tf_device": _similar("device", "cpu, gpu or gpu:N"),
    "max_tf_checkpoints_to_keep": _same("keep_checkpoints"),
}
_RLLIB = {
    **dict.fromkeys(("num_workers", "num_rollout_workers", "num_env_runners"), _same("workers")),
    **dict.fromkeys(("num_envs_per_worker", "num_envs_per_env_runner"), _same("num_envs")),
    **dict.fromkeys(("sgd_minibatch_size", "minibatch_size"), _same("batch_size")),
    **dict.fromkeys(("num_sgd_iter", "num_epochs"), _same("n_epochs")),
    "lambda_": _same("gae_lambda"),
    "use_gae": _similar("gae_lambda", "which is 1 for plain returns"),
    "entropy_coeff": _same("ent_coef"),
    "entropy_coeff_schedule": _similar("ent_coef", "a schedule such as [[0, 0.01], [100%, 0]]"),
    "vf_loss_coeff": _same("vf_coef"),
    "vf_share_layers": _same("shared_network"),
    "grad_clip": _same("max_grad_norm"),
    **dict.fromkeys(("fcnet_hiddens", "model", "model_config", "actor_hiddens"), _SIZES),
    "critic_hiddens": _same("critic_hidden_sizes"),
    "fcnet_activation": _same("activation"),
    "use_lstm": _similar("lstm_size", "the LSTM's width"),
    "lstm_cell_size": _same("lstm_size"),
    "max_seq_len": _same("sequence_length"),
    "observation_filter": _similar("normalize_obs", "which is true for MeanStdFilter"),
    "env_config": _same("env_kwargs"),
    "horizon": _same("max_episode_steps"),
    **dict.fromkeys(("timesteps_total", "num_env_steps_sampled_lifetime"), _LENGTH),
    "num_steps_sampled_before_learning_starts": _same("learning_starts"),
    "replay_buffer_config": _similar("buffer_size", "with prioritized, priority_alpha and priority_beta"),
    "capacity": _same("buffer_size"),
    "prioritized_replay_beta": _same("priority_beta"),
    "training_intensity": _same("samples_per_insert"),
    "exploration_config": Counterpart(("epsilon", "noise_std"), "a number or a schedule"),
    **dict.fromkeys(("initial_epsilon", "final_epsilon", "epsilon_timesteps"), _DECAY),
    "noisy": _similar("noisy_layers", "the number of noisy hidden layers"),
    "sigma0": _same("noisy_sigma"),
    "initial_alpha": _same("temperature"),
    "alpha_lr": _same("temperature_learning_rate"),
    "evaluation_interval": _similar("eval_freq", "which counts steps, not iterations"),
    **dict.fromkeys(("evaluation_duration", "evaluation_num_episodes"), _similar("eval_episodes", "in episodes")),
    **dict.fromkeys(("num_gpus", "num_gpus_per_learner"), _similar("device", "cpu, gpu or gpu:N")),
}
_HINTS = COUNTERPARTS | _DOPAMINE | _RLLIB

# RLlib's names that mean one thing for the algorithms with rollout_steps, and another for the rest.
_WHOLE_ROLLOUT = _similar("rollout_steps", "which counts the steps of each environment: divide by their number")
_FRAGMENT = _same("rollout_steps"), _similar("train_freq", "which counts the steps of all environments")
_ON_AND_OFF_POLICY = {
    **dict.fromkeys(("train_batch_size", "train_batch_size_per_learner"), (_WHOLE_ROLLOUT, _same("batch_size"))),
    **dict.fromkeys(("rollout_fragment_length", "sample_batch_size"), _FRAGMENT),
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
_OTHER_UNSUPPORTED = {
    **dict.fromkeys(
        ("kl_coeff", "kl_target", "use_kl_loss"), "adaptive KL penalty; PPO's target_kl stops early instead"
    ),
    "vf_clip_param": "cap on the value loss; PPO's value_clip limits the value's change instead",
    "framework": "choice of framework",
}


def counterpart(name: str, own: Collection[str]) -> str | None:
    """Return the setting among `own` that corresponds to another library's setting, or None."""
    return next((key for key in COUNTERPARTS.get(name, _same()).keys if key in own), None)


def name_hint(name: str, own: Collection[str] | None = None) -> str:
    """Return a hint about another library's setting, or "". `own` lists the algorithm's settings, if it is known."""
    if "." in name:  # Gin's DQNAgent.update_period, or an entry such as model.fcnet_hiddens.
        first, last = name.partition(".")[0], name.rpartition(".")[2]
        if first.endswith(("Agent", "Buffer")) and last in (own or ()):
            return f" Its counterpart is {last}."
        return name_hint(last, own) or name_hint(first, own)
    if kinds := _ON_AND_OFF_POLICY.get(name):
        if own is None:
            return f" Its counterpart is {_described(kinds[0])}. Off-policy, it is {_described(kinds[1])}."
        found = kinds["rollout_steps" not in own]
    elif name in _HINTS and not (own is None and name == "ent_coef"):  # On-policy algorithms have an ent_coef.
        found = _HINTS[name]
    else:
        feature = (UNSUPPORTED | _OTHER_UNSUPPORTED).get(name)
        return f" graphrl has no {feature}." if feature else ""
    if keys := tuple(key for key in found.keys if own is None or key in own):
        return f" Its counterpart is {_described(found._replace(keys=keys))}."
    return f" Its counterpart is {found.keys[0]}, which only other algorithms have."


def _described(found: Counterpart) -> str:
    return ", ".join(filter(None, (found.keys[0], found.difference)))
