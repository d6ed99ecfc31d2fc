"""Spark with one table format's plugin. It writes the tests' lake tables, and is the oracle for reading them."""

import json
import os
import uuid
import xmlrpc.client
from collections.abc import Sequence
from pathlib import Path

from testbed.server import HOST, ROOT, Server, free_port, server_program


def spark_jars(pattern: str) -> list[Path]:
    return sorted(Path(os.environ["KEYJOIN_LAKE_SPARK"]).glob(f"lib/python3.12/site-packages/pyspark/jars/{pattern}"))


class Spark(Server):
    """Its tables are in `warehouse`. It also runs the Hive metastore from its jars, at `metastore`."""

    def __init__(self, plugins: Sequence[str], settings: dict[str, str]) -> None:
        """`plugins` are the starts of jars' names. In `settings`, {warehouse} and {metastore} are filled in."""
        super().__init__()
        self.warehouse = self.folder / "warehouse"
        self.metastore_port = free_port()
        self.metastore = f"thrift://{HOST}:{self.metastore_port}"
        self.jars = [jar for name in plugins for jar in Path(os.environ["KEYJOIN_SPARK_PLUGINS"]).glob(f"{name}*.jar")]
        self.settings = {
            name: value.format(warehouse=self.warehouse, metastore=self.metastore) for name, value in settings.items()
        }
        self.python = Path(os.environ["KEYJOIN_LAKE_SPARK"]) / "bin/python"
        self.process_options["env"] = {
            "PATH": os.defpath,
            "JAVA_HOME": str(server_program("java").resolve().parent.parent),
            "PYSPARK_PYTHON": str(self.python),
            "SPARK_LOCAL_IP": HOST,
            "LC_ALL": "C.UTF-8",
            "TZ": "UTC",
        }
        self.client = xmlrpc.client.ServerProxy(f"http://{HOST}:{self.port}", allow_none=True)

    def prepare(self) -> None:
        self.warehouse.mkdir()
        settings = {
            "spark.master": "local[2]",
            "spark.driver.host": HOST,
            "spark.driver.memory": "1500m",
            "spark.driver.extraClassPath": os.pathsep.join(map(str, self.jars)),
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m",
            "spark.local.dir": str(self.folder / "scratch"),
            "spark.ui.enabled": "false",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.warehouse.dir": str(self.warehouse),
            "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
            "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
            "spark.hadoop.hive.metastore.uris": self.metastore,
        }
        (self.folder / "settings.json").write_text(json.dumps(settings | self.settings))

    def command(self) -> Sequence[str | Path]:
        # Isolated, or this folder's modules would hide those of the same name.
        return [self.python, "-I", ROOT / "testbed/spark_driver.py", HOST, str(self.port), str(self.metastore_port)]

    def sql(self, script: str) -> None:
        """Each statement ends with a semicolon at the end of a line, which the last may leave out."""
        for statement in (script + "\n").split(";\n"):
            if statement.strip():
                self.client.execute(json.dumps(statement))

    def save(self, query: str) -> str:
        """The pattern of the Parquet files that hold the query's result."""
        folder = self.folder / "results" / uuid.uuid4().hex
        self.client.save(query, str(folder))
        return f"{folder}/*.parquet"
