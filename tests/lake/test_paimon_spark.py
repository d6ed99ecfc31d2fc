"""Paimon tables that real Spark writes, and reads as the oracle."""

import shutil

import pyarrow.orc
import pytest

from testbed.spark import Spark
from tests.support.engine import literal, raises_named
from tests.support.lake import SparkOracle, assert_same_rows, check_filters
from tests.support.paimon import set_options

SETTINGS = {
    "spark.sql.extensions": "org.apache.paimon.spark.extensions.PaimonSparkSessionExtensions",
    "spark.sql.catalog.lake": "org.apache.paimon.spark.SparkCatalog",
    "spark.sql.catalog.lake.warehouse": "{warehouse}",
    "spark.sql.catalog.lake.cache-enabled": "false",
    "spark.sql.defaultCatalog": "lake",
    # Nothing that we read may depend on the writer's time zone.
    "spark.driver.defaultJavaOptions": "-Duser.timezone=Asia/Tokyo",
    "spark.sql.adaptive.enabled": "false",
    "spark.default.parallelism": "1",
    "spark.sql.shuffle.partitions": "1",
}


@pytest.fixture(scope="module")
def paimon_spark():
    with Spark(["paimon-spark"], SETTINGS) as server:
        server.sql("CREATE DATABASE db")
        yield server


@pytest.fixture
def lake(paimon_spark, engine):
    """Its tables are `db.*` in both engines."""
    engine.rows(f"ATTACH {literal(paimon_spark.warehouse)} AS lake (TYPE lake, FORMAT paimon)")
    engine.rows("SET search_path = 'memory.main,lake.db'")
    return SparkOracle(paimon_spark, engine, paimon_spark.warehouse / "db.db")


def properties(options):
    return f"TBLPROPERTIES ({', '.join(f'{name!r} = {value!r}' for name, value in options.items())})"


def scan(lake, name, options):
    return f"read_paimon({literal(lake.folder / name)}, {options})"


def check_against(lake, name, filters):
    """One read by Spark serves for all rows, each column alone, the filters, COUNT, LIMIT and a lookup by `id`."""
    engine, table = lake.engine, f"db.{name}"
    expected = lake.saved(f"SELECT * FROM {table}")
    rows = engine.rows(f"FROM {expected}")
    assert len(rows) > 2
    assert_same_rows(engine.rows(f"FROM {table}"), rows)
    for column in engine.column(f"SELECT column_name FROM (DESCRIBE FROM {expected})"):
        assert_same_rows(engine.rows(f"SELECT {column} FROM {table}"), engine.rows(f"SELECT {column} FROM {expected}"))
    check_filters(engine, table, expected, filters)
    assert engine.value(f"SELECT count(*) FROM {table}") == len(rows)
    some = set(map(repr, engine.rows(f"FROM {table} LIMIT {len(rows) - 1}")))
    assert len(some & set(map(repr, rows))) == len(rows) - 1
    join = "* FROM range(0, 9000, 7) k(id) JOIN {} t USING (id)"
    assert_same_rows(
        engine.rows(f"SELECT /*+ EXTERNAL_LOOKUP(t) */ {join.format(table)}"),
        engine.rows(f"SELECT {join.format(expected)}"),
    )


