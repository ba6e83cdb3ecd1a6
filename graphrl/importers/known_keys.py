"""Every key that the Zoos write into config.yml and args.yml, and every attribute that the libraries save.

A key is either read by the import, a hyperparameter of training, or without effect on the agent. Any other key is
unknown, and the import reports it. The lists follow the Zoos' `train.py` and the libraries' `save`, in all releases up
to Stable-Baselines 2.10, Stable-Baselines3 2.9 and Spinning Up 0.2.
"""

from collections.abc import Iterable

from graphrl.core.errors import first_few, shorten


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These change only how an agent trains. Fine-tuning takes over those that have a counterpart.
HYPERPARAMETERS = _words("""
    action_noise actor_lr adam_epsilon alive_bonus_offset alpha batch_size buffer_size cg_damping cg_iters cg_max_steps
    clip_norm clip_param clip_range clip_range_vf cliprange cliprange_vf correction_term critic_l2_reg critic_lr delta
    delta_std double_q enable_popart ent_coef entcoeff epsilon exploration_final_eps exploration_fraction
    exploration_initial_eps gae_lambda gamma goal_selection_strategy gradient_steps kfac_clip kfac_update lam
    learning_rate learning_starts line_search_max_iter line_search_shrinking_factor lr_schedule max_episode_length
    max_grad_norm max_kl memory_limit momentum n_critic_updates n_delta n_envs n_episodes_rollout n_epochs
    n_sampled_goal n_steps n_top nb_rollout_steps nb_train_steps nminibatches noise_std noise_std_final noise_type
    noptepochs normalize_advantage normalize_returns online_sampling optim_batchsize optim_epochs optim_stepsize
    param_noise param_noise_adaption_interval policy_delay prioritized_replay prioritized_replay_alpha
    prioritized_replay_beta0 prioritized_replay_beta_iters prioritized_replay_eps q_coef random_exploration
    replay_buffer_class replay_buffer_kwargs replay_ratio replay_start return_range reward_scale rms_prop_eps
    rprop_alpha rprop_epsilon schedule sde_sample_freq sub_sampling_factor target_entropy target_kl
    target_network_update_freq target_noise_clip target_policy_noise target_update_interval tau
    timesteps_per_actorbatch timesteps_per_batch top_quantiles_to_drop_per_net train_freq trust_region use_rms_prop
    use_sde use_sde_at_warmup vf_coef vf_fisher_coef vf_iters vf_stepsize zero_policy
""")
# The constructors' other arguments, which a config.yml and a saved agent both may hold.
_NETWORK = _words("model_class normalize_observations observation_range policy policy_kwargs")
_LOGGING_AND_STORAGE = _words("""
    async_eigen_decomp checkpoint_freq checkpoint_path create_eval_env device eval_env full_tensorboard_log
    memory_policy n_cpu_tf_sess n_eval_episodes nb_eval_steps nprocs num_procs optimize_memory_usage
    remove_time_limit_termination render render_eval rollout_buffer_class rollout_buffer_kwargs seed stats_window_size
    tensorboard_log verbose _init_setup_model
""")
_CONSTRUCTOR = HYPERPARAMETERS | _NETWORK | _LOGGING_AND_STORAGE

CONFIG_READ = _words("callback env_kwargs env_wrapper frame_stack normalize vec_env_wrapper")
CONFIG = CONFIG_READ | _CONSTRUCTOR | _words("monitor_kwargs n_timesteps")

_ARGS_READ = _words("env env_kwargs gym_packages hyperparams trained_agent")
# The run's length, its logs, evaluations and checkpoints, the hardware, and the search for hyperparameters.
ARGS = _ARGS_READ | _words("""
    algo conf_file device eval_env_kwargs eval_episodes eval_freq log_folder log_interval max_total_trials n_eval_envs
    n_evaluations n_jobs n_startup_trials n_timesteps n_trials no_optim_plots num_threads optimization_log_path
    optimize_hyperparameters progress pruner sampler save_freq save_replay_buffer seed storage study_name
    tensorboard_log track trial_id truncate_last_trajectory uuid vec_env verbose wandb_entity wandb_group
    wandb_project_name wandb_tags yaml_file
""")

_ATTRIBUTES_READ = _words("""
    _last_obs _last_original_obs action_space ep_info_buffer n_quantiles num_timesteps observation_space policy_class
""")
# Counters, the state of training, GAIL's discriminator, and copies of what the file holds elsewhere.
ATTRIBUTES = _ATTRIBUTES_READ | _CONSTRUCTOR | _words("""
    _current_progress _current_progress_remaining _custom_logger _episode_num _last_dones _last_episode_starts _n_calls
    _n_updates _num_timesteps_at_start _stats_window_size _total_timesteps _vectorize_action actor
    actor_batch_norm_stats actor_batch_norm_stats_target adversary_entcoeff batch_norm_stats batch_norm_stats_target
    checkpoint_dir critic_batch_norm_stats critic_batch_norm_stats_target d_step d_stepsize delta_std_schedule
    ent_coef_optimizer ent_coef_tensor ep_success_buffer expert_dataset exploration_rate exploration_schedule g_step
    her_action_space her_obs_space hidden_size_adversary log_ent_coef n_params old_count pop_size pretrained_weight
    processes replay_buffer reward_giver save_per_iter start_time task_name using_gail weights
""")  # fmt: skip

SB3_POLICY_KWARGS = _words("""
    activation_fn clip_mean device features_extractor_class features_extractor_kwargs full_std log_std_init n_critics
    n_quantiles net_arch normalize_images optimizer_class optimizer_kwargs ortho_init sde_net_arch
    share_features_extractor squash_output use_expln use_sde with_bias
""")
SB2_POLICY_KWARGS = _words("act_fun dueling feature_extraction layer_norm layers net_arch reg_weight")

_VEC_NORMALIZE_READ = _words("clip_obs clip_reward epsilon gamma norm_obs norm_obs_keys norm_reward obs_rms ret_rms")
VEC_NORMALIZE = _VEC_NORMALIZE_READ | _words("""
    _options _seeds action_space metadata num_envs obs_keys obs_spaces observation_space old_obs old_reward old_rews
    render_mode reset_infos ret returns training
""")

# The arguments of Spinning Up's algorithms, in its config.json. Its graph shows what `ac_kwargs` did.
SPINNING_UP = _words("""
    ac_kwargs act_noise actor_critic algo alpha backtrack_coeff backtrack_iters batch_size cg_iters clip_ratio
    damping_coeff delta env_fn epochs exp_name gamma lam logger logger_kwargs lr max_ep_len noise_clip
    num_test_episodes pi_lr policy_delay polyak q_lr replay_size save_freq seed start_steps steps_per_epoch target_kl
    target_noise train_pi_iters train_v_iters update_after update_every vf_lr
""")


def unknown(keys: Iterable[object], known: frozenset[str]) -> str:
    """List the first few keys that are not known, or return "" if all are."""
    return first_few([shorten(repr(key), 40) for key in keys if key not in known])


def warnings(holder: str, keys: Iterable[object], known: frozenset[str]) -> list[str]:
    """Return a warning about the unknown keys, if there are any."""
    names = unknown(keys, known)
    return [f"{holder} has {names}, which graphrl does not know, and assumes to have no effect."] if names else []
