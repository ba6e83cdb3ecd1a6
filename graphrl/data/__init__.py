"""Experience as NumPy arrays: exploring, packing, storing and drawing it."""