@pytest.mark.parametrize("file_format", ["parquet", "orc", "avro"])
def test_every_type_survives_a_merge(lake, file_format):
    table = f"db.types_{file_format}"
    options = {"primary-key": "id", "bucket": "1", "file.format": file_format, "orc.timestamp-ltz.legacy.type": "false"}
    lake.sql(f"""
        CREATE TABLE {table} (id int, flag boolean, tiny tinyint, big bigint, single float, dbl double,
            small_dec decimal(5, 2), big_dec decimal(38, 10), day date, instant timestamp, wall timestamp_ntz,
            text string, bytes binary, list array<int>, pairs map<string, array<double>>,
            nested struct<a: int, b: array<struct<c: string, d: date>>>) {properties(options)};
        INSERT INTO {table} SELECT id{", NULL" * 10}, repeat('x', id % 50), NULL, sequence(0, id % 4),
            map('k', array(id)), named_struct('a', id, 'b', NULL) FROM range(5000);
        INSERT INTO {table} VALUES
            (1, true, -128, -9223372036854775808, 1.5, double('NaN'), -999.99,
             -1234567890123456789012345678.0123456789, DATE '1969-12-31', TIMESTAMP '1969-12-31 23:59:58.999999',
             TIMESTAMP_NTZ '2026-03-29 02:30:00.000001', 'naïve 🦆', X'00FF', array(1, NULL), map('k', array(-0.5D)),
             named_struct('a', 1, 'b', array(named_struct('c', 'x', 'd', DATE '2026-01-01'), NULL))),
            (2500, false, 0, 0, float('-inf'), 0, 0, 0, DATE '9999-12-31', TIMESTAMP '2262-04-10 00:00:00',
             TIMESTAMP_NTZ '1900-01-01 00:00:00', '', X'', array(), map(), named_struct('a', NULL, 'b', NULL)),
            (4999{", NULL" * 15})""")
    assert lake.check(table) == 5000
    filters = ["flag", "tiny < 0", "dbl > 1e300", "big_dec < 0", "day = '1969-12-31'", "text > 'n'", "nested.a = 1"]
    filters += ["instant < '1970-01-01'", "wall = '2026-03-29 02:30:00.000001'", r"bytes = '\x00\xFF'", "list IS NULL"]
    check_filters(lake.engine, table, table, filters)


def test_orc_instants_that_the_writer_shifted_are_refused(lake):
    lake.sql(f"""CREATE TABLE db.shifted {properties({"file.format": "orc"})} AS
        SELECT TIMESTAMP '2026-01-01 12:00:00' AS instant, TIMESTAMP_NTZ '2026-01-01 12:00:00' AS wall""")
    [file] = lake.folder.glob("shifted/bucket-0/*.orc")
    assert pyarrow.orc.read_table(file)["instant"][0].as_py().hour == 12 - 9
    with raises_named("LAKE.UNSUPPORTED", "instant under orc.timestamp-ltz.legacy.type, written in Asia/Tokyo"):
        lake.engine.rows("FROM db.shifted")
    assert lake.check("(SELECT wall FROM db.shifted)") == 1


@pytest.mark.parametrize(
    ("name", "options"),
    [("evolved_append", {"file.format": "orc"}), ("evolved_keyed", {"primary-key": "id", "bucket": "1"})],
)
def test_columns_are_matched_by_id(lake, name, options):
    table = f"db.{name}"
    lake.sql(f"""
        CREATE TABLE {table} (id int, a string, b string, gone int, n int, price decimal(5, 2),
            place struct<x: int, y: int>) {properties(options)};
        INSERT INTO {table} SELECT id, 'was a', 'was b', 7, id, 1.25, struct(1, 2) FROM range(3);
        ALTER TABLE {table} RENAME COLUMN a TO c;
        ALTER TABLE {table} RENAME COLUMN b TO a;
        ALTER TABLE {table} DROP COLUMN gone;
        ALTER TABLE {table} ADD COLUMNS (gone string, place.z int);
        ALTER TABLE {table} DROP COLUMN place.x;
        ALTER TABLE {table} ALTER COLUMN n TYPE bigint;
        ALTER TABLE {table} ALTER COLUMN price TYPE decimal(20, 2);
        ALTER TABLE {table} ALTER COLUMN price FIRST;
        INSERT INTO {table} VALUES (NULL, 1, NULL, 'new a', 5000000000, struct(5, 6), 'back')""")
    check_against(lake, name, ["a = 'was b'", "gone IS NULL", "n < 2", "n > 2", "price = 1.25", "place.y = 2"])
    assert lake.check(f"{table} AT (VERSION => 1)", f"{table} VERSION AS OF 1") == 3


