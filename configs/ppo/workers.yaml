# Lies under any other preset when there are workers. Each minibatch costs a round trip, so they are few and large.
rollout_steps: 1024
batch_size: 512
learning_rate: 1e-3
