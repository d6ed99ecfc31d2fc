"""EXTERNAL_LOOKUP on Iceberg and Paimon tables. The oracle is the same join without the hint."""

import random

import pyarrow.parquet as pq
import pytest

from testbed.server import wait_until
from tests.support.engine import literal, raises_named
from tests.support.jobs import EVENTS, add_events, output_ids, output_rows, pipeline_sql
from tests.support.lake import arrow, assert_same_rows

HINT = "SELECT /*+ EXTERNAL_LOOKUP(t) */"
NUMBERS = "SELECT range AS id, 'v' || range AS v FROM range({}, {})"


class AppendTable:
    """`lake.db.t`, in either format."""

    def __init__(self, writer, is_iceberg):
        self.writer, self.is_iceberg = writer, is_iceberg

    def create(self, *queries):
        options = {} if self.is_iceberg else {"options": {"metadata.stats-mode": "full"}}
        self.writer.create("t", *queries, **options)

    def append(self, query):
        if self.is_iceberg:
            self.writer.catalog.load_table("db.t").append(arrow(query))
        else:
            self.writer.write("t", query)

    def files(self):
        return sorted(self.writer.folder.rglob("*.parquet"))


@pytest.fixture(params=["iceberg", "paimon"])
def table(request, engine):
    writer = request.getfixturevalue(f"py{request.param}")
    engine.rows(f"ATTACH {literal(writer.folder)} AS lake (TYPE lake, FORMAT {request.param})")
    return AppendTable(writer, request.param == "iceberg")


def check_lookup(engine, query):
    """`query` is what follows SELECT. Returns the lookup's metrics."""
    assert "LOOKUP_JOIN" in dict(engine.operators(f"{HINT} {query}"))
    found = engine.rows(f"{HINT} {query}")
    metrics = engine.metrics()
    assert_same_rows(found, engine.rows(f"SELECT {query}"))
    assert found, query
    return metrics


def test_keys_of_every_type_find_what_a_join_finds(engine, table, seed):
    columns = {
        "id": "n",
        "text": "repeat('long é ', n % 5) || n % 900",
        "ratio": "CASE n % 50 WHEN 0 THEN 'NaN'::DOUBLE WHEN 1 THEN -0.0::DOUBLE WHEN 2 THEN 0 ELSE n / 4 END",
        "price": "(n / 4)::DECIMAL(20, 2)",
        "day": "DATE '1969-01-01' + (n // 3)::INT",
        "moment": "TIMESTAMP '2026-01-01' + to_microseconds(n * 1001)",
        "bytes": "encode('b' || n)",
        "list": "[n % 700, 1]",
    }
    selected = ", ".join(
        f"CASE WHEN hash(n, '{name}') % 40 > 0 THEN {sql} END AS {name}" for name, sql in columns.items()
    )
    rows = f"SELECT {selected} FROM {{}} r(n)"
    table.create(*(rows.format(f"range({first}, {first + 2500})") for first in (0, 2000, 6000)))
    numbers = [0, 1, *random.Random(seed).choices(range(10000), k=150)]
    engine.rows(f"CREATE TABLE keys AS {rows.format(f'unnest({numbers})')} UNION ALL SELECT {'NULL, ' * len(columns)}")
    for name in columns:
        for operator in ["=", "IS NOT DISTINCT FROM"]:
            check_lookup(
                engine, f"k.id, t.id, t.text FROM keys k LEFT JOIN lake.db.t t ON t.{name} {operator} k.{name}"
            )
    for join in [
        "JOIN lake.db.t t USING (day, text)",
        "JOIN lake.db.t t ON t.day = k.day AND t.id IS NOT DISTINCT FROM k.id AND t.list = k.list",
        "JOIN lake.db.t t ON t.id = k.ratio",
        "JOIN lake.db.t t ON t.price = k.id::INT",
        "JOIN lake.db.t t ON t.id::VARCHAR = k.id::VARCHAR AND t.day = k.day",
        "LEFT JOIN lake.db.t t ON t.day = k.day AND t.id > k.id AND t.price < 900 AND t.text IS NOT NULL",
        "JOIN (FROM lake.db.t WHERE id IN (0, 1, 7) OR text IS NULL) t USING (ratio)",
        "SEMI JOIN lake.db.t t USING (text)",
        "ANTI JOIN lake.db.t t USING (id)",
    ]:
        check_lookup(engine, f"* FROM keys k {join}")


def test_only_files_that_can_hold_a_key_are_read(engine, table):
    table.create(*(NUMBERS.format(first, first + 100) for first in range(0, 500, 100)))
    metrics = check_lookup(engine, "* FROM (VALUES (5), (7), (450), (999)) k(id) LEFT JOIN lake.db.t t USING (id)")
    assert (metrics["lookup.requests"], metrics["lookup.keys"], metrics["lake.ranges_read"]) == (1, 4, 2)
    assert metrics["lookup.rows"] < 10
    query = "* FROM (VALUES (5), (450)) k(id) LEFT JOIN (FROM lake.db.t WHERE v < 'v10' OR v IS NULL) t USING (id)"
    check_lookup(engine, query)


def test_only_row_groups_that_can_hold_a_key_are_read(engine, table):
    table.create(NUMBERS.format(0, 1000))
    [file] = table.files()
    pq.write_table(pq.read_table(file), file, row_group_size=100)
    keys = pq.read_metadata(file).row_group(5).column(0)
    with file.open("r+b") as damaged:
        damaged.seek(keys.dictionary_page_offset)
        damaged.write(b"\xff" * keys.total_compressed_size)
    query = f"{HINT} v FROM (VALUES (3), ({{}})) k(id) LEFT JOIN lake.db.t t USING (id)"
    assert engine.column(query.format(900)) == ["v3", "v900"]
    with raises_named("LAKE.DAMAGED", file.name):
        engine.rows(query.format(550))


