# Grey 84x84 frames, as the agents' Atari presets see them.
env: ALE/Pong-v5
atari_preprocessing: true
subtract_background: true
soft_heatmaps: [[0, 1], [50%, 0]]
keypoint_loss: uncovered
heatmap_std: 0.18  # One keypoint then covers all the prediction errors around a ball, and frees the other keypoints.
batch_size: 8
total_timesteps: 2000
