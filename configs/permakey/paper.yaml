# The networks and the loss of the authors' code, for a GPU. There, the learning rate falls by 15% every 10,000 updates,
# and a validation loss stops training early. The heatmap exp(-d^2 / 0.12^2) has a standard deviation of 0.12 / sqrt(2).
networks: paper
subtract_background: false
soft_heatmaps: 0
keypoint_loss: summed
num_keypoints: 7
heatmap_std: 0.085
latent_size: 32
frames: 100_000
batch_size: 32
learning_rate: [[0, 2e-4], [40%, 1e-4], [100%, 4e-5]]
total_timesteps: 100_000
