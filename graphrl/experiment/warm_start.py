"""Starting a new run from another one's weights."""

import dataclasses
from pathlib import Path

from graphrl.config.settings import Settings
from graphrl.errors import InputError
from graphrl.experiment import archive
from graphrl.experiment.checkpoints import POLICY_BRANCHES
from graphrl.experiment.folder import RunFolder
from graphrl.runtime.loop import Loop


def keep_copy(settings: Settings, folder: RunFolder) -> Settings:
    """Copy the weights that `init_from` names into the new run, which then no longer needs the old one."""
    if settings.init_from is None:
        return settings
    path, copy = Path(settings.init_from).expanduser(), folder.path / "initial.npz"
    state = (
        archive.read(path, POLICY_BRANCHES) if path.is_file() else RunFolder.open(path).checkpoints.policy(best=False)
    )
    main = {name: value for name, value in state["model"].items() if name.startswith("main/")}
    archive.write(copy, state | {"model": main})
    return dataclasses.replace(settings, init_from=str(copy))


def apply(loop: Loop) -> None:
    """Take over `main` and the normalizer's statistics. The targets are copied from it; Adam starts afresh."""
    if loop.settings.init_from is None:
        return
    state = archive.read(Path(loop.settings.init_from))
    theirs = {name: value.shape for name, value in state["model"].items()}
    ours = {name: value.shape for name, value in loop.model.read("main").items()}
    differing = [name for name in sorted(ours | theirs) if ours.get(name) != theirs.get(name)]
    if differing:
        lines = [f"  {name}: {theirs.get(name, 'absent')} there, {ours.get(name, 'absent')} here" for name in differing]
        more = [f"  and {len(lines) - 5} more"] if len(lines) > 5 else []
        raise InputError(
            "\n".join(["The weights of init_from do not fit this run's networks:", *lines[:5], *more])
            + "\nUse that run's algorithm, network and normalization settings, and an environment with the same spaces."
        )
    loop.model.write(state["model"])
    loop.model.copy_targets({})
    loop.normalizer.set_state(state["normalizer"])
