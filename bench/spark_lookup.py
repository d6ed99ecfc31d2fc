"""The main job in Structured Streaming: keyjoin.spark, against Spark's JDBC join and a join by hand."""

import collections
import statistics

from bench.main_job import CUSTOMERS, SCANNING_FILES, customers_server, event_files, event_folder
from bench.measure import Target, spread
from bench.peers import spark as peer
from bench.workload import key_sql
from testbed.postgres import Postgres

WARMING_ROUNDS = 2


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
        # The JVM gets faster for several passes, and a job pays for the garbage of the one before. So each job is
        # warmed alike, and each takes every place in the order.
        order = collections.deque(cases)
        turns = []
        for _ in range(WARMING_ROUNDS + rounds):
            turns.append({name: peer.rows_per_second(spark, *cases[name]) for name in order})
            order.rotate()
        del turns[:WARMING_ROUNDS]

    print("\nOn Spark, uniform keys")
    for name in cases:
        print(f"  {name}: {spread([turn[name] / 1000 for turn in turns], 'thousand rows/s')}")
    median = {name: statistics.median(turn[name] for turn in turns) for name in cases}
    return [
        Target("Spark: keyjoin's rate over the JDBC join's", median["keyjoin"] / median["JDBC"], 10, False),
        Target("Spark: keyjoin's rate over a join by hand", median["keyjoin"] / median["by hand"], 1, False),
    ]
