"""Users' own files: loading them, keeping copies with a run, trusting them, and shipping them to workers."""
