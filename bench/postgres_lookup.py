"""The main job: JSON files, left-joined to 10 million PostgreSQL rows, into Parquet, with checkpoints."""

import shutil
import statistics
import struct
import tempfile
from pathlib import Path

import duckdb

from bench.measure import Run, Target, program, run_process, spread
from bench.workload import ENRICHED, EVENT_COLUMNS, create_customers, key_sql, write_event_files
from testbed.postgres import Postgres

CUSTOMERS = 10_000_000
FILES = 20
EVENTS_PER_FILE = 100_000
REQUEST_SIZES = (512, 2048, 8192, 32768)


def write_floor_keys(folder: Path) -> int:
    """Each batch's distinct keys, sorted. Returns how many of them have a customer."""
    matches = 0
    with (folder / "keys").open("wb") as output:
        for file in sorted((folder / "events").iterdir()):
            [(keys,)] = duckdb.execute(
                "SELECT list_sort(list(DISTINCT customer_id)) FROM read_json(?)", [str(file)]
            ).fetchall()
            output.write(struct.pack(f"<{len(keys) + 1}q", len(keys), *keys))
            matches += sum(key <= CUSTOMERS for key in keys)
    return matches


def time_fetch(postgres: Postgres, folder: Path, request_size: int, expected_rows: int) -> float:
    seconds, rows = run_process(
        program("floor_postgres"), postgres.url(), folder / "keys", str(request_size)
    ).output.split()
    if int(rows) != expected_rows:
        raise RuntimeError(f"the bare client got {rows} rows, not {expected_rows}")
    return float(seconds)


def time_copy(folder: Path) -> float:
    """DuckDB's own reader and writer, with our sink's options. Without start-up, which favours the floor."""
    script = (
        "SET VARIABLE started = epoch_us(now());"
        f"COPY (FROM read_json('events/*.json', format = 'newline_delimited', columns = {EVENT_COLUMNS})) "
        " TO 'copy.parquet' (DICTIONARY_SIZE_LIMIT 8192);"
        "SELECT (epoch_us(now()) - getvariable('started')) / 1e6"
    )
    (folder / "copy.parquet").unlink(missing_ok=True)
    return float(run_process(program("keyjoin"), "sql", "--no-header", script, cwd=folder).output)


def time_keyjoin(postgres: Postgres, folder: Path) -> Run:
    for name in ("out", "state"):
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / "job.sql").write_text(f"""
        ATTACH '{postgres.url()}' AS db (TYPE lookup);
        CREATE VIEW events AS FROM stream_files('events/*.json', columns = {EVENT_COLUMNS}, max_files_per_batch = 1);
        CREATE PIPELINE enrich INTO 'out' WITH (checkpoint = 'state', trigger = 'available_now') AS {ENRICHED};""")
    return run_process(program("keyjoin"), "run", "job.sql", cwd=folder)


def join_in_postgres(postgres: Postgres, folder: Path) -> None:
    """Writes expected.csv: PostgreSQL's own join of the same events, in their order."""
    duckdb.execute(
        f"COPY (FROM read_json('{folder}/events/*.json', columns = {EVENT_COLUMNS})) TO '{folder}/events.csv'"
    )
    with postgres.connect() as connection, connection.cursor() as cursor:
        cursor.execute(
            "CREATE TEMP TABLE events (event_id bigint, customer_id bigint, amount float8, ts timestamp, sku text)"
        )
        with cursor.copy("COPY events FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write((folder / "events.csv").read_bytes())
        query = ENRICHED.replace("db.", "") + " ORDER BY event_id"
        with (
            cursor.copy(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)".encode()) as copy,
            (folder / "expected.csv").open("wb") as file,
        ):
            file.writelines(copy)


def check_rows(folder: Path) -> None:
    [(rows, wrong)] = duckdb.execute(f"""
        SELECT count(*), count(*) FILTER (actual IS DISTINCT FROM expected)
        FROM read_parquet('{folder}/out/*.parquet') actual
        POSITIONAL JOIN read_csv('{folder}/expected.csv') expected""").fetchall()
    if rows != FILES * EVENTS_PER_FILE or wrong:
        raise RuntimeError(f"{wrong} of {rows} rows differ from PostgreSQL's own join")


def measure(postgres: Postgres, folder: Path, distribution: str, rounds: int) -> list[Target]:
    write_event_files(folder / "events", FILES, EVENTS_PER_FILE, key_sql(distribution, CUSTOMERS))
    matches = write_floor_keys(folder)
    join_in_postgres(postgres, folder)
    time_fetch(postgres, folder, REQUEST_SIZES[-1], matches)  # warms PostgreSQL's buffers
    best_size = min(REQUEST_SIZES, key=lambda size: min(time_fetch(postgres, folder, size, matches) for _ in range(2)))
    fetches, copies, runs = [], [], []
    for _ in range(rounds):  # in turns, so that a noisy spell slows all three
        fetches.append(time_fetch(postgres, folder, best_size, matches))
        copies.append(time_copy(folder))
        runs.append(time_keyjoin(postgres, folder))
        check_rows(folder)
    floor = statistics.median(fetches) + statistics.median(copies)
    seconds = statistics.median(run.seconds for run in runs)
    events = FILES * EVENTS_PER_FILE
    print(f"\nFiles to PostgreSQL lookup to Parquet, {distribution} keys; medians of {rounds} rounds")
    print(f"  bare libpq client   {spread(fetches)}, at {best_size} keys a request")
    print(f"  DuckDB copy         {spread(copies)}")
    print(f"  floor               {floor:.2f} s, {events / floor:,.0f} rows/s")
    print(f"  keyjoin             {spread([run.seconds for run in runs])}, {events / seconds:,.0f} rows/s")
    print(f"  keyjoin's own CPU   {spread([run.cpu_seconds for run in runs])}")
    print("  every row equals PostgreSQL's own join, in order", flush=True)
    return [
        Target(f"PostgreSQL lookup, {distribution} keys, time over the floor", seconds / floor, 1.3),
        Target(f"PostgreSQL lookup, {distribution} keys, peak MB", max(run.peak_mb for run in runs), 400),
    ]


def run(rounds: int) -> list[Target]:
    targets = []
    with Postgres(shared_buffers="2GB", maintenance_work_mem="512MB") as postgres:
        create_customers(postgres, CUSTOMERS)
        for distribution in ("uniform", "skewed"):
            with tempfile.TemporaryDirectory() as folder:
                targets += measure(postgres, Path(folder), distribution, rounds)
    return targets
