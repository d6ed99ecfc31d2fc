"""Hudi tables that real Spark writes, and reads as the oracle."""

import pytest

from testbed.spark import Spark
from tests.support.engine import literal, raises_named
from tests.support.lake import SparkOracle, check_filters

SETTINGS = {
    "spark.sql.extensions": "org.apache.spark.sql.hudi.HoodieSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.hudi.catalog.HoodieCatalog",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.default.parallelism": "1",
    "hoodie.embed.timeline.server": "false",
    "hoodie.write.markers.type": "DIRECT",
    "hoodie.metadata.enable": "false",
    "hoodie.datasource.write.schema.allow.auto.evolution.column.drop": "true",
    "hoodie.spark.sql.insert.into.operation": "upsert",
}
ROWS = "SELECT int(id), bigint({ts}), '{name}', concat('p', id % 2) FROM range({start}, {stop})"


@pytest.fixture(scope="module")
def hudi_spark():
    with Spark(["hudi-spark"], SETTINGS) as server:
        yield server


class HudiOracle(SparkOracle):
    def create(self, name, properties, columns="id int, ts bigint, name string, part string", partitioned_by="part"):
        listed = ", ".join(f"'{key}' = '{value}'" for key, value in ({"primaryKey": "id"} | properties).items())
        partitioning = f"PARTITIONED BY ({partitioned_by})" if partitioned_by else ""
        self.sql(f"CREATE TABLE {name} ({columns}) USING hudi {partitioning} TBLPROPERTIES ({listed})")

    def upsert(self, table, start, stop, ts, name):
        self.sql(f"INSERT INTO {table} {ROWS.format(start=start, stop=stop, ts=ts, name=name)}")

    def commits(self, table):
        return self.engine.rows(f'FROM "{table}$snapshots"')

    def scan(self, table, options):
        return f"read_hudi({literal(self.folder / table)}, {options})"

    def log_count(self, table):
        return len(list((self.folder / table).glob("**/.*.log.*[0-9]")))


@pytest.fixture
def hudi(hudi_spark, engine):
    """Spark's warehouse. Its tables go by their bare names in both engines."""
    engine.rows(f"ATTACH {literal(hudi_spark.warehouse)} AS lake (TYPE lake, FORMAT hudi); USE lake")
    return HudiOracle(hudi_spark, engine, hudi_spark.warehouse)


@pytest.mark.parametrize(("version", "block"), [(6, "avro"), (8, "parquet"), (9, "avro")])
def test_merge_on_read(hudi, version, block):
    table = f"merged_{version}"
    properties = {"hoodie.write.table.version": version, "hoodie.logfile.data.block.format": block}
    properties |= {"hoodie.record.merge.mode": "EVENT_TIME_ORDERING", "hoodie.compact.inline.max.delta.commits": 1}
    hudi.create(table, {"type": "mor", "hoodie.compact.inline": "false", "preCombineField": "ts"} | properties)
    assert f"hoodie.table.version={version}" in (hudi.folder / table / ".hoodie/hoodie.properties").read_text()
    hudi.upsert(table, 0, 20, 5, "first")
    hudi.upsert(table, 10, 20, "id - 10", "some too late")
    hudi.sql(f"DELETE FROM {table} WHERE id IN (0, 1, 19)")
    assert hudi.log_count(table) > 0
    assert hudi.check(table) == 17
    first, second, _ = hudi.commits(table)
    assert hudi.check(hudi.scan(table, f"as_of := '{second[0]}'"), f"{table} TIMESTAMP AS OF '{second[0]}'") == 20

    hudi.sql(f"CALL run_compaction(op => 'schedule', table => '{table}')")
    hudi.upsert(table, 2, 4, 6, "while compaction is pending")
    assert hudi.check(table) == 17
    hudi.sql(f"CALL run_compaction(op => 'run', table => '{table}');\nREFRESH TABLE {table}")
    assert hudi.check(table) == 17
    assert hudi.check(hudi.scan(table, "read_optimized := true"), f"hudi_query('{table}', 'read_optimized')") == 17
    since_first = f"hudi_table_changes('{table}', 'latest_state', '{first[1] or first[0]}')"
    assert hudi.check(hudi.scan(table, f"incremental_from := '{first[0]}'"), since_first) == 6


def test_every_type_in_base_files_and_logs(hudi):
    columns = """id int, flag boolean, big bigint, single float, dbl double, small_dec decimal(5, 2),
        big_dec decimal(38, 10), day date, instant timestamp, wall timestamp_ntz, text string, bytes binary,
        list array<int>, pairs map<string, array<double>>,
        nested struct<a: int, b: array<struct<c: string, d: date>>>"""
    values = """true, -9223372036854775808, 1.5, double('NaN'), -999.99, -1234567890123456789012345678.0123456789,
        DATE '1969-12-31', TIMESTAMP '1969-12-31 23:59:58.999999', TIMESTAMP_NTZ '2026-03-29 02:30:00.000001',
        'naïve 🦆', X'00FF', array(1, 2), map('k', array(-0.5D)),
        named_struct('a', 1, 'b', array(named_struct('c', 'x', 'd', DATE '2026-01-01')))"""
    hudi.create("types", {"type": "mor"}, columns, None)
    hudi.sql(f"""
        INSERT INTO types SELECT int(id), {values} FROM range(6000);
        INSERT INTO types SELECT int(id), {values} FROM range(0, 6000, 2);
        SET hoodie.logfile.data.block.format = parquet;
        INSERT INTO types VALUES (1, {values}), (2{", NULL" * 14});
        RESET hoodie.logfile.data.block.format""")
    assert hudi.log_count("types") == 2
    assert hudi.check("types") == 6000


