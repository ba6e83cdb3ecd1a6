"""One run: resolving its settings, planning it, driving its loop, and verifying it."""
