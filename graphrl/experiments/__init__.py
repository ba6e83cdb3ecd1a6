"""Many runs together: sweeps, reproductions of published results, and plots. Only `run_job` loads TensorFlow."""
