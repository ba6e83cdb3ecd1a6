"""Support for environments written for the old gym, in this process or under another interpreter."""
