"""The code that runs beside a user's environment, also under `env_python`.

It must work on Python 3.6 with any NumPy, and imports nothing else: neither gymnasium nor the rest of graphrl.
"""
