"""Training with workers. This is the only package that imports Ray, and it does so on first use."""
