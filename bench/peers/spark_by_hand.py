"""The lookup that a careful user would write for mapInArrow. As a module, it keeps its connection between tasks."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc

CUSTOMER = pa.schema({"id": pa.int64(), "name": pa.string(), "tier": pa.string(), "score": pa.float64()})


@functools.cache
def connection_to(url: str) -> psycopg.Connection[Any]:
    return psycopg.connect(url, autocommit=True, options="-c jit=off -c max_parallel_workers_per_gather=0")


def fetch(url: str, keys: pa.Array) -> pa.RecordBatch:
    # As one text, because psycopg adapts a list slowly.
    listed = "{" + ",".join(keys.cast(pa.string()).to_pylist()) + "}"
    query = f"SELECT {', '.join(CUSTOMER.names)} FROM customers WHERE id = ANY(%s::bigint[])"
    rows = connection_to(url).execute(query, [listed], binary=True, prepare=True).fetchall()
    return pa.record_batch([[row[index] for row in rows] for index in range(len(CUSTOMER))], schema=CUSTOMER)


def enrich(url: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for events in batches:
        customers = fetch(url, events["customer_id"].drop_null().unique().sort())
        added = customers.drop_columns(["id"]).take(pc.index_in(events["customer_id"], customers["id"]))
        yield pa.record_batch([*events.columns, *added.columns], names=[*events.schema.names, *added.schema.names])
