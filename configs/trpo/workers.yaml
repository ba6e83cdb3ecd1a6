# This applies with --workers, and any other preset overrides it. Each minibatch of the value network needs a round
# trip to the workers, so the minibatches are large.
batch_size: 512
learning_rate: 3e-3
