# The published networks, for a GPU. The batch size, the learning rate and the number of keypoints follow the
# Transporter baseline in PermaKey's code, whose learning rate falls by 10% every 30,000 updates. The heatmap
# exp(-d^2 / 0.1^2) has a standard deviation of 0.1 / sqrt(2).
networks: paper
subtract_background: false
soft_heatmaps: 0
num_keypoints: 7
heatmap_std: 0.0707
frames: 100_000
batch_size: 64
learning_rate: [[0, 2e-4], [100%, 1.2e-4]]
total_timesteps: 150_000
