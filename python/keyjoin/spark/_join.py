"""The join as SQL, and the function that runs it in a Python worker. Neither needs Spark."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa

from keyjoin._connection import Connection, connect
from keyjoin._sql import identifier
from keyjoin.spark._worker import prepare_for_next_task

_JOIN_TYPES = {"inner": "INNER", "left": "LEFT", "leftouter": "LEFT"}
_JOIN_TYPES |= {"semi": "SEMI", "leftsemi": "SEMI", "anti": "ANTI", "leftanti": "ANTI"}
# For each type that Spark lacks, one that holds all its values.
_SPARK_TYPES = {"utinyint": "SMALLINT", "usmallint": "INTEGER", "uinteger": "BIGINT", "ubigint": "DECIMAL(20, 0)"}
_SPARK_TYPES |= dict.fromkeys(["uuid", "enum", "time", "time with time zone", "interval", "bit"], "VARCHAR")
_ROW_NUMBER = "keyjoin row number"
# Spark's batches are small. Keys are deduplicated and sorted across this many of their rows, or bytes.
_WINDOW_ROWS = 250_000
_WINDOW_BYTES = 64 << 20
_OUTPUT_ROWS = 32_768


class Totals(Protocol):
    def add(self, term: Mapping[str, int]) -> None: ...


def _open(setup: str) -> Connection:
    # Spark runs a task on each core already.
    connection = connect(config={"threads": 1})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    connection.execute(setup)
    return connection


# A Python worker outlives its tasks, and keeps its pools and caches with its connections.
_worker_connection = functools.lru_cache(maxsize=16)(_open)


def _windows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    window: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        window.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= _WINDOW_ROWS or size >= _WINDOW_BYTES:
            yield pa.Table.from_batches(window)
            window, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(window)


class Join:
    """The stream's own columns are picked by row number, so they keep their exact types."""

    def __init__(self, setup: str, table: str, how: str, condition: str, options: Mapping[str, object]) -> None:
        if (kind := _JOIN_TYPES.get(how.lower().replace("_", ""))) is None:
            raise ValueError(f"A lookup join is inner, left, semi or anti, not {how!r}.")
        settings = [f"{name}={value}" for name, value in options.items()]
        if unfit := [setting for setting in settings if not re.fullmatch(r"\w+=[\w. -]+", setting)]:
            raise ValueError(f"{unfit[0]!r} is no lookup option.")
        self.setup, self.table, self.adds_columns = setup, table, kind in ("INNER", "LEFT")
        self.hint = "/*+ EXTERNAL_LOOKUP(" + ", ".join(["lookup", *map(repr, settings)]) + ") */"
        self.joined = f"keyjoin_stream AS stream {kind} JOIN {table} AS lookup ON {condition}"
        self.selected = [f"stream.{identifier(_ROW_NUMBER)}"]

    def choose_columns(
        self, stream: pa.Schema, wanted: Sequence[str] | Mapping[str, str] | None, keys: Collection[str]
    ) -> pa.Schema:
        """On the driver. It also runs the join over no rows, so that a mistake shows before any task starts."""
        if wanted and not self.adds_columns:
            raise ValueError("A semi or anti join adds no columns.")
        with _open(self.setup) as connection:
            described = connection.execute(f"DESCRIBE FROM {self.table}").fetchall()
            types = {name.lower(): connection.sqltype(kind).id for name, kind, *_ in described}
            if wanted is None:
                lower_keys = [key.lower() for key in keys]
                wanted = [name for name, *_ in described if self.adds_columns and name.lower() not in lower_keys]
            renamed = wanted if isinstance(wanted, Mapping) else {name: name for name in wanted}
            if twice := {name.lower() for name in stream.names} & {name.lower() for name in renamed.values()}:
                raise ValueError(f"Both sides have {min(twice)!r}. Rename it, or leave it out, with `columns`.")
            for name, alias in renamed.items():
                cast = _SPARK_TYPES.get(types.get(name.lower(), ""))
                self.selected.append(f"lookup.{identifier(name)}{f'::{cast}' if cast else ''} AS {identifier(alias)}")
            return self.run(connection, stream.empty_table()).read_all().schema.remove(0)

    def run(self, connection: Connection, window: pa.Table) -> pa.RecordBatchReader:
        numbers = pa.array(np.arange(window.num_rows, dtype=np.int32))
        connection.register_stream("keyjoin_stream", window.append_column(_ROW_NUMBER, numbers))
        return connection.execute(f"SELECT {self.hint} {', '.join(self.selected)} FROM {self.joined}").to_arrow_reader(
            _OUTPUT_ROWS
        )


class JoinTask:
    def __init__(self, join: Join, schema: pa.Schema, metrics: Totals | None) -> None:
        self.join, self.schema, self.metrics = join, schema, metrics
        # Spark's plan shows this, and nothing else of ours.
        self.__name__ = "keyjoin_lookup"

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        connection = _worker_connection(self.join.setup)
        for window in _windows(batches):
            whole = window.combine_chunks()
            for found in self.join.run(connection, whole):
                columns = [*whole.take(found.column(0)).columns, *found.columns[1:]]
                yield from pa.table(columns, names=self.schema.names).cast(self.schema).to_batches()
            if self.metrics is not None:
                self.metrics.add(connection.metrics())
        connection.unregister_stream("keyjoin_stream")
        prepare_for_next_task()
