"""What the check before training finds out about an environment's instances."""

import pytest

from graphrl import InputError

import support
from sample_envs import Counter, Unseeded


class Locks(Counter):
    """Allows one open instance."""

    is_open = False

    def __init__(self):
        if Locks.is_open:
            raise OSError("the port is in use")
        super().__init__()
        Locks.is_open = True

    def close(self):
        Locks.is_open = False


class SharesItsCounter(Counter):
    shared = Counter().shown

    def __init__(self):
        super().__init__(rewards=range(50))
        self.shown = self.shared


@pytest.mark.parametrize(
    ("env", "kind", "message"),
    [
        (Locks, "refused", "only one instance"),
        (SharesItsCounter, "shared", "shares its state"),
        (lambda env=Counter(): env, "same", "the same object"),  # noqa: B008
    ],
)
def test_an_environment_that_allows_one_instance_is_exact_alone_and_refused_in_a_batch(env, kind, message):
    determinism = support.plan("ppo", env).determinism
    assert (determinism.single_instance, determinism.inexact_reason) == (kind, None)
    with pytest.raises(InputError, match=f"{message}.*set num_envs to 1"):
        support.plan("ppo", env, num_envs=2, env_processes=0)


def test_an_unseeded_environment_is_not_mistaken_for_one_that_shares_its_state():
    determinism = support.plan("ppo", Unseeded).determinism
    assert determinism.single_instance is None and "gave different episodes" in determinism.inexact_reason
