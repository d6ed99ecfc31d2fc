"""Merging a Paimon primary-key table of 10 million rows on read, beside pypaimon."""

import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import duckdb
import pyarrow as pa
from pypaimon import CatalogFactory, Schema
from pypaimon.table.file_store_table import FileStoreTable

from bench.measure import Target, check, connect_with_keyjoin, program, run_process, spread, timed

ROWS = 10_000_000
BUCKETS = 4
# The first commit writes every key, and each later one replaces every n-th. Nothing is compacted.
STRIDES = [1, 7, 11, 13]
CHECKSUM = "SELECT count(*), bit_xor(hash(id, version, amount, name)) FROM {}"


def rows_sql(source: str, version: str) -> str:
    return f"""SELECT id, {version} AS version, hash(id, version) % 10000 / 4 AS amount,
               'name ' || hash(id, version) % 1000 AS name FROM {source} r(id)"""


def write_table(warehouse: Path, connection: duckdb.DuckDBPyConnection) -> FileStoreTable:
    catalog = CatalogFactory.create({"warehouse": str(warehouse)})
    catalog.create_database("db", False)
    columns = connection.sql(rows_sql("range(0)", "0")).to_arrow_table().schema
    schema = Schema.from_pyarrow_schema(columns, primary_keys=["id"], options={"bucket": str(BUCKETS)})
    catalog.create_table("db.t", schema, False)
    table = catalog.get_table("db.t")
    for stride in STRIDES:
        builder = table.new_batch_write_builder()
        writer = builder.new_write()
        writer.write_arrow(connection.sql(rows_sql(f"range(0, {ROWS}, {stride})", str(stride))).to_arrow_table())
        builder.new_commit().commit(writer.prepare_commit())
        writer.close()
    return table


def read_with_pypaimon(table: FileStoreTable) -> pa.Table:
    builder = table.new_read_builder()
    return builder.new_read().to_arrow(builder.new_scan().plan().splits())


def run(rounds: int) -> list[Target]:
    with tempfile.TemporaryDirectory() as scratch, connect_with_keyjoin() as connection:
        table = write_table(Path(scratch), connection)
        newest = " ".join(f"WHEN id % {stride} = 0 THEN {stride}" for stride in reversed(STRIDES))
        merged = rows_sql(f"range({ROWS})", f"CASE {newest} END")
        expected = connection.sql(CHECKSUM.format(f"({merged})")).fetchall()
        scan = f"read_paimon('{scratch}/db.db/t')"

        def seconds(read: Callable[[], pa.Table]) -> float:
            """Both readers end with all rows in an Arrow table, which is checked after the clock stops."""
            took = timed(lambda: connection.register("result", read()))
            check("the merged table", connection.sql(CHECKSUM.format("result")).fetchall(), expected)
            connection.unregister("result")
            return took

        ours = [seconds(lambda: connection.sql(f"FROM {scan}").to_arrow_table()) for _ in range(rounds)]
        # It takes minutes, so once has to do.
        theirs = seconds(lambda: read_with_pypaimon(table))
        streamed = run_process(program("keyjoin"), "sql", "--format", "csv", "--no-header", CHECKSUM.format(scan))
        check("the streamed checksum", streamed.output.strip(), ",".join(map(str, expected[0])))

    records = sum(len(range(0, ROWS, stride)) for stride in STRIDES)
    print(f"Paimon, {ROWS:,} rows from {records:,} records, in {BUCKETS} buckets of {len(STRIDES)} overlapping runs")
    print(f"  read_paimon to Arrow: {spread(ours)}")
    print(f"  pypaimon to Arrow, once: {theirs:.2f} s")
    print(
        f"  keyjoin sql, a checksum of all columns, once: {streamed.seconds:.2f} s, {streamed.peak_mb:.0f} MB at most"
    )
    return [Target("Paimon: pypaimon's merge-on-read scan over ours", theirs / statistics.median(ours), 2, False)]
