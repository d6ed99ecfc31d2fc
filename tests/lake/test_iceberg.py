"""Tables that real Spark writes, and reads as the oracle."""

import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.engine import literal, raises_named
from tests.support.lake import assert_same_rows

FORMATS = ["parquet", "orc", "avro"]
MERGE_ON_READ = ", ".join(f"'write.{change}.mode' = 'merge-on-read'" for change in ("delete", "update", "merge"))


@pytest.mark.parametrize("file_format", FORMATS)
def test_every_type(ice, file_format):
    table = f"ice.db.types_{file_format}"
    ice.sql(f"""
        CREATE TABLE {table} (id int, flag boolean, big bigint, single float, dbl double, small_dec decimal(5, 2),
            mid_dec decimal(17, 4), big_dec decimal(38, 10), day date, instant timestamp, wall timestamp_ntz,
            text string, bytes binary, list array<int>, pairs map<string, array<double>>,
            nested struct<a: int, b: array<struct<c: string, d: date>>>)
        TBLPROPERTIES ('write.format.default' = '{file_format}');
        INSERT INTO {table} VALUES
            (1, true, -9223372036854775808, 1.5, double('NaN'), -999.99, 1234567890123.4567,
             -1234567890123456789012345678.0123456789, DATE '1969-12-31', TIMESTAMP '1969-12-31 23:59:58.999999',
             TIMESTAMP_NTZ '2026-03-29 02:30:00.000001', 'naïve 🦆', X'00FF', array(1, NULL), map('k', array(-0.5D)),
             named_struct('a', 1, 'b', array(named_struct('c', 'x', 'd', DATE '2026-01-01'), NULL))),
            (2, false, 0, float('-inf'), 0, 0, 0, 0, DATE '9999-12-31', TIMESTAMP '2262-04-12 00:00:00',
             TIMESTAMP_NTZ '1900-01-01 00:00:00', '', X'', array(), map(), named_struct('a', NULL, 'b', NULL)),
            (3{", NULL" * 15});
        INSERT INTO {table} SELECT id{", NULL" * 10}, repeat('x', id % 50), NULL, sequence(0, id % 4), NULL, NULL
        FROM range(4, 5000)""")
    assert ice.check(table) == 4999
    assert ice.check(f"(SELECT nested, id FROM {table} WHERE nested.a = 1 OR id > 4997)") == 3


@pytest.mark.parametrize("file_format", FORMATS)
def test_columns_are_matched_by_id(ice, file_format):
    table = f"ice.db.evolved_{file_format}"
    ice.sql(f"""
        CREATE TABLE {table} (id int, a string, b string, gone int, price decimal(5, 2), ratio float,
            place struct<x: int, y: int>, items array<struct<n: int>>, tags map<string, struct<v: int>>)
        TBLPROPERTIES ('write.format.default' = '{file_format}');
        INSERT INTO {table} VALUES
            (1, 'was a', 'was b', 7, 1.25, 0.1, struct(1, 2), array(struct(3)), map('k', struct(4)));
        ALTER TABLE {table} RENAME COLUMN a TO c;
        ALTER TABLE {table} RENAME COLUMN b TO a;
        ALTER TABLE {table} DROP COLUMN gone;
        ALTER TABLE {table} ADD COLUMNS (gone string, place.z int, items.element.m string);
        ALTER TABLE {table} DROP COLUMN place.x;
        ALTER TABLE {table} RENAME COLUMN tags.value.v TO w;
        ALTER TABLE {table} ALTER COLUMN id TYPE bigint;
        ALTER TABLE {table} ALTER COLUMN price TYPE decimal(20, 2);
        ALTER TABLE {table} ALTER COLUMN ratio TYPE double;
        ALTER TABLE {table} ALTER COLUMN price FIRST;
        INSERT INTO {table} VALUES (NULL, 5000000000, NULL, 'new a', NULL, NULL, NULL, NULL, 'back')""")
    assert ice.check(table) == 2
    for condition in ["a = 'was b'", "gone IS NULL", "id < 2", "price = 1.25", "ratio > 0.1", "place.y = 2"]:
        assert ice.check(f"{table} WHERE {condition}") == 1


