"""Transactional tables in a real Hive 4 metastore. Hive's engine cannot run here, so the tests write its files."""

import pyarrow as pa
import pyarrow.orc
import pytest
from hive_metastore import ThriftHiveMetastore
from hive_metastore import ttypes as hms
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport import TSocket, TTransport

from testbed.hive_metastore import HiveMetastore
from testbed.server import HOST
from tests.support.engine import raises_named

ORC = ("ql.io.orc.OrcInputFormat", "ql.io.orc.OrcSerde")
TEXT = ("mapred.TextInputFormat", "serde2.lazy.LazySimpleSerDe")
FIRST_BUCKET = 1 << 29
EVENT = pa.schema(
    {
        "operation": pa.int32(),
        "originalTransaction": pa.int64(),
        "bucket": pa.int32(),
        "rowId": pa.int64(),
        "currentTransaction": pa.int64(),
        "row": pa.struct({"id": pa.int32()}),
    }
)


@pytest.fixture(scope="module")
def metastore():
    with HiveMetastore() as server:
        yield server


@pytest.fixture
def client(metastore, engine):
    engine.rows(f"ATTACH '{metastore.url}' AS hive (TYPE lake)")
    transport = TTransport.TBufferedTransport(TSocket.TSocket(HOST, metastore.port))
    transport.open()
    yield ThriftHiveMetastore.Client(TBinaryProtocol(transport))
    transport.close()


def storage(folder, classes):
    input_format, serde = classes
    return hms.StorageDescriptor(
        cols=[hms.FieldSchema("id", "int")],
        location=f"file:{folder}",
        inputFormat=f"org.apache.hadoop.{'hive.' if classes == ORC else ''}{input_format}",
        outputFormat="org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
        serdeInfo=hms.SerDeInfo(serializationLib=f"org.apache.hadoop.hive.{serde}", parameters={}),
    )


class Table:
    def __init__(self, client, folder, classes, properties, partition_columns=()):
        self.client, self.folder, self.name = client, folder, folder.name
        parameters = {"transactional": "true", "transactional_properties": properties} if properties else {}
        client.create_table(
            hms.Table(
                tableName=self.name,
                dbName="default",
                sd=storage(folder, classes),
                partitionKeys=[hms.FieldSchema(name, "string") for name in partition_columns],
                parameters=parameters,
                tableType="MANAGED_TABLE",
            )
        )

    def begin(self):
        """The transaction's id. Write ids count from 1, in the order of these calls."""
        [transaction] = self.client.open_txns(hms.OpenTxnRequest(1, "tests", HOST)).txn_ids
        self.client.allocate_table_write_ids(hms.AllocateTableWriteIdsRequest("default", self.name, [transaction]))
        return transaction

    def commit(self, transaction):
        self.client.commit_txn(hms.CommitTxnRequest(transaction))

    def abort(self, transaction):
        self.client.abort_txn(hms.AbortTxnRequest(transaction))

    def ids(self, engine):
        return sorted(engine.column(f'SELECT id FROM hive."default".{self.name}'))


def write_events(folder, inserts=(), deletes=()):
    """An insert is (write id, row id, value), and a delete is (write id, row id, the deleting write's id)."""
    events = [(0, write, FIRST_BUCKET, row, write, {"id": value}) for write, row, value in inserts]
    events += [(2, write, FIRST_BUCKET, row, by, None) for write, row, by in deletes]
    folder.mkdir(parents=True)
    rows = [dict(zip(EVENT.names, event, strict=True)) for event in events]
    pyarrow.orc.write_table(pa.Table.from_pylist(rows, EVENT), folder / "bucket_00000")


