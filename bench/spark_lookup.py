"""The main job in Structured Streaming: keyjoin.spark, against Spark's JDBC join and a join by hand."""

import statistics

from bench.main_job import CUSTOMERS, SCANNING_FILES, customers_server, event_files, event_folder
from bench.measure import Target, spread
from bench.peers import spark as peer
from bench.workload import key_sql
from testbed.postgres import Postgres


def join_by_keyjoin(postgres: Postgres) -> peer.Enrich:
    from keyjoin.spark import lookup_join

    setup = f"ATTACH '{postgres.url()}' AS db (TYPE lookup)"
    return lambda events: lookup_join(events, "db.customers", {"customer_id": "id"}, "left", setup=setup)


def run(rounds: int) -> list[Target]:
    with customers_server() as postgres, event_folder(key_sql("uniform", CUSTOMERS)) as folder, peer.session() as spark:
        files = event_files(folder)
        cases = {
            "keyjoin": (join_by_keyjoin(postgres), files),
            "by hand": (peer.join_by_hand(postgres), files),
            "JDBC": (peer.jdbc_join(spark, postgres), files[:SCANNING_FILES]),
        }
        peer.rows_per_second(spark, *cases["keyjoin"])  # warms the JVM for all
        turns = [{name: peer.rows_per_second(spark, *case) for name, case in cases.items()} for _ in range(rounds)]

    print("\nOn Spark, uniform keys")
    for name in cases:
        print(f"  {name}: {spread([turn[name] / 1000 for turn in turns], 'thousand rows/s')}")
    median = {name: statistics.median(turn[name] for turn in turns) for name in cases}
    return [
        Target("Spark: keyjoin's rate over the JDBC join's", median["keyjoin"] / median["JDBC"], 10, False),
        Target("Spark: keyjoin's rate over a join by hand", median["keyjoin"] / median["by hand"], 1, False),
    ]
