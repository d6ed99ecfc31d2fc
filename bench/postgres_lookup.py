"""The main job against its floor, with the cache on, and with a distant database."""

import contextlib
import statistics
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

import duckdb

from bench.main_job import CUSTOMERS, DISTRIBUTIONS, EVENTS, customers_server, event_files, event_folder, time_keyjoin
from bench.measure import Run, Target, program, run_process, spread
from bench.workload import ENRICHED, EVENT_COLUMNS, key_sql
from testbed.postgres import Postgres

CACHE = "cache_ttl '1h', cache_misses true"
ROUND_TRIP_MS = 5
REQUEST_SIZES = (512, 2048, 8192, 32768)


def write_floor_keys(folder: Path) -> int:
    """Each batch's distinct keys, sorted. Returns how many of them have a customer."""
    matches = 0
    with (folder / "keys").open("wb") as output:
        for file in event_files(folder):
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


@contextlib.contextmanager
def distant_url(postgres: Postgres) -> Iterator[str]:
    command = [str(program("delay_proxy")), str(postgres.port), str(ROUND_TRIP_MS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as proxy:
        try:
            yield postgres.url(port=int(proxy.stdout.readline() if proxy.stdout else ""))
        finally:
            proxy.kill()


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
    if rows != EVENTS or wrong:
        raise RuntimeError(f"{wrong} of {rows} rows differ from PostgreSQL's own join")


def measure(postgres: Postgres, distant: str, folder: Path, distribution: str, rounds: int) -> list[Target]:
    matches = write_floor_keys(folder)
    join_in_postgres(postgres, folder)
    time_fetch(postgres, folder, REQUEST_SIZES[-1], matches)  # warms PostgreSQL's buffers
    best_size = min(REQUEST_SIZES, key=lambda size: min(time_fetch(postgres, folder, size, matches) for _ in range(2)))
    cases = {"keyjoin": (postgres.url(), ""), "distant": (distant, "")}
    if distribution == "skewed":
        cases["cached"] = (postgres.url(), CACHE)
    fetches, copies = [], []
    runs: dict[str, list[Run]] = {name: [] for name in cases}
    for _ in range(rounds):  # in turns, so that a noisy spell slows them all
        fetches.append(time_fetch(postgres, folder, best_size, matches))
        copies.append(time_copy(folder))
        for name, (url, options) in cases.items():
            runs[name].append(time_keyjoin(url, folder, options))
            check_rows(folder)
    floor = statistics.median(fetches) + statistics.median(copies)
    seconds = {name: statistics.median(run.seconds for run in each) for name, each in runs.items()}
    peak_mb = {name: max(run.peak_mb for run in each) for name, each in runs.items()}
    print(f"\nFiles to PostgreSQL lookup to Parquet, {distribution} keys; medians of {rounds} rounds")
    print(f"  bare libpq client   {spread(fetches)}, at {best_size} keys a request")
    print(f"  DuckDB copy         {spread(copies)}")
    print(f"  floor               {floor:.2f} s, {EVENTS / floor:,.0f} rows/s")
    for name, each in runs.items():
        cpu = statistics.median(run.cpu_seconds for run in each)
        rest = f"{EVENTS / seconds[name]:,.0f} rows/s, {cpu:.2f} s of its own CPU, {peak_mb[name]:.0f} MB"
        print(f"  {name:19} {spread([run.seconds for run in each])}, {rest}")
    print("  every row equals PostgreSQL's own join, in order", flush=True)
    subject = f"PostgreSQL lookup, {distribution} keys"
    kept_rate = seconds["keyjoin"] / seconds["distant"]
    targets = [
        Target(f"{subject}, time over the floor", seconds["keyjoin"] / floor, 1.1),
        Target(f"{subject}, peak MB", peak_mb["keyjoin"], 400),
        Target(f"{subject}, share of the rate kept at a round trip of {ROUND_TRIP_MS} ms", kept_rate, 0.8, False),
    ]
    if "cached" in cases:
        targets.append(Target(f"{subject} with the cache, time over the floor", seconds["cached"] / floor, 1))
    return targets


def run(rounds: int) -> list[Target]:
    targets = []
    with customers_server() as postgres, distant_url(postgres) as distant:
        for distribution in DISTRIBUTIONS:
            with event_folder(key_sql(distribution, CUSTOMERS)) as folder:
                targets += measure(postgres, distant, folder, distribution, rounds)
    return targets
