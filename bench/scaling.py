"""The main job with ten times the events, and with a tenth of the table."""

import statistics

from bench.main_job import CUSTOMERS, EVENTS, FILES, customers_server, event_folder, time_keyjoin
from bench.measure import Target, spread
from bench.workload import key_sql
from testbed.postgres import Postgres


def more_events(postgres: Postgres, rounds: int) -> list[Target]:
    key = key_sql("uniform", CUSTOMERS)
    with event_folder(key) as few, event_folder(key, 10 * FILES) as many:
        time_keyjoin(postgres.url(), few)  # warms PostgreSQL's buffers
        turns = [[time_keyjoin(postgres.url(), folder) for folder in (few, many)] for _ in range(rounds)]
    seconds, megabytes = [], []
    for events, runs in zip((EVENTS, 10 * EVENTS), zip(*turns, strict=True), strict=True):
        times, peaks = [run.seconds for run in runs], [run.peak_mb for run in runs]
        print(f"  {events:,} events: {spread(times)}, peak {spread(peaks, 'MB')}", flush=True)
        seconds.append(statistics.median(times))
        megabytes.append(statistics.median(peaks))
    return [
        Target("Ten times the events, time", seconds[1] / seconds[0], 11),
        Target("Ten times the events, peak memory", megabytes[1] / megabytes[0], 1.2),
    ]


def larger_table(large: Postgres, rounds: int) -> Target:
    """The keys are spread over each table, and equally many are distinct, so that only the table differs."""
    tenth = CUSTOMERS // 10
    key = key_sql("uniform", tenth)
    with customers_server(tenth) as small, event_folder(key) as near, event_folder(f"10 * ({key})") as far:
        cases = [(small, near, tenth), (large, far, CUSTOMERS)]
        turns = [
            [time_keyjoin(server.url(), folder, customers=rows).cpu_seconds for server, folder, rows in cases]
            for _ in range(rounds)
        ]
    cpu = list(zip(*turns, strict=True))
    for rows, values in zip((tenth, CUSTOMERS), cpu, strict=True):
        print(f"  {rows:,} customers: keyjoin's CPU {spread([1e6 * value / EVENTS for value in values], 'µs a row')}")
    # The goal is 1. The rest allows for noise, and for names that are a digit longer.
    return Target("Ten times the table, CPU a row", statistics.median(cpu[1]) / statistics.median(cpu[0]), 1.05)


def run(rounds: int) -> list[Target]:
    print(f"\nScaling, uniform keys; medians of {rounds} rounds")
    with customers_server() as postgres:
        return [*more_events(postgres, rounds), larger_table(postgres, rounds)]
