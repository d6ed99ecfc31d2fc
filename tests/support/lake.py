"""Writers of lake tables, and ways to compare what we read with what they hold."""

from collections import Counter

import duckdb
import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog

from tests.support.engine import literal


def assert_same_rows(found, expected):
    """In any order, and as text, so that NaN equals NaN."""
    found, expected = Counter(map(repr, found)), Counter(map(repr, expected))
    assert found == expected, f"too many: {sorted(found - expected)[:5]}\nmissing: {sorted(expected - found)[:5]}"


def arrow(query):
    with duckdb.connect() as connection:
        return connection.sql(query).to_arrow_table()


def plans(engine, query):
    """The query's rows, how many plans it built, and how many it reused."""
    rows = engine.rows(query)
    metrics = engine.metrics()
    return rows, metrics["lake.plans_built"], metrics["lake.plans_reused"]


def check_filters(engine, table, expected, filters):
    """Each filter must keep the same rows of `table` as of `expected`, which nothing prunes."""
    engine.rows(f"CREATE OR REPLACE TEMP TABLE unpruned AS FROM {expected}")
    for condition in filters:
        wanted = engine.column(f"SELECT id FROM (SELECT id, ({condition}) AS keep FROM unpruned OFFSET 0) WHERE keep")
        assert sorted(engine.column(f"SELECT id FROM {table} WHERE {condition}")) == sorted(wanted), condition


class SparkOracle:
    def __init__(self, spark, engine, folder):
        self.spark, self.engine, self.folder = spark, engine, folder
        self.sql = spark.sql

    def saved(self, query):
        return f"read_parquet({literal(self.spark.save(query))})"

    def rows(self, query):
        return self.engine.rows(f"FROM {self.saved(query)}")

    def check(self, ours, theirs=None):
        """Both are what follows FROM. Also checks COUNT, which takes another way. Returns the number of rows."""
        expected = self.saved(f"SELECT * FROM {theirs or ours}")
        describe = "SELECT lower(column_name), column_type FROM (DESCRIBE FROM {})"
        assert self.engine.rows(describe.format(ours)) == self.engine.rows(describe.format(expected))
        rows = self.engine.rows(f"FROM {expected}")
        assert_same_rows(self.engine.rows(f"FROM {ours}"), rows)
        assert self.engine.value(f"SELECT count(*) FROM {ours}") == len(rows)
        return len(rows)


class PyIceberg:
    """A second writer, which needs no JVM. The table `t` is in `<folder>/db/t`."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self.catalog = SqlCatalog("tests", uri="sqlite:///:memory:", warehouse=f"file://{folder}")
        self.catalog.create_namespace("db")

    def create(self, name, *queries, partitioned_by=None):
        """Appends each query's rows in a commit of its own."""
        batches = [arrow(query) for query in queries]
        table = self.catalog.create_table(f"db.{name}", pa.schema(batches[0].schema))
        if partitioned_by:
            with table.update_spec() as spec:
                spec.add_identity(partitioned_by)
        for batch in batches:
            table.append(batch)
        return table

    def path(self, name):
        return literal(self.folder / "db" / name)
