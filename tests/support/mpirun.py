"""Starts jobs on this machine through Open MPI's mpirun, over shared memory."""

import json
import os
import shutil
import subprocess

from harness import BUILD, missing

if not shutil.which("mpirun") or not (BUILD / "trivet-mpi.so").exists():
    missing("MPI")

SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",  # Containers forbid the others.
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}


def command_of(*programs):
    """Each program is its number of ranks, its name in the build folder, and its arguments."""
    words = []
    for count, name, *arguments in programs:
        words += [":", "-n", count, BUILD / name, *arguments]
    return ["mpirun", "--quiet", "--timeout", "300", *map(str, words[1:])]


def mpirun(*programs, status=0, stdin="", env=None):
    result = subprocess.run(
        command_of(*programs),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **SETTINGS, **(env or {})},
    )
    assert result.returncode == status, result.stderr
    return result


def on_ranks(count, *arguments, **options):
    return mpirun([count, "trivet", *arguments], **options)


def json_on_ranks(count, *arguments, **options):
    return json.loads(on_ranks(count, *arguments, "--json", **options).stdout)


def failure_of(*programs, status=1, **options):
    """The one line that a job which must fail has printed."""
    lines = mpirun(*programs, status=status, **options).stderr.splitlines()
    (message,) = [line for line in lines if line.startswith("trivet: ")]
    return message
