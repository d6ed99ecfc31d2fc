"""The self-join rewrite on TPC-DS: the speed of Q95, and the results of all 99 queries."""

import importlib.metadata
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import duckdb

from bench.measure import Target, connect_with_keyjoin, spread, timed

Q95_TABLES = "web_sales,web_returns,date_dim,customer_address,web_site"
REWRITE = "SET rewrite_self_join_inequality = {}"


def queries() -> dict[str, str]:
    folder = Path(os.environ["KEYJOIN_DUCKDB_SOURCE"]) / "extension/tpcds/dsdgen/queries"
    return {file.stem: file.read_text() for file in sorted(folder.glob("*.sql"))}


def generate(folder: Path, *options: str) -> Path:
    """Writes Parquet files, and a database that holds the same tables."""
    generator = Path(str(importlib.metadata.distribution("tpcgen-cli").locate_file("bin/tpcgen-cli")))
    subprocess.run([generator, "tpcds", "parquet", "--quiet", "--output-dir", folder, *options], check=True)
    with duckdb.connect(folder / "tpcds.db") as connection:
        for file in folder.glob("*.parquet"):
            connection.execute(f"CREATE TABLE {file.stem} AS FROM '{file}'")
    return folder


def use_tables(connection: duckdb.DuckDBPyConnection, folder: Path, storage: str) -> duckdb.DuckDBPyConnection:
    if storage == "DuckDB tables":
        return connection.execute(f"ATTACH '{folder}/tpcds.db' (READ_ONLY); USE tpcds")
    for file in folder.glob("*.parquet"):
        connection.execute(f"CREATE VIEW {file.stem} AS FROM '{file}'")
    return connection


def measure_q95(folder: Path, storage: str, rounds: int) -> Target:
    query = queries()["95"]
    with (
        use_tables(duckdb.connect(), folder, storage) as stock,
        use_tables(connect_with_keyjoin(), folder, storage) as ours,
    ):
        expected = stock.execute(query).fetchall()
        for setting in (False, True):
            if ours.execute(REWRITE.format(setting)).execute(query).fetchall() != expected or not expected[0][0]:
                raise RuntimeError(f"Q95 counts no order, or differs from DuckDB's with the rewrite {setting}")
        times = [[timed(each.sql(query).fetchall) for each in (stock, ours)] for _ in range(rounds)]
    plain, rewritten = zip(*times, strict=True)
    print(f"\nTPC-DS Q95 at scale factor 10, on {storage}; medians of {rounds} rounds; each gives {expected[0]}")
    print(f"  stock DuckDB        {spread(plain)}")
    print(f"  with the rewrite    {spread([seconds * 1000 for seconds in rewritten], 'ms')}", flush=True)
    speedup = statistics.median(plain) / statistics.median(rewritten)
    return Target(f"TPC-DS Q95 on {storage}, speed over stock DuckDB's", speedup, 8, is_upper_bound=False)


def compare_all_queries(folder: Path) -> Target:
    """On one thread, so that ties under a LIMIT and sums of floats come out the same each time."""
    equal, rewritten = 0, []
    with use_tables(connect_with_keyjoin(), folder, "DuckDB tables").execute("SET threads = 1") as connection:
        for name, query in queries().items():
            plans, rows = [], []
            for setting in (False, True):
                connection.execute(REWRITE.format(setting))
                plans.append(connection.execute(f"EXPLAIN {query}").fetchall())
                rows.append(repr(connection.execute(query).fetchall()))
            equal += rows[0] == rows[1]
            rewritten += [name] * (plans[0] != plans[1])
    print(f"\nTPC-DS at scale factor 1: {equal} queries give equal rows; the plan changes for {rewritten}", flush=True)
    return Target("TPC-DS queries with equal rows, rewrite on and off", equal, 99, is_upper_bound=False)


def run(rounds: int) -> list[Target]:
    with tempfile.TemporaryDirectory() as scratch:
        large = generate(Path(scratch) / "10", "--scale-factor", "10", "--tables", Q95_TABLES)
        targets = [measure_q95(large, storage, rounds) for storage in ("DuckDB tables", "Parquet files")]
        return [*targets, compare_all_queries(generate(Path(scratch) / "1", "--scale-factor", "1"))]
