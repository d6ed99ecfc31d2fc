"""How many batches a pipeline runs at once when it starts under a backlog."""

import contextlib
import sqlite3
import threading

import pytest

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
