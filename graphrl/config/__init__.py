"""Typed settings: how they are declared, read, merged and checked, and the presets."""