def test_only_committed_writes_are_seen(engine, client, work):
    table = Table(client, work / "full_acid", ORC, "default")
    first, aborted, slow, last = (table.begin() for _ in range(4))
    write_events(table.folder / "delta_0000001_0000001_0000", [(1, 0, 10), (1, 1, 11), (1, 2, 12)])
    write_events(table.folder / "delta_0000002_0000002_0000", [(2, 0, 20)])
    write_events(table.folder / "delete_delta_0000002_0000002_0000", deletes=[(1, 0, 2)])
    write_events(table.folder / "delete_delta_0000003_0000003_0000", deletes=[(1, 1, 3)])
    write_events(table.folder / "delta_0000004_0000004_0000", [(4, 0, 40)])
    assert table.ids(engine) == []
    table.commit(first)
    table.abort(aborted)
    table.commit(last)
    assert table.ids(engine) == [10, 11, 12, 40]
    table.commit(slow)
    assert table.ids(engine) == [10, 12, 40]

    # One compacted file holds rows of committed and aborted writes, beside the files that it replaces.
    write_events(table.folder / "delta_0000001_0000004", [(1, 0, 10), (1, 1, 11), (1, 2, 12), (2, 0, 20), (4, 0, 40)])
    write_events(table.folder / "delete_delta_0000001_0000004", deletes=[(1, 0, 2), (1, 1, 3)])
    assert table.ids(engine) == [10, 12, 40]

    [compaction] = client.open_txns(hms.OpenTxnRequest(1, "tests", HOST)).txn_ids
    write_events(table.folder / f"base_0000004_v{compaction:07}", [(1, 0, 10), (1, 2, 12), (4, 0, 41)])
    assert table.ids(engine) == [10, 12, 40]
    table.commit(compaction)
    assert table.ids(engine) == [10, 12, 41]

    assert client.show_locks(hms.ShowLocksRequest()).locks == []
    assert [info for info in client.get_open_txns_info().open_txns if info.user == "keyjoin"] == []


def test_an_insert_only_table(engine, client, work):
    table = Table(client, work / "insert_only", TEXT, "insert_only")
    transactions = [table.begin() for _ in range(4)]
    for write, name in enumerate(
        ["delta_0000001_0000001", "delta_0000002_0000002", "base_0000003", "delta_0000004_0000004"], 1
    ):
        (table.folder / name).mkdir()
        (table.folder / name / "000000_0").write_text(f"{write}\n")
    table.commit(transactions[0])
    table.abort(transactions[1])
    table.commit(transactions[3])
    assert table.ids(engine) == [1, 4]
    table.commit(transactions[2])
    assert table.ids(engine) == [3, 4]


def test_each_partition_has_its_own_format(engine, client, work):
    table = Table(client, work / "two_formats", TEXT, None, ["part"])
    for value, classes in [("text", TEXT), ("orc", ORC)]:
        client.add_partition(
            hms.Partition([value], "default", table.name, sd=storage(work / value, classes), parameters={})
        )
    (work / "text/data").write_text("1\n")
    pyarrow.orc.write_table(pa.table({"_col0": pa.array([2], pa.int32())}), work / "orc/data")
    assert engine.rows('FROM hive."default".two_formats ORDER BY id') == [(1, "text"), (2, "orc")]


def test_rows_from_before_a_table_was_transactional_can_be_deleted(engine, work):
    for name, values in [("000000_0", [1, 2]), ("000000_0_copy_1", [3, 4])]:
        pyarrow.orc.write_table(pa.table({"id": pa.array(values, pa.int32())}), work / name)
    write_events(work / "delete_delta_0000001_0000001_0000", deletes=[(0, 2, 1)])
    assert sorted(engine.column("FROM read_hive('.', valid_write_ids := '1')")) == [1, 2, 4]
    assert sorted(engine.column("FROM read_hive('.', valid_write_ids := '1:1:1:')")) == [1, 2, 3, 4]


def test_a_snapshot_that_compaction_has_cleaned_away_is_refused(engine, work):
    write_events(work / "base_0000005", [(1, 0, 1), (5, 0, 5)])
    (work / "base_0000005/_metadata_acid").write_text('{"thisFileVersion": "0", "dataFormat": "compacted"}')
    with raises_named("LAKE.NO_SUCH_VERSION"):
        engine.rows("FROM read_hive('.', valid_write_ids := '3')")
