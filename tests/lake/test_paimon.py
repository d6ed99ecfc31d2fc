"""Paimon tables that pypaimon writes: versions, pruning, the merge's limits, and bad input."""

import itertools
import json
import random
import shutil

import pyarrow.parquet as pq
import pytest
from pypaimon.schema.schema_change import SchemaChange

from tests.support.engine import literal, raises_named
from tests.support.lake import assert_same_rows, check_filters
from tests.support.paimon import rewrite_avro_as_orc, set_options

ROWS = "SELECT range AS id, {2} AS v FROM range({0}, {1})"
KEYED = {"key": ["id"], "options": {"bucket": "1"}}


@pytest.fixture
def keyed(pypaimon):
    """Three snapshots, in which the sums of `v` are 10, 15 and 19."""
    pypaimon.create("t", ROWS.format(0, 10, 1), ROWS.format(5, 10, 2), ROWS.format(0, 2, 3), **KEYED)
    return pypaimon.location("t")


def ranges(engine, query):
    """The query's rows, how many ranges it planned, and how many it opened."""
    rows = engine.rows(query)
    metrics = engine.metrics()
    return rows, metrics["lake.ranges_planned"], metrics.get("lake.ranges_read", 0)


@pytest.mark.parametrize("file_format", ["parquet", "orc", "avro"])
@pytest.mark.parametrize("key", [[], ["id", "part"]])
def test_reads_what_pypaimon_reads(engine, pypaimon, file_format, key):
    rows = """SELECT range AS id, 'p' || range % 2 AS part, nullif(range % 7, {0}) / 2 AS v, [range, {0}] AS list,
              DATE '2026-01-01' + {0} AS day, {0}.5::DECIMAL(9, 2) AS price FROM range(0, 300, {0})"""
    options = {"file.format": file_format, "bucket": "2" if key else "-1"}
    pypaimon.create("t", *map(rows.format, [1, 2, 3]), key=key, partitioned_by=["part"], options=options)
    engine.connection.register("theirs", pypaimon.read("t"))
    assert_same_rows(engine.rows("FROM paimon.db.t"), engine.rows("FROM theirs"))
    check_filters(engine, "paimon.db.t", "theirs", ["id = 6", "v IS NULL", "price = 1.5", "part = 'p1' AND id < 9"])


@pytest.mark.parametrize(
    "key",
    [
        {"k": "n - 5000"},
        {"k": "(n - 5000)::INT"},
        {"k": "repeat('é', n % 12) || n"},
        {"j": "(n % 3 - 1)::SMALLINT", "k": "DATE '1960-01-01' + (n // 3)::INT"},
        {"j": "repeat('a', n % 10)", "k": "(n // 10 - 500)::DECIMAL(25, 3)"},
    ],
    ids=lambda key: "".join(key.values()),
)
def test_the_newest_record_wins_however_the_runs_overlap(engine, pypaimon, seed, key):
    draw = random.Random(seed)
    columns = ", ".join(f"{value} AS {name}" for name, value in key.items())
    commits = []
    for commit in range(7):
        first = draw.randrange(6000)
        numbers = f"range({first}, {first + draw.choice([1, 50, 5000, 7000])}, {draw.choice([1, 2, 3])}) r(n)"
        commits.append(f"SELECT {columns}, n AS id, {commit} AS v FROM {numbers}")
    pypaimon.create("t", *commits, key=key, options={"bucket": "1", "target-file-size": "100 kb"})
    newest = f"(FROM ({' UNION ALL '.join(commits)}) QUALIFY v = max(v) OVER (PARTITION BY id))"
    assert_same_rows(engine.rows("FROM paimon.db.t"), engine.rows(f"FROM {newest}"))
    bound = engine.value(f"SELECT quantile_disc(k, 0.5)::VARCHAR FROM {newest}")
    check_filters(engine, "paimon.db.t", newest, ["v = 0", "v < 4", f"k = '{bound}'", f"k > '{bound}' AND v = 2"])