@pytest.mark.parametrize(
    ("version", "file_format", "granularity"),
    [(2, "parquet", "file"), (2, "orc", "partition"), (2, "avro", "partition"), (3, "parquet", "file")],
)
def test_position_deletes_and_deletion_vectors(ice, version, file_format, granularity):
    table = f"ice.db.deletes_{version}_{file_format}"
    ice.sql(f"""
        CREATE TABLE {table} (id bigint, part int, note string) PARTITIONED BY (part)
        TBLPROPERTIES ('format-version' = '{version}', 'write.format.default' = '{file_format}', {MERGE_ON_READ},
            'write.delete.granularity' = '{granularity}', 'write.parquet.row-group-size-bytes' = '2000');
        INSERT INTO {table} SELECT id, id % 2, 'first' FROM range(12000);
        INSERT INTO {table} SELECT id, id % 3, 'second' FROM range(12000, 13000);
        DELETE FROM {table} WHERE id % 7 = 0 OR id BETWEEN 4000 AND 9000;
        UPDATE {table} SET note = 'changed' WHERE id % 5 = 0""")
    assert ice.check(table) == sum(1 for i in range(13000) if i % 7 and not 4000 <= i <= 9000)
    assert ice.check(f"(SELECT id, _pos FROM {table} WHERE id > 8990 AND id < 11000 AND part = 1)")
    assert len(ice.engine.rows(f"FROM {table} LIMIT 5000")) == 5000

    deleted = "(SELECT file_path, pos, spec_id, delete_file_path FROM {})"
    assert ice.check(
        deleted.format(f'{table[:7]}"{table[7:]}$position_deletes"'), deleted.format(f"{table}.position_deletes")
    )
    files = "(SELECT content, file_path, file_format, record_count, file_size_in_bytes FROM {})"
    assert ice.check(files.format(f'{table[:7]}"{table[7:]}$files"'), files.format(f"{table}.files"))


def test_an_upgraded_table_has_both_kinds_of_deletes_and_row_lineage(ice):
    ice.sql("""
        CREATE TABLE ice.db.upgraded (id bigint, note string) TBLPROPERTIES ('format-version' = '1');
        INSERT INTO ice.db.upgraded SELECT id, 'v1' FROM range(0, 100, 1, 2)""")
    assert ice.check("ice.db.upgraded") == 100
    ice.sql(f"""
        ALTER TABLE ice.db.upgraded SET TBLPROPERTIES ('format-version' = '2', {MERGE_ON_READ});
        DELETE FROM ice.db.upgraded WHERE id % 10 = 0;
        ALTER TABLE ice.db.upgraded SET TBLPROPERTIES ('format-version' = '3');
        INSERT INTO ice.db.upgraded VALUES (100, 'v3');
        UPDATE ice.db.upgraded SET note = 'changed' WHERE id IN (1, 2, 100)""")
    assert ice.check("(SELECT *, _row_id, _last_updated_sequence_number, _file FROM ice.db.upgraded)") == 91


def add_equality_deletes(ice, table, columns, partition=""):
    """`columns` has the values by field id."""
    arrays = [
        pa.array(values, pa.int32() if isinstance(values[0], int) else pa.string()) for values in columns.values()
    ]
    fields = [
        pa.field(f"c{i}", array.type, metadata={"PARQUET:field_id": str(i)})
        for i, array in zip(columns, arrays, strict=True)
    ]
    path = ice.folder / table / f"deletes-{len(list((ice.folder / table).iterdir()))}.parquet"
    pq.write_table(pa.table(arrays, pa.schema(fields)), path)
    ice.spark.client.add_equality_deletes(f"ice.db.{table}", str(path), len(arrays[0]), list(columns), partition)


