"""Object keypoints, learned from frames without labels, and the encoder that puts them in front of an agent."""