def test_only_paimon_buckets_that_can_hold_a_key_are_merged(engine, pypaimon):
    rows = "SELECT range % 50 AS a, range // 50 AS b, {0} AS v FROM range(0, 2500, {0})"
    pypaimon.create("t", rows.format(1), rows.format(2), key=["a", "b"], options={"bucket": "16"})
    keys = "(VALUES (10, 20), (21, 31), (32, 12)) k(a, b)"
    assert check_lookup(engine, f"* FROM {keys} JOIN paimon.db.t t USING (a, b)")["lake.ranges_read"] <= 3
    # Neither a filter on a value nor a key that is one may uncover a replaced row.
    check_lookup(engine, f"* FROM {keys} JOIN paimon.db.t t ON t.a = k.a AND t.b = k.b AND t.v = 1")
    check_lookup(engine, "* FROM (VALUES (1)) k(v) JOIN paimon.db.t t USING (v)")
    check_lookup(engine, "* FROM (SELECT range % 60 a, range // 9 b FROM range(400)) JOIN paimon.db.t t USING (a, b)")


def test_only_iceberg_buckets_that_can_hold_a_key_are_read_and_deletes_apply(engine, ice):
    ice.sql("""
        CREATE TABLE ice.db.looked_up PARTITIONED BY (bucket(8, id))
        TBLPROPERTIES ('write.delete.mode' = 'merge-on-read') AS SELECT id, 'v' || id AS v FROM range(500);
        DELETE FROM ice.db.looked_up WHERE id = 301""")
    query = f"{HINT} v FROM (VALUES (200), (301)) k(id) LEFT JOIN ice.db.looked_up t USING (id)"
    assert engine.column(query) == ["v200", None]
    assert engine.metrics()["lake.ranges_read"] <= 2


def test_many_keys_take_several_requests_and_keep_their_order(engine, table):
    table.create(NUMBERS.format(0, 50_000), NUMBERS.format(50_000, 100_000))
    found = engine.column(f"{HINT} v FROM range(139_998, -1, -2) k(id) LEFT JOIN lake.db.t t USING (id)")
    assert found == [f"v{key}" if key < 100_000 else None for key in range(139_998, -1, -2)]
    assert engine.metrics()["lookup.requests"] > 1


def test_a_semi_join_stops_reading_once_every_key_is_found(engine, table):
    table.create(*["SELECT range % 2 AS id FROM range(50_000)"] * 6)
    metrics = check_lookup(engine, "* FROM range(2) k(id) SEMI JOIN lake.db.t t USING (id)")
    assert (metrics["lookup.replies_cut_short"], metrics["lookup.rows"]) == (1, 2048)


def test_a_cache_lasts_only_until_the_next_snapshot(engine, table):
    table.create(NUMBERS.format(0, 5))
    query = """SELECT /*+ EXTERNAL_LOOKUP(t, 'cache_ttl=1h', 'cache_misses=true') */ v
               FROM (VALUES (1), (7)) k(id) LEFT JOIN lake.db.t t USING (id)"""
    assert engine.column(query) == engine.column(query) == ["v1", None]
    assert engine.metrics()["cache.hits"] == 2
    table.append(NUMBERS.format(5, 10))
    assert engine.column(query) == ["v1", "v7"]


def test_each_batch_of_a_pipeline_looks_into_the_latest_snapshot(engine, table):
    table.create(NUMBERS.format(0, 5))
    engine.rows(pipeline_sql(f"{HINT} id, v FROM {EVENTS} LEFT JOIN lake.db.t t USING (id)", trigger=None))
    add_events("first", [1, 7])
    wait_until(lambda: 7 in output_ids(), "the first batch")
    table.append(NUMBERS.format(5, 10))
    add_events("second", [8])
    wait_until(lambda: 8 in output_ids(), "the second batch")
    engine.rows("CALL stop_pipeline('p'); CALL await_pipeline('p')")
    assert output_rows("id, v") == [(1, "v1"), (7, None), (8, "v8")]


def test_a_missing_file_is_not_a_miss(engine, table):
    table.create(NUMBERS.format(0, 5))
    table.files()[0].unlink()
    with raises_named("LAKE.UNREADABLE"):
        engine.rows(f"{HINT} v FROM range(2) k(id) LEFT JOIN lake.db.t t USING (id)")


def test_what_cannot_be_looked_up(engine, pyiceberg, pypaimon):
    pyiceberg.create("t", NUMBERS.format(0, 5))
    pypaimon.create("t", NUMBERS.format(0, 5))
    engine.rows("COPY (SELECT 1 AS id, 1 AS part) TO 'h' (FORMAT parquet, PARTITION_BY part)")
    for source in ["read_hive('h')", pypaimon.scan("t", "incremental_from := 0"), 'paimon.db."t$snapshots"']:
        with raises_named("EXTERNAL_LOOKUP_JOIN_UNSUPPORTED.TABLE"):
            engine.rows(f"{HINT} * FROM range(2) k(id) JOIN {source} t(id) USING (id)")
    with raises_named("EXTERNAL_LOOKUP_JOIN_UNSUPPORTED.LOOKUP_PLAN", "hidden columns"):
        engine.rows(f"{HINT} _pos FROM range(2) k(id) JOIN read_iceberg({pyiceberg.path('t')}) t USING (id)")