def test_equality_deletes_apply_to_older_rows_of_their_partition(ice):
    ice.sql("""
        CREATE TABLE ice.db.upserts (id int, code string, part int, note string) PARTITIONED BY (part);
        INSERT INTO ice.db.upserts VALUES (1, 'a', 1, 'same key'), (1, 'a', 2, 'other partition'),
            (2, NULL, 1, 'null key'), (2, 'b', 1, 'half of a key'), (3, 'c', 1, 'global'), (3, 'c', 2, 'global')""")
    add_equality_deletes(ice, "upserts", {1: [1, 2], 2: ["a", None]}, "part=1")
    ice.sql("""
        INSERT INTO ice.db.upserts VALUES (1, 'a', 1, 'written again');
        ALTER TABLE ice.db.upserts DROP PARTITION FIELD part""")
    add_equality_deletes(ice, "upserts", {1: [3]})
    notes = ["half of a key", "other partition", "written again"]
    assert ice.check("ice.db.upserts") == 3
    assert sorted(ice.engine.column("SELECT note FROM ice.db.upserts")) == notes

    ice.sql("ALTER TABLE ice.db.upserts DROP COLUMN code")
    assert sorted(ice.engine.column("SELECT note FROM ice.db.upserts")) == notes


def test_imported_files_are_read_through_the_name_mapping_and_their_partition(ice, work):
    ice.engine.rows("""COPY (SELECT range::INT AS id, {'x': 'v' || range} AS place, (range % 2)::INT AS part
                       FROM range(6)) TO 'plain' (FORMAT parquet, PARTITION_BY part)""")
    ice.sql(f"""
        CREATE TABLE ice.db.imported (id int, place struct<x: string>, part int) PARTITIONED BY (part);
        CALL ice.system.add_files('db.imported', '`parquet`.`{work}/plain`');
        ALTER TABLE ice.db.imported RENAME COLUMN id TO number;
        ALTER TABLE ice.db.imported RENAME COLUMN place.x TO y""")
    assert ice.check("ice.db.imported") == 6
    assert ice.engine.rows("FROM ice.db.imported WHERE number = 3") == [(3, {"y": "v3"}, 1)]


@pytest.fixture(scope="module")
def history(spark):
    spark.sql("""
        CREATE TABLE ice.db.history (id int);
        INSERT INTO ice.db.history VALUES (1);
        ALTER TABLE ice.db.history CREATE TAG first;
        ALTER TABLE ice.db.history CREATE BRANCH idle;
        ALTER TABLE ice.db.history CREATE BRANCH audit;
        INSERT INTO ice.db.history.branch_audit VALUES (100);
        ALTER TABLE ice.db.history ADD COLUMN note string;
        INSERT INTO ice.db.history VALUES (2, 'two');
        DELETE FROM ice.db.history WHERE id = 1;
        INSERT INTO ice.db.history VALUES (3, 'three')""")


