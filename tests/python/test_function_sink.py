"""`into=` a function, and functions inside a pipeline's query."""

import contextlib
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import keyjoin
from tests.support.checkpoints import place_in
from tests.support.engine import raises_named
from tests.support.jobs import EVENTS, add_events
from tests.support.kafka import kafka_stream, send
from tests.support.timed_events import PER_MINUTE, add_seconds, timed_stream


def batches_of(query, fails_on=None, setup="", **options):
    """Each call's batch number and last column, in a connection of its own."""
    calls = []

    def take(rows, batch):
        calls.append((batch, sorted(rows.columns[-1].to_pylist())))
        if batch == fails_on:
            raise ValueError("no room")

    failure = raises_named("SINK.FUNCTION_FAILED", f"batch {fails_on}", "ValueError: no room", Path(__file__).name)
    with keyjoin.connect() as connection, failure if fails_on else contextlib.nullcontext():
        connection.execute(f"SELECT 1; {setup}")
        connection.start_pipeline("p", query, take, **{"checkpoint": "state", "trigger": "available_now"} | options)
    return calls


@pytest.mark.parametrize("place", ["folder", "postgres", "s3"])
def test_a_failed_batch_comes_again_with_its_number_and_its_files(request, place):
    options = {}
    if place != "folder":
        store = request.getfixturevalue(place)
        options = {"setup": store.attach_sql("db"), "checkpoint": None} | place_in(store, "db").options("p")
    query = "FROM stream_files('in/*.json', columns = {id: 'BIGINT'})"
    add_events("m", [1])
    assert batches_of(query, **options) == [(1, [1])]
    add_events("n", [2])
    assert batches_of(query, fails_on=2, **options) == [(2, [2])]
    add_events("a", [3])
    assert batches_of(query, fails_on=2, **options) == [(2, [2])]
    assert batches_of(query, **options) == [(2, [2]), (3, [3])]
    assert batches_of(query, **options) == []


def test_a_batch_of_kafka_comes_again_whatever_its_size_is_now(kafka):
    topic = kafka.create_topic(2)
    send(kafka, topic, [1, 2], 0)
    send(kafka, topic, [3], 1)
    assert batches_of(f"FROM {kafka_stream(kafka.brokers, topic)}", fails_on=1) == [(1, [1, 2, 3])]
    send(kafka, topic, [4, 5], 1)
    smaller = kafka_stream(kafka.brokers, topic, "max_rows_per_batch = 1")
    assert batches_of(f"FROM {smaller}") == [(1, [1, 2, 3]), (2, [4]), (3, [5])]


def test_a_batch_that_only_closed_windows_comes_again():
    query = PER_MINUTE % timed_stream()
    add_seconds("a", [0, 1])
    assert batches_of(query, fails_on=2, on_late_row="drop", drain=True) == [(1, []), (2, [2])]
    add_seconds("b", [70, 130])
    assert batches_of(query, on_late_row="drop") == [(2, [2]), (3, [1])]


def test_a_batch_comes_again_after_a_kill():
    add_events("b", [1])
    program = f"""import keyjoin, os
keyjoin.connect().start_pipeline("p", {f"FROM {EVENTS}"!r}, lambda *_: os._exit(9), checkpoint="state").wait()"""
    assert subprocess.run([sys.executable, "-c", program], timeout=120, check=False).returncode == 9
    add_events("a", [2])
    assert batches_of(f"FROM {EVENTS}") == [(1, [1]), (2, [2])]


def test_input_that_cannot_be_replayed_gets_a_new_number_and_leaves_no_state():
    calls = []
    for function in (lambda *_: 1 / 0, lambda rows, batch: calls.append((batch, rows.to_pylist()))):
        with keyjoin.connect() as connection, contextlib.suppress(keyjoin.Error):
            connection.register_stream("s", pa.table({"id": [1]}))
            connection.start_pipeline(
                "p", "SELECT DISTINCT * FROM s", function, checkpoint="state", dedup_within="1h"
            ).wait()
    assert calls == [(2, [{"id": 1}])]


def test_a_batch_does_not_come_again_without_one_of_its_files():
    add_events("a", [1])
    batches_of(f"FROM {EVENTS}", fails_on=1)
    Path("in/a.json").rename("archived")
    with raises_named("BAD_INPUT.FILE", "a.json", "is gone"):
        batches_of(f"FROM {EVENTS}")
    Path("archived").rename("in/a.json")
    assert batches_of(f"FROM {EVENTS}") == [(1, [1])]


def test_the_rows_are_an_arrow_table_and_the_query_may_call_python():
    add_events("a", range(5000))
    tables = []
    with keyjoin.connect() as connection:
        connection.create_function("shout", str.upper, ["VARCHAR"], "VARCHAR")
        query = f"SELECT id, [shout('n' || id)] AS names FROM {EVENTS}"
        connection.start_pipeline("p", query, lambda rows, _: tables.append(rows), trigger="available_now")
    assert [table.to_pylist() for table in tables] == [[{"id": i, "names": [f"N{i}"]} for i in range(5000)]]


def test_values_that_arrow_would_alter_come_as_text():
    add_events("a", [1])
    query = f"SELECT {{'at': '10:00:00+02'::TIMETZ, 'bits': ['101'::BIT]}} FROM {EVENTS}"
    assert batches_of(query) == [(1, [{"at": "10:00:00+02", "bits": ["101"]}])]


def test_a_function_whose_call_would_run_nothing_is_refused():
    def take(*_):
        yield

    add_events("a", [1])
    with keyjoin.connect() as connection, raises_named("SINK.FUNCTION_FAILED", "plain function"):
        connection.start_pipeline("p", f"FROM {EVENTS}", take).wait()


def test_wide_rows_come_in_arrays_far_below_what_arrow_can_hold():
    add_events("a", range(2000))
    tables = []
    with keyjoin.connect() as connection:
        query = f"SELECT id, repeat('x', 100000 + id) AS text FROM {EVENTS}"
        connection.start_pipeline("p", query, lambda rows, _: tables.append(rows), trigger="available_now").wait()
    [rows] = tables
    assert rows["id"].to_pylist() == list(range(2000))
    assert pc.binary_length(rows["text"]).to_pylist() == list(range(100000, 102000))
    assert max(array.nbytes for array in rows["text"].chunks) < 100 << 20


def test_nested_values_are_whole_in_arrays_that_start_within_a_chunk():
    add_events("a", range(3000))
    tables = []
    either = "UNION(n BIGINT, t VARCHAR)"
    query = f"""
        SELECT repeat('x', 50000 + id) AS text, if(id % 3 = 0, id::{either}, ('t' || id)::{either}) AS u,
               {{'u': u}} AS s, array_value(u, u) AS a, [id, id + 1] AS l, MAP {{id: u}} AS m, nullif(id % 7, 0) AS n
        FROM {EVENTS}"""
    with keyjoin.connect() as connection:
        connection.start_pipeline("p", query, lambda rows, _: tables.append(rows), trigger="available_now").wait()
    [rows] = tables
    assert len(rows["u"].chunks[0]) < 2048
    values = [f"t{i}" if i % 3 else i for i in range(3000)]
    assert rows.select(["u", "s", "l", "n"]).to_pylist() == [
        {"u": u, "s": {"u": u}, "l": [i, i + 1], "n": i % 7 or None} for i, u in enumerate(values)
    ]
    # pyarrow 19 misreads a slice of a union, so these are read whole and not row by row.
    assert [u for array in rows["a"].chunks for u in array.values.to_pylist()] == [u for u in values for _ in range(2)]
    assert [u for array in rows["m"].chunks for u in array.items.to_pylist()] == values