@pytest.fixture(scope="module")
def history(paimon_spark, pytestconfig):
    """Five commits of random records of every kind, never compacted. A test reads a copy under other options."""
    options = {"primary-key": "id", "bucket": "2", "write-only": "true", "rowkind.field": "kind"}
    paimon_spark.sql(f"""CREATE TABLE db.history (id int, kind string, s1 int, s2 string, a int, b bigint, c string,
        d decimal(20, 2), e double, f boolean, g tinyint) {properties(options)}""")
    for commit in range(5):

        def draw(column, count, commit=commit):
            return f"pmod(xxhash64(id, {commit}, '{column}', {pytestconfig.getoption('seed')}), {count})"

        values = {"s1": "{}", "s2": "'v' || {}", "a": "{} - 2", "b": "{} * 1000", "c": "repeat('long text ', {})"}
        values |= {"d": "{} / 4", "e": "{} / 2 + 1", "f": "{} > 2", "g": "{} % 2 + 1"}
        columns = [value.format(f"nullif({draw(column, 7)}, 6)") for column, value in values.items()]
        paimon_spark.sql(f"""INSERT INTO db.history
            SELECT id, array('+I', '+I', '+I', '+U', '-U', '-D')[{draw("kind", 6)}], {", ".join(columns)}
            FROM range(9000) WHERE {draw("id", 5)} < 3""")
    return paimon_spark.warehouse / "db.db/history"


def aggregates(ignoring_retractions, **functions):
    options = {f"fields.{column}.aggregate-function": function for column, function in functions.items()}
    return options | {f"fields.{column}.ignore-retract": "true" for column in ignoring_retractions}


PARTIAL = {"merge-engine": "partial-update"}
GROUPS = PARTIAL | {"fields.s1.sequence-group": "a,c", "fields.s2,g.sequence-group": "b,d"}
AGGREGATION = {"merge-engine": "aggregation"}
MERGES = {
    "deduplicate": {},
    "ignore_delete": {"ignore-delete": "true"},
    "first_row": {"merge-engine": "first-row", "ignore-delete": "true", "batch-scan-mode": "compact"},
    "sequence_field": {"sequence.field": "s1,s2"},
    "descending_sequence": {"sequence.field": "d", "sequence.field.sort-order": "descending"},
    "partial_ignore_delete": PARTIAL | {"partial-update.ignore-delete": "true", "sequence.field": "s1"},
    "partial_remove": PARTIAL | {"partial-update.remove-record-on-delete": "true"},
    "groups": GROUPS,
    "groups_remove": GROUPS | {"partial-update.remove-record-on-sequence-group": "s1"},
    "groups_aggregate": GROUPS | aggregates("cd", a="sum", b="last_non_null_value", c="listagg", d="first_value"),
    "retracting": AGGREGATION | aggregates("", a="sum", b="last_value", d="sum", e="product", g="product"),
    "ignoring": AGGREGATION
    | aggregates("abcdefg", a="min", b="first_value", c="max", d="first_non_null_value", e="sum", f="bool_or", g="max"),
    "joining": AGGREGATION | aggregates("cf", c="listagg", f="bool_and") | {"fields.c.list-agg-delimiter": "|"},
    "aggregate_remove": AGGREGATION
    | aggregates("", a="sum", b="last_value")
    | {"aggregation.remove-record-on-delete": "true", "sequence.field": "s2"},
}


def copy_with(history, name, options):
    set_options(shutil.copytree(history, history.with_name(name)), options)


@pytest.mark.usefixtures("seed")
@pytest.mark.parametrize("name", MERGES)
def test_random_histories_merge_as_in_spark(lake, history, name):
    copy_with(history, name, MERGES[name])
    filters = ["a = 1", "a > 3", "c IS NULL", "b >= 3000 AND id < 4000", "id IN (5, 77, 8000)", "id = 9 OR s1 = 0"]
    check_against(lake, name, filters)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("undecided", PARTIAL, "a retraction under the merge engine partial-update"),
        ("retracted_max", AGGREGATION | aggregates("", a="max"), "without ignore-retract in max of the column a"),
    ],
)
def test_retractions_that_paimon_cannot_merge_are_refused(lake, history, name, options, cause):
    copy_with(history, name, options)
    with raises_named("LAKE.UNSUPPORTED", cause):
        lake.engine.rows(f"FROM db.{name}")


