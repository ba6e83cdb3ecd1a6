"""Running graphs. This is the only package with sessions and placeholders."""
