"""Runs the program under tests/faults/disk_faults.cpp."""

from testbed.server import BUILD
from tests.support.cli import keyjoin


def run_with_fault(sql, folder, step, kind):
    """Also returns the calls that changed `folder`. Step 0 is no fault."""
    trace = folder.with_suffix(".trace")
    faults = {"FAULT_FOLDER": str(folder), "FAULT_TRACE": str(trace), "FAULT_AT": str(step), "FAULT_KIND": kind}
    done = keyjoin("sql", sql, env={"LD_PRELOAD": str(BUILD / "libdisk_faults.so"), **faults}, status=None)
    return done, trace.read_text().replace(f"{folder}/", "").splitlines()