TYPED_VALUES = [
    "n > 0",
    "n::TINYINT",
    "n / 4",
    "(n / 4)::DECIMAL(9, 2)",
    "(n * 1.28)::DECIMAL(30, 2)",
    "repeat('é/ ', 9) || n",
    "encode(repeat('b', n + 7))",
    "DATE '1970-01-01' + n::INT",
    "TIME '12:00' + to_milliseconds(n * 1001)",
    "make_timestamp(n * 1000001)",
    "make_timestamp(n * 1001000)::TIMESTAMP_MS",
    "make_timestamptz(n * 1000001)",
]
# As a partition, pypaimon stores it without the nanoseconds.
NANOSECONDS = "make_timestamp_ns(n * 1000000001)"


@pytest.mark.parametrize(
    ("value", "role"),
    [*itertools.product(TYPED_VALUES, ["key", "partition", "value"]), (NANOSECONDS, "key"), (NANOSECONDS, "value")],
)
def test_pruning_by_each_type_loses_no_row(engine, pypaimon, value, role):
    rows = f"SELECT n AS id, {value} AS x FROM range({{}}, {{}}) r(n)"
    options = {"metadata.stats-mode": "full"} | ({"bucket": "3", "bucket-key": "x"} if role == "key" else {})
    layout = {"key": {"key": ["x", "id"]}, "partition": {"partitioned_by": ["x"]}, "value": {}}[role]
    pypaimon.create("t", rows.format(-3, 1), rows.format(0, 3), options=options, **layout)
    written = f"({rows.format(-3, 1)} {'UNION' if role == 'key' else 'UNION ALL'} {rows.format(0, 3)})"
    texts = engine.column(f"SELECT DISTINCT x::VARCHAR FROM {written}")
    check_filters(engine, "paimon.db.t", written, [f"x {sign} '{text}'" for text in texts for sign in ("=", "<", ">")])


def test_one_table_can_have_manifests_in_orc_and_in_avro(engine, keyed):
    """Today's writers write only Avro, whatever the option says, so Arrow converts every other file."""
    for pattern in ["manifest-list-*", "manifest-[!l]*"]:
        for file in sorted((keyed / "manifest").glob(pattern))[::2]:
            rewrite_avro_as_orc(file)
    set_options(keyed, {"manifest.format": "orc"})
    totals = [engine.value(f"SELECT sum(v) FROM paimon.db.t AT (VERSION => {version})") for version in (1, 2, 3)]
    assert totals == [10, 15, 19]
    assert engine.rows("SELECT v FROM paimon.db.t WHERE id = 7") == [(2,)]


@pytest.mark.parametrize(
    "options",
    [
        {"merge-engine": "partial-update"},
        {"merge-engine": "aggregation", "fields.v.aggregate-function": "sum"},
        {"sequence.field": "v"},
    ],
    ids=str,
)
def test_merge_engines_agree_with_pypaimon(engine, pypaimon, options):
    commits = [ROWS.format(0, 20, f"nullif((range + {commit}) % 3, 0)") for commit in range(3)]
    pypaimon.create("t", *commits, key=["id"], options={"bucket": "2"} | options)
    engine.connection.register("theirs", pypaimon.read("t"))
    assert_same_rows(engine.rows("FROM paimon.db.t"), engine.rows("FROM theirs"))


def test_a_first_row_table_that_was_never_compacted_is_empty_as_in_pypaimon(engine, pypaimon):
    pypaimon.create("t", ROWS.format(0, 5, 1), key=["id"], options={"bucket": "1", "merge-engine": "first-row"})
    assert engine.value("SELECT count(*) FROM paimon.db.t") == len(pypaimon.read("t")) == 0


def test_a_merge_needs_less_memory_than_its_rows(engine, pypaimon):
    wide = "SELECT range AS id, repeat('x', 2000) || {0} AS text FROM range({0}, 40000, 2)"
    pypaimon.create("t", wide.format(0), wide.format(1), wide.format(2), **KEYED)
    for file in pypaimon.location("t").glob("bucket-0/*.parquet"):
        pq.write_table(pq.read_table(file), file, use_dictionary=False, row_group_size=500)
    engine.rows("SET threads = 1; SET memory_limit = '32MB'")
    assert engine.value("SELECT sum(strlen(text)) FROM paimon.db.t") == 40000 * 2001


