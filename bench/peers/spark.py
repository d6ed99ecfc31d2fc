"""Structured Streaming, with Spark's JDBC join or a join by hand."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench.main_job import CUSTOMERS, EVENTS_PER_FILE
from bench.workload import check_enriched
from testbed.postgres import PASSWORD, USER, Postgres
from testbed.server import HOST, ROOT
from testbed.spark_cluster import spark_session

EVENT_FIELDS = "event_id long, customer_id long, amount double, ts timestamp, sku string"
CORES = os.cpu_count() or 1

type Enrich = Callable[[Any], Any]


@contextlib.contextmanager
def session() -> Iterator[Any]:
    settings = {
        "spark.driver.memory": "4g",
        "spark.driver.extraClassPath": f"{os.environ['KEYJOIN_PEER_JARS']}/*",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.executorEnv.PYTHONPATH": f"{ROOT}{os.pathsep}{os.environ['PYTHONPATH']}",
        "spark.sql.files.openCostInBytes": "0",
        "spark.sql.shuffle.partitions": str(CORES),
        # One Arrow batch for each task, so that the join by hand deduplicates as widely as it can.
        "spark.sql.execution.arrow.maxRecordsPerBatch": "0",
    }
    with spark_session(f"local[{CORES}]", settings) as spark:
        spark.sparkContext.setLogLevel("ERROR")
        yield spark


def jdbc_join(spark: Any, postgres: Postgres) -> Enrich:  # noqa: ANN401
    table = spark.read.options(fetchsize=10_000, driver="org.postgresql.Driver", user=USER, password=PASSWORD).jdbc(
        f"jdbc:postgresql://{HOST}:{postgres.port}/postgres?sslmode=disable", "customers", "id", 1, CUSTOMERS, CORES
    )
    return lambda events: events.hint("shuffle_hash").join(table, events.customer_id == table.id, "left").drop("id")


def join_by_hand(postgres: Postgres) -> Enrich:
    from bench.peers.spark_by_hand import enrich

    url = postgres.url()
    fields = f"{EVENT_FIELDS}, name string, tier string, score double"
    return lambda events: events.mapInArrow(lambda batches: enrich(url, batches), fields)


def rows_per_second(spark: Any, enrich: Enrich, files: list[Path], files_per_batch: int = 1) -> float:  # noqa: ANN401
    """By Spark's own clock, and without the first batch unless that is the only one. The JVM should be warm."""
    scratch = files[0].parent.with_name("spark")
    reader = spark.readStream.schema(EVENT_FIELDS).option("maxFilesPerTrigger", files_per_batch)
    events = reader.option("pathGlobFilter", "{" + ",".join(file.name for file in files) + "}").json(
        str(files[0].parent)
    )
    writer = enrich(events).writeStream.option("checkpointLocation", str(scratch / "state"))
    query = writer.trigger(availableNow=True).start(str(scratch / "out"))
    query.awaitTermination()
    check_enriched(f"read_parquet('{scratch}/out/*.parquet')", len(files) * EVENTS_PER_FILE, CUSTOMERS)
    shutil.rmtree(scratch)
    batches = query.recentProgress[1:] or query.recentProgress
    milliseconds: int = sum(batch["durationMs"]["triggerExecution"] for batch in batches)
    return 1000 * len(batches) * files_per_batch * EVENTS_PER_FILE / milliseconds
