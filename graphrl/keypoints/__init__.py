"""Unsupervised object keypoints, and the encoder that feeds them to an agent."""
