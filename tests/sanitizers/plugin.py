"""Fails a test during which any process wrote a sanitizer's report."""

import os

import pytest

from tests.sanitizers.reports import take_new_reports

# Set on import, because a conftest.py may load these libraries before any hook runs.
# The sanitizers cannot see into Arrow's own allocator.
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
# Polars' allocator would start a thread behind ThreadSanitizer's back, which crashes it.
os.environ["_RJEM_MALLOC_CONF"] = "background_thread:false"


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
