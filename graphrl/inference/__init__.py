"""Using a trained run: loading, evaluating, recording videos, collecting datasets and exporting."""
