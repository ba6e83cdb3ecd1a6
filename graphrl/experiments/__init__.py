"""Many runs together: sweeps, reproductions of published results, and plots. Only `job` loads TensorFlow."""
