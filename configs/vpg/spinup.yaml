# The defaults and conventions of VPG in Spinning Up's TensorFlow 1 code, on one process.
standalone: true
env: Pendulum-v1
policy_learning_rate: 3e-4
value_learning_rate: 1e-3
optimizer_convention: tf1
adam_epsilon: 1e-8
initializer: xavier
log_std_init: -0.5  # Set it to 0 for discrete actions.
terminal_on_time_limit: true
