"""Everything that runs a graph: the only place with a session or a placeholder."""
