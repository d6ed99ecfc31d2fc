"""Structured Streaming on the files-to-PostgreSQL workload: keyjoin.spark, Spark's JDBC join, and a join by hand."""

import os
import shutil
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb

from bench.measure import Target, check, spread
from bench.postgres_lookup import CUSTOMERS, EVENTS_PER_FILE
from bench.workload import create_customers, key_sql, write_event_files
from testbed.postgres import Postgres
from testbed.server import HOST, ROOT
from testbed.spark_cluster import spark_session

FILES = 20
# The JDBC join reads the whole table in each batch, so a few show its rate.
JDBC_FILES = 3
EVENTS = "event_id long, customer_id long, amount double, ts timestamp, sku string"
CORES = 2

type Enrich = Callable[[Any], Any]


def joins(spark: Any, postgres: Postgres) -> dict[str, Enrich]:  # noqa: ANN401
    from bench.spark_by_hand import enrich
    from keyjoin.spark import lookup_join

    url = postgres.url()
    with postgres.connect() as connection:
        login = {"user": connection.info.user, "password": connection.info.password}
    table = spark.read.options(fetchsize=10_000, driver="org.postgresql.Driver", **login).jdbc(
        f"jdbc:postgresql://{HOST}:{postgres.port}/postgres?sslmode=disable", "customers", "id", 1, CUSTOMERS, CORES
    )
    setup = f"ATTACH '{url}' AS db (TYPE lookup)"
    by_hand = f"{EVENTS}, name string, tier string, score double"
    return {
        "keyjoin": lambda events: lookup_join(events, "db.customers", {"customer_id": "id"}, "left", setup=setup),
        "by hand": lambda events: events.mapInArrow(lambda batches: enrich(url, batches), by_hand),
        "JDBC": lambda events: (
            events.hint("shuffle_hash").join(table, events.customer_id == table.id, "left").drop("id")
        ),
    }


def check_rows(output: Path, files: int) -> None:
    """Each customer's columns follow from its id."""
    expected = (
        f"if(customer_id <= {CUSTOMERS}, ('customer-' || customer_id, (customer_id * 7 % 1000) / 10), (NULL, NULL))"
    )
    query = (
        f"SELECT count(*), count(DISTINCT event_id), count(*) FILTER ((name, score) IS NOT DISTINCT FROM {expected})"
    )
    found = duckdb.execute(f"{query} FROM read_parquet(?)", [f"{output}/*.parquet"]).fetchone()
    check("the count of all, distinct and right rows", found, (files * EVENTS_PER_FILE,) * 3)


def rows_per_second(spark: Any, enrich: Enrich, folder: Path, files: int) -> float:  # noqa: ANN401
    """By Spark's own clock, and without the first batch."""
    reader = spark.readStream.schema(EVENTS).option("maxFilesPerTrigger", 1)
    events = reader.option("pathGlobFilter", "events-{" + ",".join(f"{i:03}" for i in range(files)) + "}.json").json(
        str(folder / "events")
    )
    writer = enrich(events).writeStream.option("checkpointLocation", str(folder / "run/state"))
    query = writer.trigger(availableNow=True).start(str(folder / "run/out"))
    query.awaitTermination()
    check_rows(folder / "run/out", files)
    shutil.rmtree(folder / "run")
    milliseconds: list[int] = [batch["durationMs"]["triggerExecution"] for batch in query.recentProgress[1:]]
    return 1000 * EVENTS_PER_FILE / statistics.mean(milliseconds)


def run(rounds: int) -> list[Target]:
    settings = {
        "spark.driver.memory": "2g",
        "spark.driver.extraClassPath": f"{os.environ['KEYJOIN_PEER_JARS']}/*",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.executorEnv.PYTHONPATH": f"{ROOT}{os.pathsep}{os.environ['PYTHONPATH']}",
        "spark.sql.files.openCostInBytes": "0",
        # One Arrow batch for each task, so that the join by hand deduplicates as widely as ours.
        "spark.sql.execution.arrow.maxRecordsPerBatch": str(EVENTS_PER_FILE),
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        Postgres(shared_buffers="2GB", maintenance_work_mem="512MB") as postgres,
        spark_session(f"local[{CORES}]", settings) as spark,
    ):
        spark.sparkContext.setLogLevel("ERROR")
        folder = Path(scratch)
        create_customers(postgres, CUSTOMERS)
        write_event_files(folder / "events", FILES, EVENTS_PER_FILE, key_sql("uniform", CUSTOMERS))
        cases = joins(spark, postgres)
        rows_per_second(spark, cases["keyjoin"], folder, FILES)  # warms the JVM for all
        rates: dict[str, list[float]] = {name: [] for name in cases}
        for _ in range(rounds):
            for name, enrich in cases.items():
                rates[name].append(
                    rows_per_second(spark, enrich, folder, JDBC_FILES if name == "JDBC" else FILES) / 1000
                )

    print("Spark, uniform keys")
    for name, values in rates.items():
        print(f"  {name}: {spread(values, 'thousand rows/s')}")
    median = {name: statistics.median(values) for name, values in rates.items()}
    return [
        Target("Spark: keyjoin's rate over the JDBC join's", median["keyjoin"] / median["JDBC"], 10, False),
        Target("Spark: keyjoin's rate over a join by hand", median["keyjoin"] / median["by hand"], 1, False),
    ]
