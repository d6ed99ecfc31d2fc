"""What no writer here produces, made by editing the files of a table that pyiceberg wrote."""

import contextlib
import datetime
import decimal
import json
import random
import uuid

import duckdb
import fastavro
import pytest

from tests.support.engine import raises_named


@pytest.fixture
def table(pyiceberg):
    pyiceberg.create("t", "SELECT 1 AS id, {'x': 5} AS place")
    return pyiceberg.folder / "db/t"


@contextlib.contextmanager
def edited(table):
    latest = max(table.glob("metadata/*.metadata.json"))
    metadata = json.loads(latest.read_text())
    yield metadata
    latest.write_text(json.dumps(metadata))


def read(engine, table):
    return engine.rows(f"FROM read_iceberg('{table}')")


@pytest.mark.parametrize(
    ("kind", "default", "expected"),
    [
        ("long", 5, 5),
        ("decimal(4, 2)", "14.20", decimal.Decimal("14.20")),
        ("date", "2017-11-16", datetime.date(2017, 11, 16)),
        ("time", "22:31:08.123456", datetime.time(22, 31, 8, 123456)),
        ("timestamptz", "2017-11-16T22:31:08+00:00", datetime.datetime(2017, 11, 16, 22, 31, 8, tzinfo=datetime.UTC)),
        ("uuid", str(uuid.UUID(int=7)), uuid.UUID(int=7)),
        ("fixed[2]", "00ff", b"\x00\xff"),
        ({"type": "list", "element-id": 99, "element": "int", "element-required": False}, [1, 2], [1, 2]),
    ],
)
def test_a_file_that_lacks_a_column_has_its_initial_default(engine, table, kind, default, expected):
    with edited(table) as metadata:
        metadata["format-version"] = 3
        fields = metadata["schemas"][0]["fields"]
        fields.append({"id": 50, "name": "added", "type": kind, "required": False, "initial-default": default})
        fields[1]["type"]["fields"].append(
            {"id": 51, "name": "y", "type": "int", "required": True, "initial-default": 6}
        )
    assert read(engine, table) == [(1, {"x": 5, "y": 6}, expected)]
    assert engine.value(f"SELECT count(*) FROM read_iceberg('{table}') WHERE added IS NULL") == 0


def test_a_later_format_version_is_refused(engine, table):
    with edited(table) as metadata:
        metadata["format-version"] = 4
    with raises_named("LAKE.UNSUPPORTED", "4"):
        read(engine, table)


def test_two_latest_metadata_files_are_not_chosen_between(engine, table):
    latest = max(table.glob("metadata/*.metadata.json"))
    latest.with_name(f"{latest.name[:6]}{uuid.UUID(int=1)}.metadata.json").write_bytes(latest.read_bytes())
    with raises_named("LAKE.AMBIGUOUS_METADATA", latest.name):
        read(engine, table)


@pytest.mark.parametrize("pattern", ["metadata/snap-*.avro", "metadata/*-m0.avro", "data/*.parquet"])
def test_a_missing_or_shortened_file_is_named(engine, table, pattern):
    [file] = table.glob(pattern)
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(duckdb.Error, match=rf"\[LAKE\..*{file.name}"):
        read(engine, table)
    file.unlink()
    with pytest.raises(duckdb.Error, match=rf"\[LAKE\..*{file.name}"):
        read(engine, table)


@pytest.mark.parametrize("pattern", ["metadata/snap-*.avro", "metadata/*-m0.avro"])
def test_a_manifest_that_ends_after_its_header_is_not_an_empty_table(engine, table, pattern):
    [file] = table.glob(pattern)
    whole = file.read_bytes()
    sync_marker = whole[-16:]
    file.write_bytes(whole[: whole.index(sync_marker) + 16])
    with raises_named("LAKE.DAMAGED", file.name):
        read(engine, table)


@pytest.mark.parametrize("pattern", ["metadata/snap-*.avro", "metadata/*-m0.avro", "metadata/00001-*.json"])
def test_random_damage_gives_rows_or_a_named_error(engine, table, seed, pattern):
    [file] = table.glob(pattern)
    if file.suffix == ".avro":
        with file.open("rb") as packed:
            reader = fastavro.reader(packed)
            records = list(reader)
        with file.open("wb") as plain:
            fastavro.writer(
                plain,
                json.loads(reader.metadata["avro.schema"]),
                records,
                metadata=dict(reader.metadata, **{"avro.codec": "null"}),
            )
    assert read(engine, table) == [(1, {"x": 5})]
    whole, draw, errors = file.read_bytes(), random.Random(seed), []
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[-1 - draw.randrange(draw.choice([200, len(whole)]))] = draw.choice([0, 1, 0x7F, 0x80, 0xFF, ord("9")])
        file.write_bytes(damaged)
        try:
            read(engine, table)
        except duckdb.Error as error:
            errors.append(str(error))
    assert errors
    assert [error for error in errors if "[LAKE." not in error] == []


@pytest.mark.parametrize("depth", [200, 100_000])
def test_a_deeply_nested_avro_schema_is_refused(engine, table, depth):
    [file] = table.glob("metadata/snap-*.avro")
    schema = '{"type": "array", "items": ' * depth + '"int"' + "}" * depth
    with file.open("wb") as header:
        header.write(b"Obj\x01")
        fastavro.schemaless_writer(header, {"type": "map", "values": "string"}, {"avro.schema": schema})
        header.write(bytes(16))
    with pytest.raises(duckdb.Error, match=r"\[LAKE\..*(deep|nest)"):
        read(engine, table)
