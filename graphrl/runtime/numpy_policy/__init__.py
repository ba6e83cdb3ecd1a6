"""Running a small policy in NumPy, which avoids the session's overhead. The code is derived from its graph."""