class TestVersions:
    def test_by_snapshot_time_and_tag(self, engine, pypaimon, keyed):
        pypaimon.table("t").create_tag("second", 2)
        when = engine.value('SELECT commit_time::VARCHAR FROM paimon.db."t$snapshots" WHERE snapshot_id = 2')
        for option, total in {"snapshot := 1": 10, f"as_of := '{when}'": 15, "ref := 'second'": 15}.items():
            assert engine.value(f"SELECT sum(v) FROM {pypaimon.scan('t', option)}") == total
        assert engine.value(f"SELECT sum(v) FROM paimon.db.t AT (TIMESTAMP => '{when}')") == 15
        (keyed / "snapshot/snapshot-1").unlink()
        (keyed / "snapshot/snapshot-2").unlink()
        assert engine.value("SELECT sum(v) FROM paimon.db.t AT (VERSION => 'second')") == 15
        with raises_named("LAKE.NO_SUCH_VERSION", "history from snapshot 1 to 3"):
            engine.rows(f"FROM {pypaimon.scan('t', 'incremental_from := 1')}")

    def test_a_lagging_hint_and_a_move_change_nothing(self, engine, keyed):
        (keyed / "snapshot/LATEST").write_text("1")
        shutil.move(keyed, "moved")
        assert engine.value("SELECT sum(v) FROM read_paimon('moved')") == 19

    def test_an_incremental_read_passes_over_an_overwrite(self, engine, pypaimon):
        pypaimon.create("t", ROWS.format(0, 1, 1), ROWS.format(1, 2, 2))
        pypaimon.write("t", ROWS.format(2, 3, 3), overwrite=True)
        pypaimon.write("t", ROWS.format(3, 4, 4))
        assert sorted(engine.column("SELECT v FROM paimon.db.t")) == [3, 4]
        for bounds, values in {"0": [1, 2, 4], "1, incremental_to := 3": [2], "4": []}.items():
            assert (
                sorted(engine.column(f"SELECT v FROM {pypaimon.scan('t', f'incremental_from := {bounds}')}")) == values
            )

    def test_a_table_without_a_commit_is_empty(self, engine, keyed):
        shutil.rmtree(keyed / "snapshot")
        assert engine.rows("SELECT count(*), max(v) FROM paimon.db.t") == [(0, None)]
        assert engine.rows('FROM paimon.db."t$files"') == []

    def test_a_new_column_shows_before_the_next_commit(self, engine, pypaimon, keyed):
        pypaimon.catalog.alter_table("db.t", [SchemaChange.rename_column("v", "w")])
        assert engine.value("SELECT sum(w) FROM paimon.db.t") == 19
        assert engine.value("SELECT sum(v) FROM paimon.db.t AT (VERSION => 3)") == 19

    @pytest.mark.usefixtures("keyed")
    @pytest.mark.parametrize(
        ("options", "name", "cause"),
        [
            ("snapshot := 9", "LAKE.NO_SUCH_VERSION", "snapshot 9"),
            ("as_of := '2001-01-01'", "LAKE.NO_SUCH_VERSION", "snapshot as of 2001"),
            ("ref := 'nope'", "LAKE.NO_SUCH_VERSION", "tag or branch nope"),
            ("branch := '../..'", "LAKE.NO_SUCH_VERSION", "branch ../.."),
            ("incremental_from := 3, incremental_to := 2", "LAKE.NO_SUCH_VERSION", "from snapshot 3 to 2"),
            ("incremental_from := 9223372036854775807", "LAKE.NO_SUCH_VERSION", "history"),
            ("incremental_to := 2", "INVALID_OPTION.MISSING", "incremental_from"),
            ("snapshot := 1, incremental_from := 1", "INVALID_OPTION.CONFLICT", "snapshot"),
        ],
    )
    def test_bad_options(self, engine, pypaimon, options, name, cause):
        with raises_named(name, cause):
            engine.rows(f"FROM {pypaimon.scan('t', options)}")


