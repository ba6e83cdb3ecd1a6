"""Using a trained run: loading, evaluating, filming, collecting and exporting. It knows nothing of training."""
