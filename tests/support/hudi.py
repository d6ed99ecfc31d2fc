"""Writes Hudi tables from the format's specification, file by file, so that a test decides what each one holds."""

import io
import json
import struct
from datetime import datetime, timedelta
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq

from tests.support.engine import literal

COLUMNS = {"id": "long", "ts": "long", "name": "string", "part": "string"}
META = [f"_hoodie_{name}" for name in ["commit_time", "commit_seqno", "record_key", "partition_path", "file_name"]]
DATE = {"type": "int", "logicalType": "date"}
MICROS = {"type": "long", "logicalType": "timestamp-micros"}
MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 15}
ARROW_TYPES = {
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp-micros": pa.timestamp("us", "UTC"),
    "timestamp-millis": pa.timestamp("ms", "UTC"),
    "decimal": pa.decimal128(30, 15),
}

COMMAND_BLOCK, DELETE_BLOCK, AVRO_BLOCK, HFILE_BLOCK, PARQUET_BLOCK = 0, 1, 3, 4, 5
INSTANT, TARGET_INSTANT, SCHEMA, COMMAND, COMPACTED_INSTANTS, IS_PARTIAL = 0, 1, 2, 3, 4, 7


def record_schema(name, fields):
    nullable = {field: ["null", *(kind if isinstance(kind, list) else [kind])] for field, kind in fields.items()}
    listed = [{"name": field, "type": kind, "default": None} for field, kind in nullable.items()]
    return {"type": "record", "name": name, "fields": listed}


def array_of(items):
    return {"type": "array", "items": items}


def map_of(values):
    return {"type": "map", "values": values}


WRAPPED = {name.title(): name for name in ["boolean", "int", "long", "float", "double", "bytes", "string"]}
WRAPPED |= {"Date": "int", "Decimal": DECIMAL, "TimeMicros": "long", "TimestampMicros": "long"}
WRAPPERS = [{"type": "record", "name": name, "fields": [{"name": "value", "type": t}]} for name, t in WRAPPED.items()]
WRAPPERS.append(record_schema("Array", {"value": array_of(["null", *WRAPPED])}))
DELETES = array_of(record_schema("Delete", {"recordKey": "string", "partitionPath": "string", "orderingVal": WRAPPERS}))
WRITE_STAT = {"fileId": "string", "path": "string", "partitionPath": "string", "fileSizeInBytes": "long"}
WRITE_STAT |= {"baseFile": "string", "logFiles": array_of("string")}
COMMIT = {
    "partitionToWriteStats": map_of(array_of(record_schema("HoodieWriteStat", WRITE_STAT))),
    "extraMetadata": map_of("string"),
    "operationType": "string",
    "partitionToReplaceFileIds": map_of(array_of("string")),
}


def wrapped(kind, value):
    """A delete's ordering value."""
    return kind, {"value": value}


def avro_bytes(schema, value):
    output = io.BytesIO()
    fastavro.schemaless_writer(output, schema, value)
    return output.getvalue()


def write_avro_file(path, name, fields, record):
    with path.open("wb") as file:
        fastavro.writer(file, record_schema(name, fields), [record])


def sized(data):
    return struct.pack(">i", len(data)) + data


def log_block(kind, header, content=b""):
    entries = b"".join(struct.pack(">i", key) + sized(text.encode()) for key, text in header.items())
    body = struct.pack(">iii", 1, kind, len(header)) + entries + struct.pack(">q", len(content)) + content + bytes(4)
    return b"#HUDI#" + struct.pack(">q", len(body) + 8) + body + struct.pack(">q", len(body) + 14)


def arrow_rows(columns, records):
    kinds = {name: kind if isinstance(kind, str) else kind["logicalType"] for name, kind in columns.items()}
    return pa.Table.from_pylist(records, pa.schema({name: ARROW_TYPES[kind] for name, kind in kinds.items()}))


