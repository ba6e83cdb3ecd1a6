"""Environments of older versions of gym, in this process or under another interpreter."""
