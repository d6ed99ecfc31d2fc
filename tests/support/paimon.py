"""Paimon tables that pypaimon writes, which needs no JVM."""

import json
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.orc
from pypaimon import CatalogFactory, Schema
from pypaimon.schema.data_types import PyarrowFieldParser

from tests.support.engine import literal
from tests.support.lake import arrow


def set_options(folder, options):
    """Behind the writer's back, for what it would refuse to change. Rewrites every schema of the table."""
    for file in Path(folder).glob("schema/schema-*"):
        schema = json.loads(file.read_text())
        file.write_text(json.dumps(schema | {"options": schema["options"] | options}))


def arrow_type_of_avro(schema, records):
    """`records` collects the named types, to which later fields may refer."""
    if isinstance(schema, list):
        return arrow_type_of_avro(schema[-1], records)
    if isinstance(schema, str):
        return ({"int": pa.int32(), "long": pa.int64(), "bytes": pa.binary(), "string": pa.string()} | records)[schema]
    if schema["type"] == "record":
        fields = [(field["name"], arrow_type_of_avro(field["type"], records)) for field in schema["fields"]]
        return records.setdefault(schema["name"], pa.struct(fields))
    if schema["type"] == "array":
        return pa.list_(arrow_type_of_avro(schema["items"], records))
    return pa.timestamp("ms") if "logicalType" in schema else arrow_type_of_avro(schema["type"], records)


def rewrite_avro_as_orc(manifest):
    with manifest.open("rb") as source:
        reader = fastavro.reader(source)
        rows = pa.Table.from_pylist(list(reader), pa.schema(arrow_type_of_avro(reader.writer_schema, {})))
    pyarrow.orc.write_table(rows, manifest)


class PyPaimon:
    """The table `t` is in `<folder>/db.db/t`."""

    def __init__(self, folder):
        self.folder = folder
        self.catalog = CatalogFactory.create({"warehouse": str(folder)})
        self.catalog.create_database("db", False)

    def create(self, name, *queries, key=(), partitioned_by=(), options=None):
        """Writes each query's rows in a commit of its own."""
        schema = Schema.from_pyarrow_schema(arrow(queries[0]).schema, list(partitioned_by), list(key), options or {})
        self.catalog.create_table(f"db.{name}", schema, False)
        for query in queries:
            self.write(name, query)

    def table(self, name):
        return self.catalog.get_table(f"db.{name}")

    def write(self, name, query, overwrite=False):
        table = self.table(name)
        builder = table.new_batch_write_builder()
        builder = builder.overwrite() if overwrite else builder
        writer, committer = builder.new_write(), builder.new_commit()
        writer.write_arrow(arrow(query).cast(PyarrowFieldParser.from_paimon_schema(table.fields)))
        committer.commit(writer.prepare_commit())
        writer.close()

    def read(self, name):
        builder = self.table(name).new_read_builder()
        return builder.new_read().to_arrow(builder.new_scan().plan().splits())

    def location(self, name):
        return self.folder / "db.db" / name

    def scan(self, name, *options):
        return f"read_paimon({', '.join([literal(self.location(name)), *options])})"
