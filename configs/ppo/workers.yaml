# This applies with --workers, and any other preset overrides it. Each minibatch needs a round trip to the workers, so
# the minibatches are few and large.
rollout_steps: 1024
batch_size: 512
learning_rate: 1e-3