class TestPruning:
    def test_by_partition_and_statistics(self, engine, pypaimon):
        rows = "SELECT range AS id, range // 10 AS part FROM range({}, {})"
        commits = [rows.format(first, first + 5) for first in range(0, 30, 5)]
        pypaimon.create("t", *commits, partitioned_by=["part"], options={"metadata.stats-mode": "full"})
        assert ranges(engine, "SELECT sum(id) FROM paimon.db.t WHERE part = 1") == ([(145,)], 2, 2)
        assert engine.metrics()["lake.manifests_read"] == 2
        assert ranges(engine, "SELECT sum(id) FROM paimon.db.t WHERE part % 2 = 1") == ([(145,)], 2, 2)
        assert ranges(engine, "SELECT sum(id) FROM paimon.db.t WHERE id > 26") == ([(84,)], 1, 1)

    @pytest.mark.parametrize("key", ["range", "range::INT", "repeat('k', range % 11) || range"])
    def test_by_bucket(self, engine, pypaimon, key):
        rows = f"SELECT {key} AS k, range AS id FROM range(-200, 200)"
        pypaimon.create("t", rows, key=["k"], options={"bucket": "5"})
        for value, row_id in engine.rows(f"{rows} WHERE range % 13 = 0"):
            assert ranges(engine, f"SELECT id FROM paimon.db.t WHERE k = {value!r}") == ([(row_id,)], 1, 1)

    def test_files_keep_the_bucket_count_that_they_were_written_with(self, engine, pypaimon):
        pypaimon.create("t", ROWS.format(0, 50, 1), key=["id"], options={"bucket": "3"})
        set_options(pypaimon.location("t"), {"bucket": "4"})
        check_filters(engine, "paimon.db.t", "range(50) r(id)", [f"id = {value}" for value in range(12)])

    def test_a_value_filter_skips_overlapping_files_only_together(self, engine, pypaimon):
        options = {"bucket": "1", "metadata.stats-mode": "full"}
        pypaimon.create("t", ROWS.format(0, 3, 1), ROWS.format(0, 2, 2), key=["id"], options=options)
        assert ranges(engine, "SELECT id FROM paimon.db.t WHERE v = 1") == ([(2,)], 1, 1)
        assert ranges(engine, "SELECT id FROM paimon.db.t WHERE v = 3") == ([], 0, 0)
        set_options(pypaimon.location("t"), {"merge-engine": "aggregation", "fields.v.aggregate-function": "sum"})
        assert engine.column("SELECT id FROM paimon.db.t WHERE v = 3") == [0, 1]

    def test_count_and_limit_trust_only_files_that_need_no_merge(self, engine, pypaimon):
        commits = [ROWS.format(*bounds, 1) for bounds in [(0, 4), (10, 14), (10, 13), (20, 24), (30, 34)]]
        pypaimon.create("t", *commits, **KEYED)
        assert ranges(engine, "SELECT count(*) FROM paimon.db.t") == ([(16,)], 2, 1)
        for limit, planned in {4: 1, 5: 3, 9: 4}.items():
            rows, found, _ = ranges(engine, f"FROM paimon.db.t LIMIT {limit}")
            assert (len(set(rows)), found) == (limit, planned)


