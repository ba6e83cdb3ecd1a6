"""Training with workers. This is the only package that imports Ray, and only `cluster` and `ray_team` do."""
