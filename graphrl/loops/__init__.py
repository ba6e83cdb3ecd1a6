"""The training loops, one for each kind of data, and acting in environments."""