class HudiTable:
    """Its key is `id`. Rows are tuples in the order of `columns`, and may stop short. Times are a second apart."""

    def __init__(self, folder, version=9, *, merge_on_read=True, ordering="ts", columns=COLUMNS, properties=None):
        self.folder, self.version, self.columns = Path(folder).absolute(), version, dict(columns)
        self.merge_on_read = merge_on_read
        self.timeline = self.folder / (".hoodie/timeline" if version >= 8 else ".hoodie")
        self.timeline.mkdir(parents=True)
        self.clock = datetime(2026, 1, 1)
        self.slices = {}
        self.properties = {
            "table.name": self.folder.name,
            "table.type": "MERGE_ON_READ" if merge_on_read else "COPY_ON_WRITE",
            "table.version": version,
            "timeline.layout.version": 2 if version >= 8 else 1,
            "table.recordkey.fields": "id",
            "table.keygenerator.class": "org.apache.hudi.keygen.NonpartitionedKeyGenerator",
            "table.create.schema": json.dumps(record_schema("row", columns)),
            "table.ordering.fields" if version >= 9 else "table.precombine.field": ordering,
        }
        if version >= 8:
            self.properties["record.merge.mode"] = "EVENT_TIME_ORDERING" if ordering else "COMMIT_TIME_ORDERING"
        else:
            payload = "DefaultHoodieRecordPayload" if ordering else "OverwriteWithLatestAvroPayload"
            self.properties["compaction.payload.class"] = f"org.apache.hudi.common.model.{payload}"
        self.set(properties or {})

    def set(self, properties):
        """Names lack `hoodie.`, and None removes one."""
        self.properties |= properties
        lines = [f"hoodie.{name}={value}\n" for name, value in self.properties.items() if value is not None]
        (self.folder / ".hoodie/hoodie.properties").write_text("".join(lines).replace(":", "\\:"))

    def scan(self, **options):
        arguments = [literal(self.folder), *(f"{name} := {literal(value)}" for name, value in options.items())]
        return f"read_hudi({', '.join(arguments)})"

    def tick(self):
        self.clock += timedelta(seconds=1)
        return self.clock.strftime("%Y%m%d%H%M%S000")

    def begin(self, action=None):
        return Instant(self, action or ("deltacommit" if self.merge_on_read else "commit"))

    def completed_file(self, time, action):
        return self.timeline / (f"{time}_{self.tick()}.{action}" if self.version >= 8 else f"{time}.{action}")

    def clean(self, earliest_retained):
        """Only the record of it. The test removes the files."""
        fields = {"earliestCommitToRetain": "string", "totalFilesDeleted": "int"}
        record = {"earliestCommitToRetain": earliest_retained.time, "totalFilesDeleted": 1}
        write_avro_file(self.completed_file(self.tick(), "clean"), "HoodieCleanMetadata", fields, record)

    def archive(self, *instants):
        for instant in instants:
            instant.leave_timeline()
        if self.version >= 8:
            history = self.timeline / "history"
            history.mkdir()
            rows = [{"instantTime": i.time, "completionTime": i.completion_time, "action": i.action} for i in instants]
            pq.write_table(pa.Table.from_pylist(rows), history / "archived.parquet")
            (history / "manifest_1").write_text(json.dumps({"files": [{"fileName": "archived.parquet"}]}))
            (history / "_version_").write_text("1")