def test_partial_updates_and_an_added_column(hudi):
    hudi.create("partial", {"type": "mor", "preCombineField": "ts"}, "id int, ts bigint, a string, b string", None)
    merge = """MERGE INTO partial t USING (SELECT int(id) AS id, id AS ts, 'new' AS value FROM range({})) s
        ON t.id = s.id WHEN MATCHED THEN UPDATE SET ts = s.ts, {} = s.value"""
    hudi.upsert("partial", 0, 8, 2, "first")
    hudi.sql(f"""
        {merge.format(6, "a")};
        ALTER TABLE partial ADD COLUMNS (c string);
        {merge.format("4, 8", "c")}""")
    assert hudi.check("partial") == 8
    assert hudi.engine.rows("SELECT a, b, c FROM partial WHERE id = 5") == [("new", "p1", "new")]


@pytest.mark.parametrize("version", [6, 9])
def test_late_updates_and_deletes_with_nulls_that_are_filled_in(hudi, seed, version):
    """Version 9 has a merge mode in place of the payload class, and its rules differ."""
    table = f"filled_{version}"
    properties = {"type": "mor", "preCombineField": "ts", "hoodie.write.table.version": version}
    properties["hoodie.datasource.write.payload.class"] = "org.apache.hudi.common.model.PartialUpdateAvroPayload"
    properties["hoodie.parquet.small.file.limit"] = 0  # or Hudi would rewrite the base file
    hudi.create(table, properties, "id int, ts bigint, name string, _hoodie_is_deleted boolean", None)
    for step in range(4):
        ts, name, deletes, writes = (f"pmod(hash(id, {seed}, {step}, {draw}), 4)" for draw in range(4))
        hudi.sql(f"""INSERT INTO {table}
            SELECT int(id), bigint(1 + {ts}), if({name} < 2, NULL, 'step {step}'), {step} > 0 AND {deletes} = 0
            FROM range(300) WHERE {writes} > 0""")
    assert hudi.log_count(table) > 0
    assert 100 < hudi.check(table) < 300


def test_copy_on_write_with_a_metadata_table(hudi):
    hudi.sql("SET hoodie.metadata.enable = true")
    hudi.create("copied", {"type": "cow"})
    hudi.upsert("copied", 0, 10, 1, "first")
    hudi.sql("INSERT OVERWRITE copied PARTITION (part = 'p1') VALUES (100, 1, 'overwritten')")
    assert (hudi.folder / "copied/.hoodie/metadata").exists()
    assert hudi.check("copied") == 6
    hudi.sql("SET hoodie.metadata.enable = false")


def test_clustering_cleaning_and_archiving(hudi):
    kept = {"hoodie.clean.commits.retained": 1, "hoodie.keep.min.commits": 2, "hoodie.keep.max.commits": 3}
    hudi.create("tended", {"type": "cow", "hoodie.commits.archival.batch": 1} | kept)
    hudi.upsert("tended", 0, 10, 1, "first")
    [(first, completed, _)] = hudi.commits("tended")
    hudi.sql("CALL run_clustering(table => 'tended')")
    for key in [0, 2, 4]:
        hudi.upsert("tended", key, key + 1, 2, "later")
    assert hudi.commits("tended")[0][0] > first
    assert hudi.check("tended") == 10
    assert sorted(hudi.engine.column(f"SELECT id FROM {hudi.scan('tended', f'incremental_from := {first}')}")) == [
        0,
        2,
        4,
    ]
    with raises_named("LAKE.NO_SUCH_VERSION"):
        hudi.engine.rows(f"FROM {hudi.scan('tended', f'as_of := {completed}')}")


def test_partitions_of_several_types(hudi):
    columns = "id int, day date, n int, part string"
    hudi.create("typed", {"hoodie.datasource.write.partitionpath.urlencode": "true"}, columns, "day, n, part")
    hudi.sql("""INSERT INTO typed VALUES (1, DATE '2026-01-01', 1, 'a/b=c %'), (2, DATE '2026-01-02', -1, 'é'),
        (3, NULL, NULL, NULL), (4, DATE '2026-01-02', 1, 'x')""")
    assert hudi.check("typed") == 4
    filters = ["day = '2026-01-02'", "n IS NULL", "part = 'a/b=c %'", "part IS NULL", "part = 'é' AND n < 0"]
    check_filters(hudi.engine, "typed", hudi.saved("SELECT * FROM typed"), filters)
    hudi.engine.rows("FROM typed WHERE day = '2026-01-02' AND n = 1")
    assert hudi.engine.metrics()["lake.ranges_planned"] == 1


def test_columns_may_be_widened_and_not_renamed(hudi):
    hudi.sql("SET hoodie.schema.on.read.enable = true")
    hudi.create("renamed", {}, "id int, ratio float, n int, name string", None)
    hudi.sql("""
        INSERT INTO renamed VALUES (1, 0.1, 7, 'a');
        ALTER TABLE renamed ALTER COLUMN ratio TYPE double;
        ALTER TABLE renamed ALTER COLUMN n TYPE string""")
    assert hudi.check("renamed") == 1
    hudi.sql("ALTER TABLE renamed RENAME COLUMN name TO title;\nRESET hoodie.schema.on.read.enable")
    with raises_named("LAKE.UNSUPPORTED", "renamed"):
        hudi.engine.rows("FROM renamed")
