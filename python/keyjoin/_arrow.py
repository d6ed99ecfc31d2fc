"""Hands Arrow data to the extension, without a copy."""

import ctypes
import functools
import itertools
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import pyarrow as pa

from keyjoin._files import extension_path

_IDLE_SECONDS = 0.05
# One thread reads each batch, so a table's are cut to DuckDB's row group.
_BATCH_ROWS = 122_880


class ArrowTable(Protocol):
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


@functools.cache
def _offer_capsule() -> Callable[[object], int]:
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    take_over = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(
        ("keyjoin_offer_arrow_stream", ctypes.CDLL(str(extension_path())))
    )
    return lambda capsule: int(take_over(pointer_of(capsule, b"arrow_array_stream")))


def _columns(schema: pa.Schema) -> list[tuple[str, pa.DataType]]:
    return [(field.name, field.type) for field in schema]


def _never_blocking(batches: Iterator[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Gives an empty batch while the iterator waits, so that its reader can be stopped. It reads one batch ahead."""
    requests: queue.SimpleQueue[bool] = queue.SimpleQueue()
    answers: queue.SimpleQueue[pa.RecordBatch | BaseException] = queue.SimpleQueue()

    def answer_requests() -> None:
        try:
            while requests.get():
                answers.put(next(batches))
        except BaseException as end:
            answers.put(end)

    threading.Thread(target=answer_requests, name="keyjoin stream", daemon=True).start()
    try:
        requests.put(True)
        while True:
            try:
                answer = answers.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                yield pa.RecordBatch.from_pylist([], schema=schema)
                continue
            if isinstance(answer, StopIteration):
                return
            if isinstance(answer, BaseException):
                raise answer
            # Older pyarrow does not check, and the reader would take the buffers for another type's.
            if isinstance(answer, pa.RecordBatch) and _columns(answer.schema) != _columns(schema):
                raise TypeError(f"A batch has {_columns(answer.schema)}, and the schema has {_columns(schema)}.")
            yield answer
            requests.put(True)
    finally:
        requests.put(False)


def offer(data: ArrowTable | Iterable[pa.RecordBatch], schema: pa.Schema | None) -> tuple[int, bool]:
    """The ticket for keyjoin_register_stream, and whether the data can be read more than once."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        data = pa.Table.from_pandas(data, schema=schema, preserve_index=False)
    if isinstance(data, pa.Table):
        data = pa.Table.from_batches(data.to_batches(_BATCH_ROWS), data.schema)
    if isinstance(data, pa.RecordBatchReader):
        schema = data.schema
    elif hasattr(data, "__arrow_c_stream__"):
        return _offer_capsule()(data.__arrow_c_stream__()), True
    batches = iter(data)
    if schema is None:
        first = next(batches, None)
        if not isinstance(first, pa.RecordBatch):
            raise TypeError(
                "A stream is an Arrow table, a DataFrame, or record batches. With no batch it needs a schema."
            )
        schema, batches = first.schema, itertools.chain([first], batches)
    reader = pa.RecordBatchReader.from_batches(schema, _never_blocking(batches, schema))
    return _offer_capsule()(reader.__arrow_c_stream__()), False
