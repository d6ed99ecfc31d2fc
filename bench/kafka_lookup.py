"""Kafka with a PostgreSQL lookup: the cost of a join that a warm cache answers, and latency from topic to topic."""

import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import duckdb
from confluent_kafka import Producer

from bench.measure import Target, program, run_process, spread
from bench.workload import ENRICHED, EVENT_COLUMNS, create_customers, events_sql
from testbed.kafka import Kafka
from testbed.postgres import Postgres

CUSTOMERS = 100_000
EVENTS = 4_000_000
EVENTS_PER_SECOND = 10_000
WARM_UP_SECONDS = 5
LATENCY_SECONDS = 15


def events_view(kafka: Kafka, topic: str) -> str:
    return (
        f"CREATE OR REPLACE VIEW events AS FROM stream_kafka('{kafka.brokers}', '{topic}', columns = {EVENT_COLUMNS});"
    )


def fill_topic(kafka: Kafka) -> str:
    topic = kafka.create_topic(2)
    producer = Producer({"bootstrap.servers": kafka.brokers, "queue.buffering.max.messages": 0, "log_level": 0})
    events = duckdb.execute(
        f"SELECT to_json(e) FROM ({events_sql(0, EVENTS, f'1 + (hash(i) % {CUSTOMERS})::BIGINT')}) e"
    )
    while rows := events.fetchmany(100_000):
        for (event,) in rows:
            producer.produce(topic, event)
        producer.flush()
    return topic


def time_to_parquet(kafka: Kafka, topic: str, postgres: Postgres, folder: Path, query: str) -> float:
    """The pipeline alone, after a query that has filled the cache."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    script = f"""
        ATTACH '{postgres.url()}' AS db (TYPE lookup, CACHE_TTL '1h');
        CREATE VIEW events AS SELECT id AS customer_id FROM stream_files('customers.parquet');
        CREATE TABLE warm AS {ENRICHED};
        {events_view(kafka, topic)}
        SET VARIABLE started = epoch_us(now());
        CREATE PIPELINE p INTO 'out' WITH (trigger = 'available_now') AS {query};
        SELECT (epoch_us(now()) - getvariable('started')) / 1e6, output_rows,
               coalesce(metrics['lookup.keys'], 0), coalesce(match_rate, 1)
        FROM keyjoin_pipelines()"""
    seconds, *counts = run_process(
        program("keyjoin"), "sql", "--format", "csv", "--no-header", script, cwd=folder
    ).output.split(",")
    if list(map(float, counts)) != [EVENTS, 0, 1]:
        raise RuntimeError(f"the rows, keys sent and match rate are {counts}")
    return float(seconds)


def measure_cache(kafka: Kafka, postgres: Postgres, folder: Path, rounds: int) -> Target:
    topic = fill_topic(kafka)
    duckdb.execute(f"COPY (FROM range(1, {CUSTOMERS + 1}) t(id)) TO '{folder}/customers.parquet'")
    times = [
        [time_to_parquet(kafka, topic, postgres, folder, query) for query in ("FROM events", ENRICHED)]
        for _ in range(rounds + 1)
    ]
    plain, joined = zip(*times[1:], strict=True)  # the first round warms the broker up
    print(f"\nKafka JSON to Parquet, {EVENTS:,} events over {CUSTOMERS:,} cached keys; medians of {rounds} rounds")
    for name, seconds in (("without the join", plain), ("with the join", joined)):
        print(f"  {name:19} {spread(seconds)}, {EVENTS / statistics.median(seconds):,.0f} rows/s", flush=True)
    return Target(
        "Kafka with a warm cache, time over that without the join",
        statistics.median(joined) / statistics.median(plain),
        1.3,
    )


def latencies_ms(kafka: Kafka, postgres: Postgres, folder: Path, is_bare: bool) -> Sequence[float]:
    source, sink = kafka.create_topic(), kafka.create_topic()
    (folder / "job.sql").write_text(f"""
        ATTACH '{postgres.url()}' AS db (TYPE lookup); {events_view(kafka, source)}
        CREATE PIPELINE p INTO 'kafka://{kafka.brokers}/{sink}' WITH (checkpoint = '{sink}') AS {ENRICHED}""")
    command = (
        [str(program("floor_kafka_copy")), kafka.brokers, source, sink]
        if is_bare
        else [str(program("keyjoin")), "run", "job.sql"]
    )
    load = map(str, (EVENTS_PER_SECOND, WARM_UP_SECONDS, LATENCY_SECONDS, CUSTOMERS))
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as copier:
        try:
            return [
                float(word)
                for word in run_process(program("kafka_latency"), kafka.brokers, source, sink, *load).output.split()
            ]
        finally:
            copier.terminate()


def measure_latency(kafka: Kafka, postgres: Postgres, folder: Path, rounds: int) -> Target:
    results = [[latencies_ms(kafka, postgres, folder, is_bare) for is_bare in (True, False)] for _ in range(rounds + 1)]
    print(f"\nKafka to Kafka at {EVENTS_PER_SECOND:,} events/s; medians of {rounds} rounds of {LATENCY_SECONDS} s")
    tails = []
    for name, runs in zip(("bare copy loop", "keyjoin, with lookup"), zip(*results[1:], strict=True), strict=True):
        print(
            f"  {name:20} p50 {spread([p50 for p50, _ in runs], 'ms')}, p99 {spread([p99 for _, p99 in runs], 'ms')}",
            flush=True,
        )
        tails.append(statistics.median(p99 for _, p99 in runs))
    return Target("Kafka to Kafka, p99 latency over the bare loop's", tails[1] / tails[0], 3)


def run(rounds: int, measure: Callable[[Kafka, Postgres, Path, int], Target]) -> list[Target]:
    with Kafka(starts_quickly=False) as kafka, Postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        create_customers(postgres, CUSTOMERS)
        return [measure(kafka, postgres, Path(folder), rounds)]
