"""Batches that run side by side under a backlog: how many start, and what is reported of them."""

import contextlib
import sqlite3
import threading
import time

import pytest

from tests.support.cli import keyjoin
from tests.support.jobs import EVENTS, add_events, output_ids, pipeline_sql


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
    began = time.time()
    engine.rows(pipeline_sql(f"SELECT pause(id) AS id FROM {EVENTS}"))
    whole_run = time.time() - began
    status = dict(line.split(",", 1) for line in keyjoin("status", "state", "--format", "csv").stdout.splitlines())
    assert 500 <= float(status["batch_duration_ms"]) <= 1000 * whole_run
    assert 2000 / whole_run - 1 <= float(status["rows_per_second"]) <= 2000 / 0.5
