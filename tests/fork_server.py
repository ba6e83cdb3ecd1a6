"""What the server behind `support.forked` imports, so that the processes that it forks need not."""

import gc
import importlib
import sys
from pathlib import Path

gc.disable()
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

# As in `backend.load`, this defers Keras. That function also starts threads, which would not survive a fork.
sys.modules["keras.src.optimizers"] = None
importlib.import_module("tensorflow.compat.v1")
del sys.modules["keras.src.optimizers"]

for name in ("graphrl.cli.commands", "graphrl.training.launch", "gymnasium.envs.classic_control", "support"):
    importlib.import_module(name)