def test_an_incremental_read_gives_each_added_record_unmerged(lake, history):
    ours = scan(lake, history.name, "incremental_from := 1, incremental_to := 3")
    # Spark returns retractions as if they were rows. Paimon's manual says that a batch query drops them.
    assert lake.check(ours, "db.history WITH ('incremental-between' = '1,3') WHERE kind LIKE '+%'") > 5000


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("vectors_keyed", {"primary-key": "id,part", "bucket": "2"}),
        ("vectors_append", {"deletion-vectors.bitmap64": "true", "index-file-in-data-file-dir": "true"}),
    ],
)
def test_deletion_vectors(lake, name, options):
    lake.sql(f"""
        CREATE TABLE db.{name} (id int, part int, v int) PARTITIONED BY (part)
        {properties(options | {"deletion-vectors.enabled": "true"})};
        INSERT INTO db.{name} SELECT id, id % 2, id FROM range(9000);
        UPDATE db.{name} SET v = -v WHERE id % 70 = 0;
        DELETE FROM db.{name} WHERE v BETWEEN 4000 AND 4100""")
    assert lake.engine.value(f'SELECT sum(deleted_record_count) FROM db."{name}$files"') > 200
    check_against(lake, name, ["v < 0", "v = 70", "v BETWEEN 3990 AND 4110", "part = 1 AND id < 10"])


@pytest.mark.parametrize(
    ("name", "options", "merged"),
    [
        ("level_vectors", {"deletion-vectors.enabled": "true"}, "new"),
        ("level_first_row", {"merge-engine": "first-row"}, None),
    ],
)
def test_level_zero_is_hidden_until_it_is_compacted(lake, name, options, merged):
    table = f"db.{name}"
    lake.sql(f"""
        CREATE TABLE {table} (id int, v string) {properties(options | {"primary-key": "id", "bucket": "1"})};
        INSERT INTO {table} VALUES (1, 'old'), (2, 'old');
        ALTER TABLE {table} SET TBLPROPERTIES ('write-only' = 'true');
        INSERT INTO {table} VALUES (2, 'new'), (3, 'new')""")
    assert lake.check(table) == 2
    assert lake.check(scan(lake, name, "incremental_from := 2"), f"{table} WITH ('incremental-between' = '2,3')") == 2
    if merged:
        lake.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('deletion-vectors.merge-on-read' = 'true')")
    else:
        lake.sql(f"CALL sys.compact(table => '{table}')")
    assert lake.check(table) == 3
    assert lake.engine.value(f"SELECT v FROM {table} WHERE id = 2") == (merged or "old")


def test_compacted_levels_in_dynamic_buckets(lake):
    options = {"primary-key": "name,id", "dynamic-bucket.target-row-num": "2000", "data-file.thin-mode": "true"}
    rows = "SELECT id, repeat('é', id % 9), {} FROM range(0, 5000, {})"
    lake.sql(f"""
        CREATE TABLE db.levels (id int, name string, v int) {properties(options | {"data-file.path-directory": "d"})};
        INSERT INTO db.levels {rows.format(1, 2)};
        CALL sys.compact(table => 'db.levels');
        INSERT INTO db.levels {rows.format(2, 3)};
        DELETE FROM db.levels WHERE id % 5 = 0""")
    assert len(lake.engine.rows('SELECT DISTINCT level FROM db."levels$files"')) > 1
    check_against(lake, "levels", ["v = 1", "name = 'éé' AND id = 2", "name >= 'ééééé'"])
    columns = "bucket, level, record_count, file_size_in_bytes, min_sequence_number, max_sequence_number, file_format"
    assert_same_rows(
        lake.engine.rows(f'SELECT {columns} FROM db."levels$files"'),
        lake.rows(f"SELECT {columns} FROM db.`levels$files`"),
    )
    columns = "snapshot_id, schema_id, commit_user, commit_kind, total_record_count, delta_record_count"
    lake.check(f'(SELECT {columns} FROM db."levels$snapshots")', f"(SELECT {columns} FROM db.`levels$snapshots`)")


