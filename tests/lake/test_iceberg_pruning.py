"""Pruning may skip only files that hold no wanted row. Spark writes the tables and reads them whole."""

import random

import pytest

from tests.support.engine import literal
from tests.support.lake import check_filters

COLUMNS = ["n", "big", "price", "text", "day", "instant", "wall", "ratio"]
ROWS = """
    SELECT id, nullif(id % 23 - 11, 4), (id - 20) * 3000000000, (id - 20) * 0.35,
        element_at(array('', 'a', 'ab', 'abc', 'é', 'éé🦆', concat(repeat('z', 20), id), NULL), int(id % 8) + 1),
        DATE '1970-01-01' + int((id - 20) * 29), timestamp_micros((id - 20) * 9000000001),
        CAST(timestamp_seconds((id - 20) * 3600 * 24 * 31) AS timestamp_ntz),
        CASE id % 9 WHEN 0 THEN double('NaN') WHEN 1 THEN NULL WHEN 2 THEN -0.0D ELSE id - 20 END
    FROM range({}, {})"""
SPECS = [
    "n",
    "bucket(3, n), bucket(2, text)",
    "bucket(3, price), bucket(2, instant)",
    "bucket(3, big), bucket(2, day)",
    "truncate(4, n), truncate(2, text)",
    "truncate(100, price), years(wall)",
    "months(day), hours(instant)",
    "days(instant), ratio",
]


def random_condition(draw, values, depth=0):
    if depth < 2 and draw.random() < 0.4:
        left, right = (random_condition(draw, values, depth + 1) for _ in range(2))
        return draw.choice([f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})"])
    column = draw.choice(COLUMNS)
    first, second = draw.choices(values[column], k=2)
    forms = [f"{column} {operator} {first}" for operator in ("=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM")]
    forms += [f"{column} IN ({first}, {second})", f"{column} NOT IN ({first}, {second})", f"{column} IS NULL"]
    forms += [f"{column} BETWEEN {first} AND {second}", f"{column} IS NOT NULL", f"{column}::VARCHAR > '1'"]
    forms += [f"text LIKE {draw.choice(values['text'])} || '%'", f"instant::DATE <= {draw.choice(values['day'])}"]
    return draw.choice(forms)


@pytest.mark.parametrize("index", range(len(SPECS)), ids=SPECS)
def test_random_filters_under_two_partition_specs(ice, seed, index):
    table = f"ice.db.pruned_{index}"
    replaced = SPECS[index - 1].split("), ")[0].rstrip(")") + ")" if index != 1 else "text"
    ice.sql(f"""
        CREATE TABLE {table} (id bigint, n int, big bigint, price decimal(9, 2), text string, day date,
            instant timestamp, wall timestamp_ntz, ratio double) PARTITIONED BY ({SPECS[index]});
        INSERT INTO {table} {ROWS.format(0, 15)};
        INSERT INTO {table} {ROWS.format(15, 30)};
        ALTER TABLE {table} ADD PARTITION FIELD {replaced.replace("days(instant)", "days(wall)")};
        INSERT INTO {table} {ROWS.format(30, 40)}""")
    expected = ice.saved(f"SELECT * FROM {table}")
    values = {
        column: [
            f"{literal(text)}::{kind}" if text is not None else f"NULL::{kind}"
            for text, kind in ice.engine.rows(f"SELECT {column}::VARCHAR, typeof({column}) FROM {expected} ORDER BY id")
        ]
        for column in COLUMNS
    }
    draw = random.Random(seed + index)
    check_filters(ice.engine, table, expected, [random_condition(draw, values) for _ in range(200)])


@pytest.fixture(scope="module")
def ten_days(spark):
    """Without column bounds in `blind`, so that only its partitions can prune."""
    rows = "SELECT id, timestamp_seconds(id * 8640), 'k' || id FROM range({}, {}, 1, 1)"
    spark.sql(f"""
        CREATE TABLE ice.db.blind (id bigint, instant timestamp, name string)
        PARTITIONED BY (days(instant), bucket(4, name)) TBLPROPERTIES ('write.metadata.metrics.default' = 'none');
        INSERT INTO ice.db.blind {rows.format(0, 50)};
        INSERT INTO ice.db.blind {rows.format(50, 100)};
        CREATE TABLE ice.db.bounded (id bigint, instant timestamp, name string);
        INSERT INTO ice.db.bounded SELECT id, NULL, 'k' || id FROM range(0, 100, 1, 10)""")


@pytest.mark.usefixtures("ten_days")
class TestWorkSaved:
    def test_partitions_prune_manifests_and_files(self, ice):
        query = "SELECT id FROM ice.db.blind WHERE instant >= '1970-01-08' AND instant < '1970-01-09' AND name = 'k75'"
        assert ice.engine.column(query) == [75]
        metrics = ice.engine.metrics()
        assert (metrics["lake.manifests_read"], metrics["lake.ranges_planned"]) == (1, 1)

    @pytest.mark.parametrize(
        ("condition", "files"), [("id IN (5, 95)", 2), ("name LIKE 'k9%'", 2), ("name IS NULL", 0)]
    )
    def test_bounds_prune_files(self, ice, condition, files):
        ice.engine.rows(f"FROM ice.db.bounded WHERE {condition}")
        assert ice.engine.metrics()["lake.ranges_planned"] == files

    def test_a_joins_keys_skip_files(self, ice):
        assert ice.engine.column("SELECT name FROM ice.db.bounded JOIN (VALUES (42)) AS few(id) USING (id)") == ["k42"]


def test_count_needs_no_data_file(engine, pyiceberg):
    pyiceberg.create("t", "SELECT range AS id, range % 2 AS part FROM range(10)", partitioned_by="part")
    for file in pyiceberg.folder.rglob("*.parquet"):
        file.unlink()
    assert engine.value(f"SELECT count(*) FROM read_iceberg({pyiceberg.path('t')})") == 10
    assert engine.value(f"SELECT count(*) FROM read_iceberg({pyiceberg.path('t')}) WHERE part = 1") == 5
