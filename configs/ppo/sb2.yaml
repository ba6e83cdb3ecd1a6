# The defaults and conventions of PPO2 in Stable-Baselines 2.10, whose vf_coef of 0.5 weights half the squared error.
standalone: true
rollout_steps: 128
batch_size: 32
n_epochs: 4
learning_rate: 2.5e-4
ent_coef: 0.01
vf_coef: 0.25
clip_range_for_value: true
schedule_before_rollout: true
optimizer_convention: tf1
terminal_on_time_limit: true
