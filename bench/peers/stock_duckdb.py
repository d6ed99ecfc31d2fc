"""Stock DuckDB with its postgres extension, and a loop over the batches. It keeps no checkpoint."""

import os
import tempfile
import time
from pathlib import Path

import duckdb

from bench.main_job import CUSTOMERS, EVENTS, EVENTS_PER_FILE
from bench.workload import ENRICHED, EVENT_COLUMNS, check_enriched
from testbed.postgres import Postgres

# The extension does not pass a join's keys on to PostgreSQL, whatever the threshold. A user could paste them in.
PASTE_KEYS = """
    SET VARIABLE lookup = (
        SELECT 'SELECT * FROM customers WHERE id = ANY(''{'
            || array_to_string(list_sort(list(DISTINCT customer_id)), ',') || '}'')'
        FROM events)"""
WITH_PASTED_KEYS = ENRICHED.replace("db.customers", "postgres_query('db', getvariable('lookup'))")


def rows_per_second(postgres: Postgres, files: list[Path], files_per_batch: int, pastes_keys: bool) -> float:
    [extension] = Path(os.environ["KEYJOIN_DUCKDB_POSTGRES"]).rglob("*.duckdb_extension")
    with duckdb.connect() as connection, tempfile.TemporaryDirectory() as output:
        connection.load_extension(str(extension))
        connection.execute(f"SET dynamic_or_filter_threshold = {EVENTS}; SET enable_progress_bar = false")
        connection.execute(f"ATTACH '{postgres.url()}' AS db (TYPE postgres, READ_ONLY)")
        start = time.perf_counter()
        for first in range(0, len(files), files_per_batch):
            connection.execute(
                f"CREATE OR REPLACE TEMP TABLE events AS FROM read_json(?, columns = {EVENT_COLUMNS})",
                [list(map(str, files[first : first + files_per_batch]))],
            )
            if pastes_keys:
                connection.execute(PASTE_KEYS)
            query = WITH_PASTED_KEYS if pastes_keys else ENRICHED
            connection.execute(f"COPY ({query}) TO '{output}/{first}.parquet' (DICTIONARY_SIZE_LIMIT 8192)")
        seconds = time.perf_counter() - start
        check_enriched(f"read_parquet('{output}/*.parquet')", len(files) * EVENTS_PER_FILE, CUSTOMERS)
    return len(files) * EVENTS_PER_FILE / seconds
