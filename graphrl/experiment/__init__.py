"""A run: its settings, folder, logs and checkpoints, and what can be done with it afterwards."""