class Instant:
    """Pending until `commit`. A file group is named `<partition>/<file id>`, or by its id alone. Writes chain."""

    def __init__(self, table, action):
        self.table, self.time, self.completion_time = table, table.tick(), None
        self.action = "commit" if action == "compaction" else action
        self.operation = "COMPACT" if action == "compaction" else "UPSERT"
        self.files, self.replaced = {}, {}
        (table.timeline / f"{self.time}.{action}.requested").touch()
        (table.timeline / f"{self.time}{'' if action == 'commit' else '.' + action}.inflight").touch()

    def base(self, group, rows, *, token="0-1-1", written_at=None):
        """`written_at` has the commit times that the rows keep, by id."""
        kind = self.table.properties.get("table.base.file.format", "parquet").lower()
        path = self._path(group, f"{{}}_{token}_{self.time}.{kind}")
        records = self._records(group, rows, self.table.columns)
        for record in records if written_at else []:
            record[META[0]] = written_at[record["id"]]
        write = pq.write_table if kind == "parquet" else pyarrow.orc.write_table
        write(arrow_rows(dict.fromkeys(META, "string") | self.table.columns, records), path)
        return self.starts_slice(group)

    def starts_slice(self, group):
        """As a compaction does when it is scheduled."""
        self.table.slices[group] = self.time
        return self

    def upsert(self, group, rows, *, block=AVRO_BLOCK, only=None, header=None):
        """With `only`, it is a partial update of those columns."""
        own = {name: self.table.columns[name] for name in only or self.table.columns}
        columns = dict.fromkeys(META, "string") | own
        schema, records = record_schema("row", columns), self._records(group, rows, own)
        if block == PARQUET_BLOCK:
            output = io.BytesIO()
            pq.write_table(arrow_rows(columns, records), output)
            content = output.getvalue()
        else:
            parsed = fastavro.parse_schema(schema)
            content = struct.pack(">ii", 3, len(records)) + b"".join(sized(avro_bytes(parsed, r)) for r in records)
        header = {INSTANT: self.time, SCHEMA: json.dumps(schema)} | (header or {})
        return self.log(group, log_block(block, header | ({IS_PARTIAL: "true"} if only else {}), content))

    def delete(self, group, ids, ordering=("Int", {"value": 0}), *, version=3):
        partition = group.rpartition("/")[0]
        deletes = [{"recordKey": str(key), "partitionPath": partition, "orderingVal": ordering} for key in ids]
        content = struct.pack(">i", version) + sized(avro_bytes(DELETES, deletes))
        header = {INSTANT: self.time, SCHEMA: json.dumps(record_schema("row", self.table.columns))}
        return self.log(group, log_block(DELETE_BLOCK, header, content))

    def log(self, group, data):
        """Before version 8, all commits append to one log, which is named for the slice."""
        named_for = self.time if self.table.version >= 8 else self.table.slices.setdefault(group, self.time)
        with self._path(group, f".{{}}_{named_for}.log.1_0-1-1").open("ab") as file:
            file.write(data)
        return self

    def replace(self, group):
        partition, _, file_id = group.rpartition("/")
        self.replaced.setdefault(partition, []).append(file_id)
        return self

    def commit(self):
        stats = {}
        for path, (partition, file_id) in self.files.items():
            stat = {"fileId": file_id, "path": str(path.relative_to(self.table.folder)), "partitionPath": partition}
            stats.setdefault(partition, []).append(stat | {"fileSizeInBytes": path.stat().st_size})
        metadata = {
            "partitionToWriteStats": stats,
            "extraMetadata": {"schema": json.dumps(record_schema("row", self.table.columns))},
            "operationType": self.operation,
        } | ({"partitionToReplaceFileIds": self.replaced} if self.action == "replacecommit" else {})
        self.path = self.table.completed_file(self.time, self.action)
        self.completion_time = self.path.stem[-len(self.time) :]
        if self.table.version >= 8:
            write_avro_file(self.path, "HoodieCommitMetadata", COMMIT, metadata)
        else:
            self.path.write_text(json.dumps(metadata))
        return self

    def roll_back(self):
        """Before version 8 its log blocks stay, and a command follows them."""
        time = self.table.tick()
        for path in self.files:
            if self.table.version < 8 and ".log." in path.name:
                with path.open("ab") as file:
                    file.write(log_block(COMMAND_BLOCK, {INSTANT: time, TARGET_INSTANT: self.time, COMMAND: "0"}))
            else:
                path.unlink()
        self.leave_timeline()
        self.table.completed_file(time, "rollback").touch()

    def leave_timeline(self):
        for file in self.table.timeline.glob(f"{self.time}*"):
            file.unlink()

    @property
    def file(self):
        [path] = self.files
        return path

    def _path(self, group, pattern):
        partition, _, file_id = group.rpartition("/")
        folder = self.table.folder / partition
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".hoodie_partition_metadata").write_text(f"commitTime={self.time}\n")
        path = folder / pattern.format(file_id)
        self.files[path] = partition, file_id
        return path

    def _records(self, group, rows, columns):
        partition, _, file_id = group.rpartition("/")
        has_meta = self.table.properties.get("populate.meta.fields") != "false"
        return [
            dict(zip(META, [self.time, f"{self.time}_0_{row[0]}", str(row[0]), partition, file_id], strict=True))
            | ({} if has_meta else dict.fromkeys(META))
            | dict(zip(columns, row, strict=False))
            for row in rows
        ]
