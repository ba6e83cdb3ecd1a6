"""A single training run: resolve its settings, plan it, launch it, drive its loop, and verify it afterwards."""
