"""Experience as NumPy arrays: exploration, adders, replay buffers, rollouts and datasets."""
