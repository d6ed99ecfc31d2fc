"""Runs libFuzzer on each target in turn, and goes on from what earlier runs found. See `make fuzz`."""

import argparse
import os
import re
import subprocess
import sys

from testbed.server import ROOT
from tests.fuzz.seeds import SEEDS, WORDS

BUILD = ROOT / "build/fuzz"
# No input this short has a reason to take this long, or so much at once. Zstandard's largest window is 128 MiB.
LIMITS = ["-max_len=4096", "-timeout=20", "-malloc_limit_mb=200", "-rss_limit_mb=3000"]
# By default, AddressSanitizer spends a third of the time on fresh pages.
ASAN_OPTIONS = "quarantine_size_mb=16:allocator_release_to_os_interval_ms=-1:malloc_context_size=8"


def quoted(word):
    return '"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n'


def fuzz(target, seconds):
    folder = BUILD / "targets" / target
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        (folder / f"corpus/seed-{number}").write_bytes(seed)
    (folder / "words").write_text("".join(map(quoted, ["~~", *WORDS.get(target, "").split()])))
    command = [BUILD / "fuzzer", f"--target={target}", f"-max_total_time={seconds}", "-dict=words", *LIMITS, "corpus"]
    with (folder / "log").open("w") as log:
        status = subprocess.run(command, cwd=folder, stdout=log, stderr=log, check=False).returncode
    if status != 0:
        print(f"{target}: FAULT. The report is in {folder}/log, and the input beside it.", flush=True)
        return False
    [(_, at_first), (runs, at_last)] = re.findall(
        r"#(\d+)\s+(?:INITED|DONE)\s+cov: (\d+)", (folder / "log").read_text(errors="replace")
    )
    print(f"{target}: clean after {runs} runs, which took coverage from {at_first} to {at_last} edges", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", choices=list(SEEDS), help="by default, all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    options = parser.parse_args()
    os.environ.setdefault("ASAN_OPTIONS", ASAN_OPTIONS)
    results = [fuzz(target, options.seconds) for target in options.targets or SEEDS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
