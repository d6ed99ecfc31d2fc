"""Pipelines that have run for long: after 100,000 files, when idle, and over 100,000 batches."""

import contextlib
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb
from confluent_kafka import Producer

from bench.main_job import customers_server
from bench.measure import Target, check, program, run_process, timed
from bench.workload import ENRICHED, EVENT_COLUMNS, check_enriched, events_sql, key_sql
from testbed.kafka import Kafka
from testbed.postgres import Postgres

CUSTOMERS = 100_000
FILES = 100_000
BATCHES = 100_000
TIMED_BATCHES = 200
# A large folder is listed again only every few minutes, so a shorter time would miss that cost or overstate it.
IDLE_SECONDS = 300


class Pipeline:
    """A continuous `keyjoin run`, whose progress we read as it comes."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.proc = Path(f"/proc/{process.pid}")
        self.batches = 0

    def wait_for_rows(self, count: int) -> None:
        while count > 0:
            line = self.process.stderr.readline() if self.process.stderr else ""
            if not line:
                raise RuntimeError("keyjoin has ended")
            if rows := json.loads(line).get("numInputRows"):
                count -= rows
                self.batches += 1

    def cpu_seconds(self) -> float:
        user, system = (self.proc / "stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def idle_percent(self) -> float:
        before = self.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        return 100 * (self.cpu_seconds() - before) / IDLE_SECONDS

    def megabytes(self) -> float:
        return int((self.proc / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def descriptors(self) -> int:
        return len(list((self.proc / "fd").iterdir()))


def job(postgres: Postgres, source: str, options: str = "") -> str:
    return f"""
        ATTACH '{postgres.url()}' AS db (TYPE lookup);
        CREATE VIEW events AS FROM {source};
        CREATE PIPELINE p INTO 'out' WITH (checkpoint = 'state'{options}) AS {ENRICHED};"""


@contextlib.contextmanager
def running(folder: Path, sql: str) -> Iterator[Pipeline]:
    (folder / "job.sql").write_text(sql)
    command = [str(program("keyjoin")), "run", "--log-format", "json", "job.sql"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Pipeline(process)
        finally:
            process.terminate()
            process.communicate()


def json_events(count: int) -> Iterator[str]:
    rows = duckdb.execute(f"SELECT to_json(e) FROM ({events_sql(0, count, key_sql('uniform', CUSTOMERS))}) e")
    return (event for (event,) in rows.fetchall())


def add_file(folder: Path, number: int, event: str) -> None:
    (folder / "in/_next").write_text(event)
    (folder / "in/_next").rename(folder / f"in/{number:06}.json")


def batch_ms(pipeline: Pipeline, folder: Path, number: int, event: str) -> float:
    """From a file's arrival until its batch is committed."""
    add_file(folder, number, event)
    return 1000 * timed(lambda: pipeline.wait_for_rows(1))


def many_files(postgres: Postgres, scratch: Path) -> list[Target]:
    """Every file stays in the folder, which is the hard case. A new pipeline takes turns with the old one."""
    total = FILES + TIMED_BATCHES
    events = enumerate(json_events(total))
    source = f"stream_files('in/*.json', columns = {EVENT_COLUMNS})"
    folder, new_folder = scratch / "old", scratch / "new"
    for each in (folder, new_folder):
        (each / "in").mkdir(parents=True)
    with running(folder, job(postgres, source)) as old, running(new_folder, job(postgres, source)) as new:
        for group in itertools.batched(itertools.islice(events, FILES), 1000):
            for event in group:
                add_file(folder, *event)
            old.wait_for_rows(len(group))
        os.sync()
        turns = [(batch_ms(new, new_folder, *event), batch_ms(old, folder, *event)) for event in events]
        idle = old.idle_percent()
    first, last = map(statistics.median, zip(*turns, strict=True))
    once = job(postgres, source, ", trigger = 'available_now'")
    restart = run_process(program("keyjoin"), "sql", once, cwd=folder).seconds
    check_enriched(f"read_parquet('{folder}/out/*.parquet')", total, CUSTOMERS)
    print(f"\nA file's arrival to its commit: {first:.1f} ms at first, {last:.1f} ms after {FILES:,} files")
    print(f"  a run that then finds nothing new takes {restart:.2f} s, from launch to exit", flush=True)
    return [
        Target(f"A batch after {FILES:,} files, time over the first ones", last / first, 2),
        Target(f"Idle beside {FILES:,} files, per cent of a core", idle, 1),
    ]


def many_batches(postgres: Postgres, kafka: Kafka, folder: Path) -> list[Target]:
    topic = kafka.create_topic()
    producer = Producer({"bootstrap.servers": kafka.brokers, "queue.buffering.max.messages": 0, "log_level": 0})
    events = json_events(BATCHES)
    source = f"stream_kafka('{kafka.brokers}', '{topic}', columns = {EVENT_COLUMNS}, max_rows_per_batch = 1)"
    megabytes, descriptors = [], []
    with running(folder, job(postgres, source)) as pipeline:
        # In tenths, so that each sample is taken at rest, and holds no fetched records.
        for _ in range(10):
            for _ in range(BATCHES // 10):
                producer.produce(topic, next(events))
            producer.flush()
            pipeline.wait_for_rows(BATCHES // 10)
            time.sleep(1)
            megabytes.append(pipeline.megabytes())
            descriptors.append(pipeline.descriptors())
        idle = pipeline.idle_percent()
    check("the number of batches", pipeline.batches, BATCHES)
    check_enriched(f"read_parquet('{folder}/out/*.parquet')", BATCHES, CUSTOMERS)
    print(f"\nKafka to PostgreSQL lookup to Parquet, after each tenth of {BATCHES:,} batches")
    print(f"  resident MB   {' '.join(f'{value:.0f}' for value in megabytes)}")
    print(f"  descriptors   {' '.join(map(str, descriptors))}", flush=True)
    return [
        Target(f"Memory after {BATCHES:,} batches, over that after a tenth", megabytes[-1] / megabytes[0], 1.1),
        Target(f"Descriptors gained over {BATCHES:,} batches", descriptors[-1] - descriptors[0], 0),
        Target("Idle on Kafka, per cent of a core", idle, 1),
    ]


def run_files(_rounds: int) -> list[Target]:
    with customers_server(CUSTOMERS) as postgres, tempfile.TemporaryDirectory() as folder:
        return many_files(postgres, Path(folder))


def run_batches(_rounds: int) -> list[Target]:
    with customers_server(CUSTOMERS) as postgres, Kafka() as kafka, tempfile.TemporaryDirectory() as folder:
        return many_batches(postgres, kafka, Path(folder))
