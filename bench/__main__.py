"""Usage: make bench [BENCH_ARGS='--rounds 3 postgres']"""

import argparse
import sys
from collections.abc import Callable

from bench import (
    event_time,
    iceberg_scan,
    kafka_lookup,
    lake_lookup,
    live,
    long_runs,
    messages,
    paimon_scan,
    postgres_lookup,
    redis_lookup,
    scaling,
    shapes,
    sinks,
    spark_lookup,
    tpcds,
)
from bench.measure import Target
from bench.peers import compare

BENCHMARKS: dict[str, Callable[[int], list[Target]]] = {
    "live": live.run,
    "postgres": postgres_lookup.run,
    "engines": compare.run,
    "sinks": sinks.run,
    "iceberg-sink": sinks.run_iceberg,
    "shapes": shapes.run,
    "event-time": event_time.run,
    "scaling": scaling.run,
    "many-files": long_runs.run_files,
    "many-batches": long_runs.run_batches,
    "redis": redis_lookup.run,
    "cache": lambda rounds: kafka_lookup.run(rounds, kafka_lookup.measure_cache),
    "latency": lambda rounds: kafka_lookup.run(rounds, kafka_lookup.measure_latency),
    "messages": messages.run,
    "spark": spark_lookup.run,
    "tpcds": tpcds.run,
    "iceberg": iceberg_scan.run,
    "paimon": paimon_scan.run,
    "lake-lookup": lake_lookup.run,
}
DEFAULT_ROUNDS = 5
# Those that come near their targets need more rounds for a steady median. Long rounds are fewer.
ROUNDS = {"cache": 21, "messages": 15, "iceberg": 9, "lake-lookup": 9, "scaling": 3, "spark": 6}


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument("names", nargs="*", choices=BENCHMARKS, help="all of them by default")
    parser.add_argument("--rounds", type=int, help="how often each program is timed; each benchmark has a default")
    arguments = parser.parse_args()
    misses: list[str] = []
    for name in arguments.names or BENCHMARKS:
        rounds = arguments.rounds or ROUNDS.get(name, DEFAULT_ROUNDS)
        print(f"\n== {name}", flush=True)
        targets = BENCHMARKS[name](rounds)
        # The whole takes over an hour, so results are shown as they come and survive a later failure.
        print("", *targets, sep="\n", flush=True)
        misses += [f"{name}: {target}" for target in targets if not target.is_met]
    if misses:
        print("\n== Missed targets", *misses, sep="\n")
    return 1 if misses else 0


sys.exit(main())
