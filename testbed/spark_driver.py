"""The process behind testbed.spark. It runs in PySpark's own environment, and takes calls over XML-RPC."""

import json
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any
from xmlrpc.server import SimpleXMLRPCServer

from pyspark.sql import SparkSession


class Driver:
    def __init__(self, settings: dict[str, str]) -> None:
        self.spark = SparkSession.builder.config(map=settings).getOrCreate()
        self.spark.sparkContext.setLogLevel("ERROR")
        self.jvm = self.spark._jvm

    def serve_metastore(self, host: str, port: int) -> None:
        """Hive's own launcher would listen on every interface."""
        hive, thrift = self.jvm.org.apache.hadoop.hive, self.jvm.org.apache.thrift
        conf = hive.conf.HiveConf()
        conf.set("hive.metastore.uris", "")
        conf.set("hive.metastore.warehouse.dir", self.spark.conf.get("spark.sql.warehouse.dir"))
        conf.set("hive.metastore.schema.verification", "false")
        conf.set("hive.metastore.disallow.incompatible.col.type.changes", "false")
        conf.set("datanucleus.schema.autoCreateAll", "true")
        conf.set("javax.jdo.option.ConnectionURL", "jdbc:derby:memory:metastore;create=true")
        handler = hive.metastore.HiveMetaStore.HMSHandler("tests", conf, False)
        processor = hive.metastore.TSetIpAddressProcessor(
            hive.metastore.RetryingHMSHandler.getProxy(conf, handler, False)
        )
        socket = thrift.transport.TServerSocket(self.jvm.java.net.InetSocketAddress(host, port))
        server = thrift.server.TThreadPoolServer(thrift.server.TThreadPoolServer.Args(socket).processor(processor))
        threading.Thread(target=server.serve, daemon=True).start()

    def exit(self, *_: object) -> None:
        """Left alone, the JVM would outlive us, and write to a folder that is being removed."""
        jvm = self.spark.sparkContext._gateway.proc
        jvm.kill()
        jvm.wait()
        os._exit(0)

    def execute(self, statement_as_json: str) -> None:
        """XML cannot hold control characters."""
        self.spark.sql(json.loads(statement_as_json)).collect()

    def save(self, query: str, folder: str) -> None:
        self.spark.sql(query).write.parquet(folder)

    def add_equality_deletes(self, table_name: str, path: str, row_count: int, ids: list[int], partition: str) -> None:
        """Commits a Parquet file as Flink would. Spark reads such deletes, and never writes them."""
        iceberg = self.jvm.org.apache.iceberg
        table = iceberg.spark.Spark3Util.loadIcebergTable(self.spark._jsparkSession, table_name)
        builder = iceberg.FileMetadata.deleteFileBuilder(table.spec()).ofEqualityDeletes(self._int_array(ids))
        builder = builder.withPath(path).withFileSizeInBytes(Path(path).stat().st_size).withRecordCount(row_count)
        table.newRowDelta().addDeletes(
            (builder.withPartitionPath(partition) if partition else builder).build()
        ).commit()
        self.spark.catalog.refreshTable(table_name)

    def _int_array(self, values: list[int]) -> Any:  # noqa: ANN401
        array = self.spark.sparkContext._gateway.new_array(self.jvm.int, len(values))
        for index, value in enumerate(values):
            array[index] = value
        return array


def main(host: str, port: str, metastore_port: str) -> None:
    settings = json.loads(Path("settings.json").read_text())
    driver = Driver(settings)
    signal.signal(signal.SIGTERM, driver.exit)
    if settings.get("spark.sql.catalogImplementation") == "hive":
        driver.serve_metastore(host, int(metastore_port))
    with SimpleXMLRPCServer((host, int(port)), allow_none=True, logRequests=False) as server:
        server.register_instance(driver)
        server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
