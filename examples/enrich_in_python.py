"""Enriches record batches as they arrive. Run make_demo_data.py first, in the same folder."""

from collections.abc import Iterator

import pyarrow as pa

import keyjoin


def orders() -> Iterator[pa.RecordBatch]:
    for first in range(0, 3000, 1000):
        ids = range(first, first + 1000)
        yield pa.record_batch({"id": ids, "customer_id": [order % 50 for order in ids]})


with keyjoin.connect() as connection:
    connection.execute("ATTACH 'shop.db' AS shop (TYPE lookup, CACHE_TTL '1m')")
    connection.register_stream("orders", orders())
    query = "SELECT o.*, c.name FROM orders o LEFT JOIN shop.customers c ON c.id = o.customer_id"
    status = connection.start_pipeline("enrich", query, into="out/python", checkpoint="state/python").wait()
    print(f"{status.output_rows} rows in {status.batches} batches")
    print(connection.sql("FROM 'out/python/*.parquet' LIMIT 5"))
