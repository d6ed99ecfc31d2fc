"""Merging Hudi's logs, in tables that are built from the specification."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from hudi import HudiReadOptions, HudiTableBuilder

from tests.support.engine import raises_named
from tests.support.hudi import (
    AVRO_BLOCK,
    COLUMNS,
    DATE,
    DECIMAL,
    HFILE_BLOCK,
    MICROS,
    MILLIS,
    PARQUET_BLOCK,
    HudiTable,
    wrapped,
)
from tests.support.lake import assert_same_rows, check_filters

PAYLOADS = "org.apache.hudi.common.model."


def rows_of(engine, table, columns="id, name", **options):
    return engine.rows(f"SELECT {columns} FROM {table.scan(**options)} ORDER BY id")


def read_with_hudi_rs(table, as_of):
    options = HudiReadOptions().with_as_of_timestamp(as_of)
    batches = HudiTableBuilder.from_base_uri(str(table.folder)).build().read(options)
    return [(row["id"], row["ts"], row["name"]) for batch in batches for row in pa.record_batch(batch).to_pylist()]


class RandomHistory:
    """Writes at random, and keeps the rows that the table should then have: (ts, name, commit time) by id."""

    def __init__(self, table, draw, by_event_time):
        self.table, self.draw, self.by_event_time = table, draw, by_event_time
        self.groups = {}
        self.unused_id = 0

    def rows(self, since=""):
        return [(key, *row[:2]) for group in self.groups.values() for key, row in group.items() if row[2] > since]

    def step(self):
        """Returns the commit."""
        if not self.groups:
            return self.insert()
        changes = [self.upsert, self.upsert, self.delete, self.fail, self.overwrite, self.compact]
        group = self.draw.choice(list(self.groups))
        return self.insert() if self.draw.random() < 0.15 else self.draw.choice(changes)(group)

    def new_rows(self, write, ids):
        return {key: (self.draw.randint(1, 5), f"name {self.draw.random()}", write.time) for key in ids}

    def new_ids(self, count):
        self.unused_id += count
        return range(self.unused_id - count, self.unused_id)

    def some_ids(self, group):
        return [key for key in self.groups[group] if self.draw.random() < 0.4]

    def write_base(self, write, group):
        rows = self.groups[group]
        times = {key: row[2] for key, row in rows.items()}
        return write.base(group, [(key, *row[:2]) for key, row in rows.items()], written_at=times).commit()

    def insert(self, write=None):
        write = write or self.table.begin()
        group = f"group-{write.time}"
        self.groups[group] = self.new_rows(write, self.new_ids(8))
        return self.write_base(write, group)

    def upsert(self, group):
        write, held = self.table.begin(), self.groups[group]
        rows = self.new_rows(write, [*self.some_ids(group), *self.new_ids(2)])
        held |= {k: row for k, row in rows.items() if not self.by_event_time or row[0] >= held.get(k, row)[0]}
        if not self.table.merge_on_read:
            return self.write_base(write, group)
        block = self.draw.choice([AVRO_BLOCK, PARQUET_BLOCK])
        return write.upsert(group, [(key, *row[:2]) for key, row in rows.items()], block=block).commit()

    def delete(self, group):
        write, ids = self.table.begin(), self.some_ids(group)
        ts = self.draw.choice([None, 2, 4])
        for key in ids:
            if not ts or not self.by_event_time or ts >= self.groups[group][key][0]:
                del self.groups[group][key]
        if not self.table.merge_on_read:
            return self.write_base(write, group)
        return write.delete(group, ids, wrapped("Long", ts) if ts else wrapped("Int", 0)).commit()

    def fail(self, group):
        write, rows = self.table.begin(), [(key, 9, "failed") for key in self.groups[group]]
        (write.upsert if self.table.merge_on_read else write.base)(group, rows).roll_back()
        return self.upsert(group)

    def overwrite(self, group):
        del self.groups[group]
        return self.insert(self.table.begin("replacecommit").replace(group))

    def compact(self, group):
        return self.write_base(self.table.begin("compaction" if self.table.merge_on_read else None), group)


@pytest.mark.parametrize("version", [6, 8, 9])
@pytest.mark.parametrize(("merge_on_read", "ordering"), [(False, "ts"), (True, "ts"), (True, None)])
def test_random_histories_equal_a_model_and_the_hudi_package(engine, seed, version, merge_on_read, ordering):
    table = HudiTable("t", version, merge_on_read=merge_on_read, ordering=ordering)
    history = RandomHistory(table, random.Random(f"{seed} {version} {ordering}"), ordering is not None)
    versions = {}
    for _ in range(25):
        since = history.draw.choice(["0", *versions])
        time = history.step().time
        versions[time] = history.rows(), since, history.rows(since)
        assert_same_rows(rows_of(engine, table, "id, ts, name"), history.rows())
    for time, (rows, since, changed) in versions.items():
        assert_same_rows(rows_of(engine, table, "id, ts, name", as_of=time), rows)
        assert_same_rows(rows_of(engine, table, "id, ts, name", incremental_from=since, incremental_to=time), changed)
        assert_same_rows(read_with_hudi_rs(table, time), rows)


@pytest.mark.parametrize("block", [AVRO_BLOCK, PARQUET_BLOCK])
@pytest.mark.parametrize("base_format", ["PARQUET", "ORC"])
def test_filters_and_limits_come_after_the_merge(engine, block, base_format):
    table = HudiTable("t", properties={"table.base.file.format": base_format})
    table.begin().base("g", [(key, 5, "old") for key in range(9000)]).commit()
    table.begin().upsert("g", [(key, key % 10, "new") for key in range(0, 15000, 3)], block=block).commit()
    table.begin().delete("g", range(0, 15000, 5)).commit()
    expected = """(SELECT id, if(is_new, id % 10, 5) AS ts, if(is_new, 'new', 'old') AS name
        FROM (SELECT range AS id, id % 3 = 0 AND (id % 10 >= 5 OR id >= 9000) AS is_new FROM range(15000))
        WHERE id % 5 <> 0 AND (id < 9000 OR is_new))"""
    filters = ["true", "name = 'old'", "name = 'new'", "ts < 5", "id = 3", "id = 6", "id > 8990 AND ts = 5"]
    check_filters(engine, table.scan(), expected, filters)
    assert engine.value(f"SELECT count(*) FROM {table.scan()}") == engine.value(f"SELECT count(*) FROM {expected}")
    assert len(engine.rows(f"SELECT id FROM {table.scan()} LIMIT 8000")) == 8000


MOMENTS = [datetime.fromtimestamp(seconds, UTC) for seconds in (1, 2, 3)]


@pytest.mark.parametrize(
    ("kind", "values", "of_delete"),
    [
        ("int", [-5, -4, 3], wrapped("Int", -4)),
        ("long", [-1, 0, 1], wrapped("Long", 0)),
        ("double", [-1.5, 0.5, 10.0], wrapped("Double", 0.5)),
        ("string", ["10", "9", "a"], wrapped("String", "9")),
        (DATE, [date(1969, 1, 1), date(1970, 1, 3), date(2000, 1, 1)], wrapped("Date", 2)),
        (DECIMAL, [Decimal("-1"), Decimal("2.5"), Decimal("10")], wrapped("Decimal", Decimal("2.5"))),
        (MICROS, MOMENTS, wrapped("TimestampMicros", 2_000_000)),
        (MICROS, MOMENTS, wrapped("Long", 2_000_000)),
        (MILLIS, MOMENTS, wrapped("Long", 2_000)),
    ],
)
def test_event_time_of_each_type(engine, kind, values, of_delete):
    table = HudiTable("t", columns=COLUMNS | {"ts": kind})
    table.begin().base("g", [(key, values[key % 3], "base") for key in range(6)]).commit()
    table.begin().upsert("g", [(key, values[1], "log") for key in range(3)]).delete("g", [3, 4, 5], of_delete).commit()
    assert rows_of(engine, table) == [(0, "log"), (1, "log"), (2, "base"), (5, "base")]


def test_a_float_that_became_a_double_keeps_its_digits(engine):
    table = HudiTable("t", columns={"id": "long", "ts": "float"})
    write = table.begin().base("g", [(1, 0.1), (2, 0.1), (3, 0.1)]).upsert("g", [(4, 0.3)])
    write.delete("g", [3], wrapped("Float", 0.1)).commit()
    table.columns["ts"] = "double"
    table.begin().upsert("g", [(2, 0.1 + 1e-12)]).commit()
    assert rows_of(engine, table, "ts") == [(0.1,), (0.1 + 1e-12,), (0.3,)]


def test_several_ordering_fields(engine):
    table = HudiTable("t", ordering="ts,name")
    table.begin().base("g", [(key, 1, "m") for key in range(5)]).commit()
    write = table.begin().upsert("g", [(0, 1, "a"), (1, 1, "z"), (2, 2, "a")])
    for key, name in [(3, "a"), (4, "z")]:
        write.delete("g", [key], wrapped("Array", [wrapped("Long", 1), wrapped("String", name)]))
    write.commit()
    assert rows_of(engine, table) == [(0, "m"), (1, "z"), (2, "a"), (3, "m")]


def test_a_delete_holds_off_earlier_events_only_if_it_has_a_time(engine):
    table = HudiTable("t")
    table.begin().upsert("g", [(1, 5, "a"), (2, 5, "b")]).delete("g", [1]).delete("g", [2], wrapped("Long", 6)).commit()
    table.begin().upsert("g", [(1, 1, "again"), (2, 5, "late")]).commit()
    assert rows_of(engine, table) == [(1, "again")]


def test_records_that_mark_a_delete(engine):
    marker = "record.merge.property.hoodie.payload.delete."
    columns = {"id": "long", "ts": "long", "name": "string", "_hoodie_is_deleted": "boolean"}
    table = HudiTable("t", columns=columns, properties={marker + "field": "name", marker + "marker": "D"})
    table.begin().base("g", [(key, 5, "base") for key in range(4)]).commit()
    table.begin().upsert("g", [(0, 5, "", True), (1, 4, "", True), (2, 5, "D"), (3, 5, "log", False)]).commit()
    assert rows_of(engine, table) == [(1, "base"), (3, "log")]


def test_partial_updates_leave_the_other_columns(engine):
    table = HudiTable("t")
    table.begin().base("g", [(key, 5, "name", "part") for key in range(4)]).commit()
    table.begin().upsert("g", [(0, 6, "new"), (1, 6, None), (2, 4, "late")], only=["id", "ts", "name"]).commit()
    table.begin().upsert("g", [(0, 7, "moved")], only=["id", "ts", "part"]).commit()
    assert rows_of(engine, table, "ts, name, part") == [
        (7, "new", "moved"),
        (6, None, "part"),
        (5, "name", "part"),
        (5, "name", "part"),
    ]


@pytest.mark.parametrize(
    ("version", "properties"),
    [
        (6, {"compaction.payload.class": PAYLOADS + "PartialUpdateAvroPayload"}),
        (9, {"table.partial.update.mode": "IGNORE_DEFAULTS"}),
    ],
)
def test_nulls_that_leave_a_column_as_it_was(engine, version, properties):
    table = HudiTable("t", version, properties=properties)
    table.begin().base("g", [(1, 5, "a", "kept"), (2, 5, "b", None)]).commit()
    table.begin().upsert("g", [(1, 6, "A", None), (2, 4, "late", "filled")]).commit()
    assert rows_of(engine, table, "ts, name, part") == [(6, "A", "kept"), (5, "b", "filled")]


def test_without_meta_values_the_key_column_is_the_key(engine):
    table = HudiTable("t", properties={"populate.meta.fields": "false"})
    table.begin().base("g", [(1, 1, "a"), (2, 1, "b")]).upsert("g", [(1, 2, "A")]).delete("g", [2]).commit()
    assert rows_of(engine, table) == [(1, "A")]
    with raises_named("LAKE.UNSUPPORTED", "no commit times"):
        rows_of(engine, table, incremental_from=0)
    table.set({"table.recordkey.fields": "id,name"})
    with raises_named("LAKE.UNSUPPORTED", "keys are neither stored"):
        rows_of(engine, table)


@pytest.mark.parametrize(
    ("version", "properties", "feature"),
    [
        (6, {"compaction.payload.class": "com.example.Sum"}, "the payload class com.example.Sum"),
        (9, {"record.merge.mode": "CUSTOM", "record.merge.strategy.id": "1234"}, "the strategy 1234"),
        (9, {"table.partial.update.mode": "FILL_UNAVAILABLE"}, "FILL_UNAVAILABLE"),
        (9, {"table.ordering.fields": "source.lsn"}, "nested field source.lsn"),
    ],
)
def test_unknown_merges_are_refused_only_where_there_are_logs(engine, version, properties, feature):
    table = HudiTable("t", version, properties=properties)
    table.begin().base("g", [(1, 1, "a")]).commit()
    assert rows_of(engine, table) == [(1, "a")]
    table.begin().upsert("g", [(1, 2, "A")]).commit()
    with raises_named("LAKE.UNSUPPORTED", feature):
        rows_of(engine, table)
    assert rows_of(engine, table, read_optimized=True) == [(1, "a")]


def test_a_parquet_block_is_read_where_only_the_table_s_folder_is_allowed(engine):
    table = HudiTable("t")
    table.begin().upsert("g", [(1, 1, "a")], block=PARQUET_BLOCK).commit()
    engine.rows(f"SET allowed_directories = ['{table.folder}']; SET enable_external_access = false")
    assert rows_of(engine, table) == [(1, "a")]


def test_unknown_blocks_are_refused(engine):
    kryo, hfile = HudiTable("kryo", 6), HudiTable("hfile")
    kryo.begin().delete("g", [1], version=2).commit()
    hfile.begin().upsert("g", [(1,)], block=HFILE_BLOCK).commit()
    for table, feature in [(kryo, "Kryo"), (hfile, "HFile")]:
        with raises_named("LAKE.UNSUPPORTED", feature):
            rows_of(engine, table)


def test_a_torn_block_of_a_failed_write_is_passed_over(engine):
    table = HudiTable("t", 6)
    table.begin().base("g", [(1, 1, "a")]).commit()
    log = table.begin().upsert("g", [(1, 9, "torn")]).file
    whole = log.read_bytes()
    later = table.begin()
    for size in [3, 6, 10, 20, 40, 60, len(whole) - 9, len(whole) - 1]:
        log.write_bytes(whole[:size])
        later.upsert("g", [(2, 1, "b")]).commit()
        assert rows_of(engine, table) == [(1, "a"), (2, "b")], size


@pytest.mark.parametrize("version", [6, 9])
def test_a_committed_log_that_is_cut_short_fails_the_read(engine, version):
    table = HudiTable("t", version)
    first = table.begin().base("g", [(1, 1, "a")]).commit()
    write = table.begin().upsert("g", [(1, 2, "A")]).commit()
    whole = write.file.read_bytes()
    for size in [0, 10, len(whole) - 1]:
        write.file.write_bytes(whole[:size])
        with raises_named("LAKE.DAMAGED", write.file.name):
            rows_of(engine, table)
    table.begin().commit()
    table.archive(first, write)
    with raises_named("LAKE.DAMAGED", "cut short"):
        rows_of(engine, table)


@pytest.mark.parametrize("block", [AVRO_BLOCK, PARQUET_BLOCK])
def test_changed_bytes_give_rows_or_a_named_error(engine, seed, block):
    """Logs have no checksums, so some changes cannot be seen."""
    table, draw = HudiTable("t"), random.Random(seed)
    write = table.begin().upsert("g", [(1, 2, "a"), (2, 2, "b")], block=block)
    log = write.delete("g", [1], wrapped("Long", 3)).commit().file
    whole, errors = log.read_bytes(), []
    for _ in range(150):
        changed = bytearray(whole)
        changed[draw.randrange(len(whole))] = draw.randrange(256)
        log.write_bytes(changed)
        try:
            rows_of(engine, table, "*")
        except duckdb.Error as error:
            errors.append(str(error))
    assert errors
    assert [error for error in errors if "[LAKE." not in error] == []
