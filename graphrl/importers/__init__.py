"""Other libraries' files: trained agents to import, and hyperparameters to translate."""
