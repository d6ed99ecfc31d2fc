"""Batches that run side by side under a backlog: how many start, and what is reported of them."""

import contextlib
import json
import shutil
import sqlite3
import threading
import time
from pathlib import Path

import pytest

from keyjoin import connect
from testbed.server import ROOT
from tests.support.cli import keyjoin
from tests.support.jobs import EVENTS, add_events, output_ids, pipeline_sql


def status_figure(name):
    lines = keyjoin("status", "state", "--format", "csv").stdout.splitlines()
    return float(dict(line.split(",", 1) for line in lines)[name])


@pytest.mark.parametrize(("join", "count"), [("", 2), ("LEFT JOIN db.t ON t.key = e.id", 8)])
def test_only_a_query_with_lookups_starts_more_batches_than_threads(engine, join, count):
    with contextlib.closing(sqlite3.connect("store.db")) as store:
        store.execute("CREATE TABLE t (key INTEGER PRIMARY KEY, value TEXT)")
    for batch in range(12):
        add_events(f"{batch:02}", [batch])
    started, before_first_commit, changed = {0}, set(), threading.Condition()

    def hold_the_first(batch):
        with changed:
            started.add(batch)
            changed.notify_all()
            if batch == 0:
                changed.wait_for(lambda: len(started) >= count, timeout=60)
                changed.wait_for(lambda: len(started) > count, timeout=0.3)
                before_first_commit.update(started)
        return batch

    engine.connection.create_function("hold_the_first", hold_the_first, ["BIGINT"], "BIGINT", side_effects=True)
    engine.rows("SET threads = 2; ATTACH 'store.db' AS db (TYPE lookup)")
    engine.rows(pipeline_sql(f"SELECT * FROM (SELECT hold_the_first(id) AS id FROM {EVENTS}) e {join}"))
    assert before_first_commit == set(range(count))
    assert output_ids() == list(range(12))


def test_status_gives_the_rate_of_batches_that_ran_side_by_side(engine):
    add_events("a", range(1000))
    add_events("b", range(1000, 2000))
    both_run = threading.Barrier(2)

    def pause_once_a_batch(event):
        if event % 1000 == 0:
            both_run.wait(timeout=60)
            time.sleep(0.5)
        return event

    engine.connection.create_function("pause", pause_once_a_batch, ["BIGINT"], "BIGINT", side_effects=True)
    engine.rows("SET threads = 2")
    began = time.monotonic()
    engine.rows(pipeline_sql(f"SELECT pause(id) AS id FROM {EVENTS}"))
    whole_run = time.monotonic() - began
    assert 500 <= status_figure("batch_duration_ms") <= 1000 * whole_run
    assert 2000 / whole_run - 1 <= status_figure("rows_per_second") <= 2000 / 0.5


def test_the_rate_counts_commits_and_survives_a_compaction():
    # The starting offsets count as a record, so the first snapshot follows batch 63.
    for batch in range(63):
        add_events(f"{batch:02}", range(100 * batch, 100 * batch + 100))
    with connect() as connection:
        began = time.monotonic()
        query = f"SELECT id FROM {EVENTS}"
        options = {"checkpoint": "state", "trigger": "available_now"}
        connection.start_pipeline("p", query, lambda _rows, _batch: time.sleep(0.01), **options).wait()
        whole_run = time.monotonic() - began
    assert len(list(Path("state/commits").iterdir())) == 1
    # The last record is written before the last call.
    assert 6300 / whole_run - 1 <= status_figure("rows_per_second") <= 6300 / (62 * 0.01)


def test_a_record_without_a_rate_gives_that_of_its_batch():
    shutil.copytree(ROOT / "tests/stored/files_v1/state", "state")
    record = json.loads(max(Path("state/commits").iterdir()).read_text().splitlines()[0])
    assert status_figure("rows_per_second") == record["input_rows"] * 10**6 // record["duration_us"]
