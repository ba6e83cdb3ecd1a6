"""The signals of examples/slurm.sh, with stand-ins for `python` and `scontrol`."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from graphrl.store import files

import support

# Like graphrl, it takes a while to save, and exits with 128 plus the signal's number.
PYTHON = """#!/bin/sh
trap 'sleep 0.1; echo saved >> log; exit 138' USR1
trap 'sleep 0.1; echo saved >> log; exit 143' TERM
touch started
until [ -e status ]; do sleep 0.01; done
exit $(cat status)
"""
ARRAY = {"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "2"}


@pytest.mark.parametrize(
    ("status", "variables", "log"),
    [
        (128 + signal.SIGUSR1, {}, "saved\nrequeue 7\n"),
        (128 + signal.SIGUSR1, ARRAY, "saved\nrequeue 7_2\n"),
        (128 + signal.SIGTERM, {}, "saved\n"),
        (0, {}, ""),
        (1, {}, ""),
    ],
)
def test_only_the_time_limit_requeues_the_job_and_only_after_it_has_saved(status, variables, log):
    for name, text in {"python": PYTHON, "scontrol": '#!/bin/sh\necho "$@" >> log', "log": ""}.items():
        Path(name).write_text(text)
        Path(name).chmod(0o700)
    env = os.environ | variables | {"SLURM_JOB_ID": "7", "PATH": f"{Path.cwd()}:{os.environ['PATH']}"}
    with subprocess.Popen(["bash", support.ROOT / "examples" / "slurm.sh"], env=env) as job:
        support.wait_for(Path("started").exists, job)
        if status > 128:
            job.send_signal(status - 128)
        else:
            files.write_text(Path("status"), str(status))
    assert job.returncode == status and Path("log").read_text() == log
