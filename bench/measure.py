"""Timing whole processes, and stating results against their targets."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb

from testbed.server import ROOT


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


@dataclass(frozen=True)
class Target:
    what: str
    measured: float
    bound: float
    is_upper_bound: bool = True

    @property
    def is_met(self) -> bool:
        return self.measured <= self.bound if self.is_upper_bound else self.measured >= self.bound

    def __str__(self) -> str:
        relation = "at most" if self.is_upper_bound else "at least"
        return f"{'met   ' if self.is_met else 'MISSED'} {self.what}: {self.measured:.2f} ({relation} {self.bound:g})"


def program(name: str) -> Path:
    return ROOT / "build/bin" / name


def run_process(*command: str | Path, cwd: Path | None = None) -> Run:
    """From launch to exit."""
    with tempfile.TemporaryDirectory() as scratch:
        peak_file = Path(scratch) / "peak"
        before = os.times()
        start = time.perf_counter()
        # A child of this process would inherit our own peak memory, so a small launcher measures it.
        done = subprocess.run(
            [program("peak_memory"), peak_file, *command], cwd=cwd, capture_output=True, text=True, check=False
        )
        seconds = time.perf_counter() - start
        after = os.times()
        if done.returncode != 0:
            raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        return Run(seconds, cpu, int(peak_file.read_text()) * 1024 / 1e6, done.stdout)


def check(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise RuntimeError(f"{what} is {found}, not {expected}")


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def connect_with_keyjoin() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"allow_unsigned_extensions": True})
    connection.load_extension(str(ROOT / "build/keyjoin.duckdb_extension"))
    return connection


def spread(values: Sequence[float], unit: str = "s") -> str:
    return f"{statistics.median(values):.2f} {unit} (from {min(values):.2f} to {max(values):.2f})"
