"""Reads the sanitizers' reports. As a program, it prints all that count, and fails if there are any."""

import collections
import re
import sys

from testbed.server import BUILD

SEPARATOR = re.compile(r"^={18}\n", re.MULTILINE)
FRAME = re.compile(r"^ +#\d+ (.*) \((\S+)\+0x\w+\)", re.MULTILINE)
RUNTIMES = ("libtsan.", "libstdc++.", "libc.")

bytes_seen = collections.Counter()


def modules_of(access):
    """From the innermost frame outwards."""
    modules = []
    for place, module in FRAME.findall(access):
        # Only DuckDB calls the allocator that we give it, and its own frames are missing from the stack.
        if "tests/sanitizers/duckdb_allocator.cpp" in place:
            modules.append("libduckdb.so")
        elif "tests/sanitizers/" not in place:
            modules.append(module)
    return [module for module in modules if not module.startswith(RUNTIMES)]


def frees_kafka_buffer(access):
    """The messages of a fetch share one, under an atomic count. AddressSanitizer would see a read after it."""
    return "#0 free " in access and {module.split(".")[0] for module in modules_of(access)} == {"librdkafka"}


def is_race_within_libraries(report):
    """They are not instrumented, so their atomics are unseen and their hand-overs look like races."""
    if not report.startswith("WARNING: ThreadSanitizer: data race") or "failed to restore the stack" in report:
        return False
    accesses = report.split("\n\n")[:2]
    stacks = [["keyjoin" in module for module in modules_of(access)] for access in accesses]
    is_our_access = any(stack and stack[0] for stack in stacks)
    are_both_our_calls = all(any(stack) for stack in stacks)
    # OpenSSL's table of algorithm names is read without a lock, and publishes its entries by atomics.
    is_in_openssl_table = all(re.search(r"#\d+ ossl_ht_", access) for access in accesses)
    return frees_kafka_buffer(accesses[0]) or is_in_openssl_table or not (is_our_access or are_both_our_calls)


def counts(report):
    is_tally = re.fullmatch(r"ThreadSanitizer: reported \d+ warnings\n", report)
    return report and not is_tally and not is_race_within_libraries(report)


def take_new_reports(all_have_ended=False):
    reports = []
    for file in sorted(BUILD.glob("reports/*")):
        text = file.read_bytes()[bytes_seen[file] :]
        parts = SEPARATOR.split(text.decode(errors="replace"))
        # ThreadSanitizer puts a separator before and after each report.
        if len(parts) % 2 == 0 and not all_have_ended:
            continue
        bytes_seen[file] += len(text)
        reports += [f"{file}:\n{part}" for part in parts if counts(part)]
    return reports


if __name__ == "__main__":
    sys.exit("\n".join(take_new_reports(all_have_ended=True)) or 0)