def test_buckets_are_hashed_as_paimon_does(lake):
    key = "tiny, big, flag, text, small_dec, big_dec, day, wall, bytes"
    lake.sql(f"""
        CREATE TABLE db.hashed {properties({"bucket": "7", "bucket-key": key.replace(" ", "")})} AS
        SELECT id, tinyint(id - 9) tiny, (id - 9) * 99999999999 big, id % 2 = 0 flag, repeat('x', id) text,
            cast(id - 9.5 AS decimal(5, 2)) small_dec, cast((id - 9) * 128 AS decimal(30, 2)) big_dec,
            date_from_unix_date(int(id) - 9) day, cast(timestamp_micros((id - 9) * 1234567) AS timestamp_ntz) wall,
            cast(repeat('y', 20 - id) AS binary) bytes FROM range(20)""")
    for row_id, *values in lake.engine.rows(f"SELECT id, {key} FROM db.hashed"):
        condition = " AND ".join(f"{column} = ?" for column in key.split(", "))
        assert lake.engine.rows(f"SELECT id FROM db.hashed WHERE {condition}", values) == [(row_id,)]
        assert lake.engine.metrics()["lake.ranges_planned"] == 1


def test_partition_folders(lake):
    lake.sql("""
        CREATE TABLE db.parts (id int, text string, day date, wall timestamp_ntz, price decimal(9, 2), flag boolean)
        PARTITIONED BY (text, day, wall, price, flag);
        INSERT INTO db.parts VALUES (0, 'a/b=%:é', DATE '1969-12-31', TIMESTAMP_NTZ '2026-01-01 00:00:00', 1.5, true),
            (1, '', DATE '2026-01-01', TIMESTAMP_NTZ '2026-01-01 10:20:30.5', -2, false),
            (2, ' ', NULL, NULL, NULL, NULL), (3, NULL, NULL, NULL, NULL, NULL)""")
    filters = ["text = ''", "text IS NULL", "day < '1970-01-01'", "hour(wall) = 10", "price = 1.5", "NOT flag"]
    check_against(lake, "parts", filters)


def test_tags_branches_and_the_fallback_branch(lake):
    table = "db.forked"
    lake.sql(f"""
        CREATE TABLE {table} (id int, day string) PARTITIONED BY (day);
        INSERT INTO {table} VALUES (1, 'mon');
        CALL sys.create_tag(table => '{table}', tag => 'first');
        CALL sys.create_branch(table => '{table}', branch => 'live', tag => 'first');
        INSERT INTO db.`forked$branch_live` VALUES (2, 'mon'), (3, 'tue'), (4, 'wed');
        INSERT INTO {table} VALUES (5, 'tue')""")
    assert lake.check(f"{table} AT (VERSION => 'first')", f"{table} VERSION AS OF 'first'") == 1
    assert lake.check(f"{table} AT (VERSION => 'live')", "db.`forked$branch_live`") == 4
    lake.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('scan.fallback-branch' = 'live')")
    # A filter that leaves no row of a partition must not bring in the fallback's.
    check_against(lake, "forked", ["id = 3", "id = 2", "day = 'wed'"])
    assert lake.check(f"{table} AT (VERSION => 2)", f"{table} VERSION AS OF 2") == 3


def test_postponed_rows_and_external_paths(lake):
    elsewhere = {"data-file.external-paths": f"file://{lake.folder.parent.parent}/elsewhere"}
    elsewhere["data-file.external-paths.strategy"] = "round-robin"
    options = {"primary-key": "id", "bucket": "-2", "postpone.batch-write-fixed-bucket": "false"}
    lake.sql(f"""
        CREATE TABLE db.postponed (id int, v int) {properties(options | elsewhere)};
        INSERT INTO db.postponed VALUES (1, 1), (2, 1);
        CALL sys.compact(table => 'db.postponed');
        INSERT INTO db.postponed VALUES (2, 2), (3, 2)""")
    assert lake.check("db.postponed") == 2
    assert all("elsewhere" in path for path in lake.engine.column('SELECT file_path FROM db."postponed$files"'))