class TestRefusals:
    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            ({"data-evolution.enabled": "true"}, "data-evolution.enabled"),
            ({"chain-table.enabled": "true"}, "chain-table.enabled"),
            ({"scan.snapshot-id": "1"}, "scan.snapshot-id"),
            ({"type": "format-table"}, "type = format-table"),
            ({"merge-engine": "newest"}, "the merge engine newest"),
        ],
    )
    def test_table_options(self, engine, keyed, options, cause):
        set_options(keyed, options)
        with raises_named("LAKE.UNSUPPORTED", cause):
            engine.rows("FROM paimon.db.t")
        assert len(engine.rows('FROM paimon.db."t$snapshots"')) == 3

    def test_an_unknown_function_fails_only_its_column(self, engine, keyed):
        set_options(keyed, {"merge-engine": "aggregation", "fields.v.aggregate-function": "hll_sketch"})
        with raises_named("LAKE.UNSUPPORTED", "hll_sketch of the column v"):
            engine.rows("FROM paimon.db.t")
        assert engine.value("SELECT sum(id) FROM paimon.db.t") == 45

    def test_a_sum_that_overflows(self, engine, pypaimon):
        pypaimon.create("t", *[ROWS.format(0, 1, 2_000_000_000)] * 2, **KEYED)
        set_options(pypaimon.location("t"), {"merge-engine": "aggregation", "fields.v.aggregate-function": "sum"})
        with raises_named("LAKE.UNSUPPORTED", "out of range in sum"):
            engine.rows("FROM paimon.db.t")

    def test_an_unknown_type_fails_only_its_column(self, engine, keyed):
        schema = json.loads((keyed / "schema/schema-0").read_text())
        schema["fields"].append({"id": 2, "name": "extra", "type": "VARIANT"})
        (keyed / "schema/schema-0").write_text(json.dumps(schema))
        with raises_named("LAKE.UNSUPPORTED", "VARIANT in the column extra"):
            engine.rows("FROM paimon.db.t")
        assert engine.value("SELECT sum(v) FROM paimon.db.t") == 19

    @pytest.mark.parametrize(
        ("value", "new_type"),
        [
            ("'abcdef'", "VARCHAR(3)"),
            ("['abcdef']", {"type": "ARRAY", "element": "VARCHAR(3)"}),
            ("'12'", "INT"),
            ("1.25::DECIMAL(9, 2)", "INT"),
            ("TIMESTAMP '2026-01-01 00:00:00.5'", "TIMESTAMP(0)"),
            ("TIMESTAMP '2026-01-01'", "TIMESTAMP(6) WITH LOCAL TIME ZONE"),
        ],
    )
    def test_a_change_of_type_that_changes_values(self, engine, pypaimon, value, new_type):
        pypaimon.create("t", ROWS.format(0, 1, value))
        schema = json.loads((pypaimon.location("t") / "schema/schema-0").read_text())
        schema["fields"][1]["type"] = new_type
        (pypaimon.location("t") / "schema/schema-1").write_text(json.dumps(schema | {"id": 1}))
        with raises_named("LAKE.UNSUPPORTED", " v"):
            engine.rows("FROM paimon.db.t")

    def test_a_fallback_branch_that_cannot_stand_in(self, engine, pypaimon, keyed):
        pypaimon.table("t").create_tag("latest")
        pypaimon.catalog.create_branch("db.t", "other", "latest")
        set_options(keyed, {"scan.fallback-branch": "other"})
        with raises_named("LAKE.UNSUPPORTED", "a fallback branch in an incremental read"):
            engine.rows(f"FROM {pypaimon.scan('t', 'incremental_from := 0')}")
        pypaimon.catalog.alter_table("db.t", [SchemaChange.rename_column("v", "w")])
        with raises_named("LAKE.UNSUPPORTED", "other columns in its fallback branch other"):
            engine.rows("FROM paimon.db.t")

    def test_what_is_not_there(self, engine, keyed):
        with raises_named("LAKE.NOT_FOUND", "Paimon table"):
            engine.rows(f"FROM read_paimon({literal(keyed.parent)})")
        with raises_named("LAKE.NOT_FOUND", "$position_deletes"):
            engine.rows('FROM paimon.db."t$position_deletes"')

    @pytest.mark.parametrize(
        "pattern", ["schema/schema-0", "snapshot/snapshot-3", "manifest/manifest-[!l]*", "bucket-0/*"]
    )
    def test_a_file_that_is_cut_short(self, engine, keyed, pattern):
        file = min(keyed.glob(pattern))
        file.write_bytes(file.read_bytes()[:-9])
        with raises_named("LAKE.DAMAGED", file.name):
            engine.rows("FROM paimon.db.t")

    def test_a_missing_data_file(self, engine, keyed):
        file = min(keyed.glob("bucket-0/*"))
        file.unlink()
        with raises_named("LAKE.UNREADABLE", file.name):
            engine.rows("FROM paimon.db.t")

    @pytest.mark.parametrize(
        ("change", "cause"),
        [
            (lambda rows: rows.take([1, 0]), "out of order"),
            (lambda rows: rows.take([0, 0]), "keys repeat"),
            (lambda rows: rows.drop_columns("_SEQUENCE_NUMBER"), "lacks the column _SEQUENCE_NUMBER"),
        ],
    )
    def test_a_data_file_that_cannot_be_merged(self, engine, keyed, change, cause):
        file = min(keyed.glob("bucket-0/*"))
        pq.write_table(change(pq.read_table(file)), file)
        with raises_named("LAKE.DAMAGED", file.name, cause):
            engine.rows("FROM paimon.db.t")