@pytest.mark.usefixtures("history")
class TestVersions:
    def test_tags_and_branches(self, ice):
        for ref, row_count in [("first", 1), ("idle", 1), ("audit", 2), ("main", 2)]:
            assert (
                ice.check(f"ice.db.history AT (VERSION => '{ref}')", f"ice.db.history VERSION AS OF '{ref}'")
                == row_count
            )
        path = literal(ice.folder / "history")
        assert ice.engine.rows(f"FROM read_iceberg({path}, ref := 'first')") == [(1,)]
        assert ice.engine.rows(f"FROM read_iceberg({path}, ref := 'idle')") == [(1, None)]

    def test_snapshots_and_timestamps(self, ice):
        columns = "(SELECT committed_at, snapshot_id, parent_id, operation, manifest_list FROM {})"
        assert ice.check(columns.format('ice.db."history$snapshots"'), columns.format("ice.db.history.snapshots")) == 5
        for instant, snapshot in ice.rows("SELECT committed_at, snapshot_id FROM ice.db.history.snapshots"):
            assert ice.check(f"ice.db.history AT (VERSION => {snapshot})", f"ice.db.history VERSION AS OF {snapshot}")
            in_oslo = instant.astimezone(datetime.timezone(datetime.timedelta(hours=1)))
            assert ice.check(
                f"ice.db.history AT (TIMESTAMP => '{in_oslo}')", f"ice.db.history TIMESTAMP AS OF '{instant}'"
            )

    def test_an_incremental_read_has_the_appends_between_two_snapshots(self, ice):
        ids = [row[0] for row in ice.rows("SELECT snapshot_id, made_current_at FROM ice.db.history.history ORDER BY 2")]
        read = f"SELECT id FROM read_iceberg({literal(ice.folder / 'history')}, incremental_from := {ids[0]}"
        assert sorted(ice.engine.column(read + ")")) == [2, 3]
        assert ice.engine.column(read + f", incremental_to := {ids[2]})") == [2]

    @pytest.mark.parametrize(
        ("options", "error", "fragment"),
        [
            ("snapshot := 5", "LAKE.NO_SUCH_VERSION", "snapshot 5"),
            ("ref := 'nope'", "LAKE.NO_SUCH_VERSION", "nope"),
            ("as_of := '2001-01-01'", "LAKE.NO_SUCH_VERSION", "2001-01-01"),
            ("incremental_from := 5", "LAKE.NO_SUCH_VERSION", "history"),
            ("ref := 'first', snapshot := 5", "INVALID_OPTION.CONFLICT", "ref"),
            ("files := ['elsewhere.parquet']", "LAKE.NOT_FOUND", "elsewhere.parquet"),
        ],
    )
    def test_what_does_not_exist_is_named(self, ice, options, error, fragment):
        with raises_named(error, fragment):
            ice.engine.rows(f"FROM read_iceberg({literal(ice.folder / 'history')}, {options})")


def test_a_scan_of_a_rewrite_groups_files_still_applies_deletes(ice):
    ice.sql(f"""
        CREATE TABLE ice.db.grouped (id bigint) TBLPROPERTIES ({MERGE_ON_READ});
        INSERT INTO ice.db.grouped SELECT id FROM range(0, 30, 1, 3);
        DELETE FROM ice.db.grouped WHERE id % 2 = 0""")
    group = [path for (path,) in ice.rows("SELECT file_path FROM ice.db.grouped.data_files ORDER BY 1 LIMIT 2")]
    scoped = f"read_iceberg({literal(ice.folder / 'grouped')}, files := {group})"
    assert ice.check(scoped, f"ice.db.grouped WHERE _file IN {tuple(group)}") == 10
    assert ice.engine.rows(f"FROM read_iceberg({literal(ice.folder / 'grouped')}, files := [])") == []


def test_a_table_without_a_snapshot_is_empty(ice):
    ice.sql("CREATE TABLE ice.db.unwritten (id int)")
    assert ice.check("ice.db.unwritten") == 0


@pytest.mark.parametrize("codec", ["uncompressed", "gzip", "snappy", "zstd"])
def test_each_avro_codec_and_compressed_metadata(ice, codec):
    ice.sql(f"""
        CREATE TABLE ice.db.codec_{codec} (id bigint) TBLPROPERTIES ('write.format.default' = 'avro',
            'write.avro.compression-codec' = '{codec}', 'write.metadata.compression-codec' = 'gzip');
        INSERT INTO ice.db.codec_{codec} SELECT id FROM range(50000)""")
    assert_same_rows(ice.engine.rows(f"FROM ice.db.codec_{codec}"), [(i,) for i in range(50000)])


def test_a_type_that_we_cannot_read_fails_only_the_queries_that_need_it(ice):
    ice.sql("""
        CREATE TABLE ice.db.shapeless (id int, anything variant) TBLPROPERTIES ('format-version' = '3');
        INSERT INTO ice.db.shapeless SELECT 1, parse_json('[1]')""")
    assert ice.engine.column("SELECT id FROM ice.db.shapeless") == [1]
    with raises_named("LAKE.UNSUPPORTED", "variant", "anything"):
        ice.engine.rows("FROM ice.db.shapeless")
