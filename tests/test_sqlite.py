import datetime
from pathlib import Path

import pytest

from tests.support.engine import raises_named
from tests.support.stores import SqliteStore


def test_declared_types(engine, sqlite):
    sqlite.execute("""
        CREATE TABLE t (id INTEGER PRIMARY KEY, r REAL, n DECIMAL(9,2), s VARCHAR(5), b BLOB,
                        f BOOLEAN, d DATE, ts DATETIME, x);
        INSERT INTO t VALUES (1, 0.5, 2, 'é', x'00ff', 1, '2026-01-31', '2026-01-31T10:00:00', 5)""")
    engine.stream("asked", "SELECT 1 AS id, '5' AS text, TIMESTAMP '2026-01-31 10:00' AS moment")
    engine.rows(sqlite.attach_sql())
    expected = [
        (1, 0.5, 2.0, "é", b"\0\xff", True, datetime.date(2026, 1, 31), datetime.datetime(2026, 1, 31, 10), "5")
    ]
    for condition in ("t.id = a.id", "x = text", "ts = moment"):
        assert engine.rows(f"SELECT t.* FROM asked a JOIN db.t ON {condition}") == expected


@pytest.mark.parametrize(
    ("kind", "value"), [("INTEGER", "'seven'"), ("INTEGER", "1.5"), ("DATE", "'31.1.2026'"), ("TEXT", "x'ff'")]
)
def test_a_value_of_another_type_is_an_error(engine, sqlite, kind, value):
    sqlite.execute(f"CREATE TABLE t (id INTEGER PRIMARY KEY, v {kind}); INSERT INTO t VALUES (1, {value})")
    engine.stream("asked", "SELECT 1 AS id")
    with raises_named("LOOKUP_FAILED.BAD_REPLY", "db.t", "column v"):
        engine.rows(f"{sqlite.attach_sql()}; FROM asked JOIN db.t USING (id)")


def test_a_missing_or_foreign_file_is_refused_and_not_created(engine):
    Path("text.db").write_text("not a database, but long enough to have a header" * 5)
    for name in ("missing.db", "text.db"):
        with raises_named("LOOKUP_FAILED.REJECTED"):
            engine.rows(f"ATTACH '{name}' AS db (TYPE lookup)")
    assert not Path("missing.db").exists()


def test_a_replaced_file_is_read_anew(engine, sqlite, work):
    sqlite.create_customers(1)
    engine.stream("asked", "SELECT 1 AS id")
    query = f"SELECT name FROM asked JOIN {sqlite.relation(engine, 'customers')} USING (id)"
    assert engine.column(query) == []
    with SqliteStore(work / "new.db") as new:
        new.create_customers(2)
    (work / "new.db").rename(sqlite.location)
    assert engine.column(query) == ["c1"]


def test_a_locked_file_is_a_timeout_and_not_a_miss(engine, sqlite):
    sqlite.create_customers(2)
    engine.stream("asked", "SELECT 1 AS id")
    query = (
        f"SELECT name FROM asked LEFT JOIN {sqlite.relation(engine, 'customers', timeout='1s', retries=0)} USING (id)"
    )
    assert engine.column(query) == ["c1"]
    sqlite.execute("BEGIN EXCLUSIVE")
    with raises_named("LOOKUP_FAILED.TIMEOUT"):
        engine.rows(query)
