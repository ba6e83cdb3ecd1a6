"""Many runs together: sweeps, reproductions, plots and comparisons. Only `run_job` loads TensorFlow."""
