"""Fails a test during which any process wrote a sanitizer's report."""

import collections
import os

import pytest

from testbed.server import BUILD

# Set on import, because a conftest.py may load these libraries before any hook runs.
# The sanitizers cannot see into Arrow's own allocator.
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
# Polars' allocator would start a thread behind ThreadSanitizer's back, which crashes it.
os.environ["_RJEM_MALLOC_CONF"] = "background_thread:false"

bytes_seen = collections.Counter()


def take_new_reports():
    reports = []
    for file in sorted(BUILD.glob("reports/*")):
        text = file.read_bytes()[bytes_seen[file] :]
        bytes_seen[file] += len(text)
        if text:
            reports.append(f"{file}:\n{text.decode(errors='replace')}")
    return reports


def pytest_runtest_setup(item):
    if marker := item.get_closest_marker("not_sanitized"):
        pytest.skip(marker.kwargs["reason"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown():
    try:
        return (yield)
    finally:
        if reports := take_new_reports():
            pytest.fail("\n".join(reports), pytrace=False)
