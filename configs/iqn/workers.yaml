# Ape-X's exploration and prioritized replay. This applies with --workers, and any other preset overrides it.
num_envs: 2
exploration_ladder: true
prioritized: true
