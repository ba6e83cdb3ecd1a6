"""The code that runs in the same process as a user's environment, which may be under `env_python`.

It must work on Python 3.6 with any NumPy, and imports nothing else: neither gymnasium nor the rest of graphrl.
"""
