"""The rule that picks the learner's path and thread counts.

It reads the settings and never the machine or a clock, so that one config gives one result everywhere.
"""

import dataclasses
import itertools
from typing import TypeVar

from graphrl.config.settings import ReplaySettings, SequenceSettings, Settings
from graphrl.graph import encoders
from graphrl.specs import Specs

S = TypeVar("S", bound=Settings)

# In multiply-adds of one forward pass. Below this, the overhead of each op outweighs its arithmetic, and XLA's
# fusion wins. Above it, oneDNN's matrix products do.
XLA_BELOW = 1_500_000
# Below this, waking a second thread costs more than it brings.
ONE_THREAD_BELOW = 8_000_000
# A call into XLA copies every variable in and out. From this many updates in a row on, it wins on one thread.
LONG_BURST = 16


def settle(settings: S, specs: Specs) -> S:
    """The settings with every automatic choice made."""
    work = settings.batch_size * sum(a * b for a, b in itertools.pairwise((16, *settings.hidden_sizes)))
    if isinstance(settings, SequenceSettings):
        work *= settings.sequence_length
    if not all(isinstance(encoder, encoders.Flat) for encoder in encoders.choose(specs.obs, settings).values()):
        work += ONE_THREAD_BELOW  # Convolutions are large enough at any size.
    path = settings.learner_path
    if path == "auto":
        # An unrolled LSTM takes long to compile, and a learner that only applies gradients has nothing to fuse.
        unsuited = getattr(settings, "lstm_size", 0) or settings.plain().get("worker_mode") == "gradients"
        unsuited = unsuited or settings.precision != "float32"  # On a CPU, XLA widens bfloat16 again.
        suited = work < (ONE_THREAD_BELOW if _has_long_bursts(settings) else XLA_BELOW)
        path = "xla" if suited and not unsuited else "plain"
    threads = 1 if work < ONE_THREAD_BELOW else 2
    return dataclasses.replace(
        settings,
        learner_path=path,
        intra_op_threads=settings.intra_op_threads or (threads if path == "xla" else 1),
        inter_op_threads=settings.inter_op_threads or (1 if path == "xla" else threads),
    )


def _has_long_bursts(s: Settings) -> bool:
    return isinstance(s, ReplaySettings) and (s.train_after_episode or s.gradient_steps >= LONG_BURST)
