"""Planning and scanning an Iceberg table of 10,000 files, beside pyiceberg and read_parquet."""

import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import duckdb
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable

from bench.measure import Target, check, connect_with_keyjoin, spread, timed

FILES = 10_000
ROWS_PER_FILE = 2_000
COMMITS = 10
SCANS = 8
AGGREGATES = "count(*), sum(id), sum(amount), max(name), max(day)"


def write_table(folder: Path) -> str:
    """DuckDB writes the data files, and pyiceberg commits them. Returns the latest metadata file."""
    with duckdb.connect() as writer:
        rows = """SELECT range AS id, hash(range) % 10000 / 4 AS amount, 'name ' || hash(range) % 1000 AS name,
                  DATE '2026-01-01' + (range % 365)::INT AS day FROM range(?, ?)"""
        files = [str(folder / f"{index:05}.parquet") for index in range(FILES)]
        for index, file in enumerate(files):
            bounds = [index * ROWS_PER_FILE, (index + 1) * ROWS_PER_FILE]
            writer.execute(f"COPY ({rows}) TO '{file}' (FIELD_IDS {{id: 1, amount: 2, name: 3, day: 4}})", bounds)
        schema = writer.execute(rows, [0, 0]).to_arrow_table().schema
    catalog = SqlCatalog("bench", uri="sqlite:///:memory:", warehouse=f"file://{folder}")
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", schema)
    for commit in range(COMMITS):
        table.add_files(files[commit * FILES // COMMITS : (commit + 1) * FILES // COMMITS], check_duplicate_files=False)
    return table.metadata_location


def planning_seconds(connection: duckdb.DuckDBPyConnection, metadata: str, scans: int, reuses: bool) -> float:
    """The whole statement, which plans every file and then stops each scan after its first rows."""
    connection.execute(f"SET enable_external_scan_task_reuse = {reuses}")
    query = " UNION ALL ".join([f"(SELECT id >= 0 FROM read_iceberg('{metadata}') WHERE amount >= 0 LIMIT 1)"] * scans)
    seconds = timed(lambda: check("the result", connection.execute(query).fetchall(), [(True,)] * scans))
    metrics = dict(connection.execute("FROM keyjoin_metrics()").fetchall())
    check("the number of files planned", metrics["lake.ranges_planned"], FILES * (1 if reuses else scans))
    return seconds


def plan_with_pyiceberg(metadata: str) -> None:
    tasks = StaticTable.from_metadata(metadata).scan(row_filter="amount >= 0").plan_files()
    check("the number of pyiceberg's tasks", len(list(tasks)), FILES)


def run(rounds: int) -> list[Target]:
    with tempfile.TemporaryDirectory() as scratch, connect_with_keyjoin() as connection:
        metadata = write_table(Path(scratch))
        plain = f"SELECT {AGGREGATES} FROM read_parquet('{scratch}/*.parquet')"
        expected = connection.execute(plain).fetchall()

        def scan(query: str) -> float:
            return timed(lambda: check("the scan's result", connection.execute(query).fetchall(), expected))

        cases: dict[str, Callable[[], float]] = {
            "one scan": lambda: planning_seconds(connection, metadata, 1, True),
            "eight scans": lambda: planning_seconds(connection, metadata, SCANS, True),
            "eight scans, reuse off": lambda: planning_seconds(connection, metadata, SCANS, False),
            "pyiceberg": lambda: timed(lambda: plan_with_pyiceberg(metadata)),
            "read_iceberg": lambda: scan(f"SELECT {AGGREGATES} FROM read_iceberg('{metadata}')"),
            "read_parquet": lambda: scan(plain),
        }
        times: dict[str, list[float]] = {name: [] for name in cases}
        for _ in range(rounds):
            # The two short cases take turns several times, so that neither always follows a long one.
            for name in [*["one scan", "eight scans"] * 4, *cases]:
                times[name].append(1000 * cases[name]())

    print(f"Iceberg, {FILES:,} files of {ROWS_PER_FILE:,} rows")
    for name, values in times.items():
        print(f"  {name}: {spread(values, 'ms')}")
    median = {name: statistics.median(values) for name, values in times.items()}
    print(f"  eight scans over one, reuse off: {median['eight scans, reuse off'] / median['one scan']:.2f}")
    return [
        Target("Iceberg: planning eight scans over one", median["eight scans"] / median["one scan"], 1.3),
        Target("Iceberg: pyiceberg's planning over ours", median["pyiceberg"] / median["one scan"], 5, False),
        Target("Iceberg: a full scan over read_parquet", median["read_iceberg"] / median["read_parquet"], 1.2),
    ]
