"""A standalone Hive 4 metastore on Derby. Unlike the one in Spark's jars, it has write ids."""

import os
import signal
import subprocess
import tarfile
from collections.abc import Sequence
from pathlib import Path

from testbed.server import HOST, Server, java_command
from testbed.spark import spark_jars

PACKAGE = "org.apache.hadoop.hive.metastore"
# From Spark: what an installation of Hadoop and Hive would supply.
BORROWED_JARS = ["hadoop-client", "commons", "gson", "httpclient", "javax.servlet", "slf4j-api"]
BORROWED_JARS += ["hive-common", "hive-exec", "hive-serde", "hive-shims"]


class HiveMetastore(Server):
    stop_signal = signal.SIGKILL

    def __init__(self) -> None:
        super().__init__()
        self.url = f"thrift://{HOST}:{self.port}"
        self.download = Path(os.environ["KEYJOIN_HIVE_METASTORE"])
        others = [jar for name in BORROWED_JARS for jar in spark_jars(f"{name}-*")]
        self.java = java_command([self.folder / "conf", self.folder / "lib/*", *others, self.download / "*"])
        self.java += ["--add-opens=java.base/java.net=ALL-UNNAMED", "-Dderby.system.durability=test"]
        self.process_options["env"] = {"METASTORE_HOME": str(self.folder)}

    def prepare(self) -> None:
        [archive] = self.download.glob("*.tar.gz")
        with tarfile.open(archive) as packed:
            for member in packed:
                member.name = member.name.partition("/")[2]
                if member.name.startswith(("lib/", "scripts/")):
                    packed.extract(member, self.folder, filter="data")
        settings = {
            "metastore.thrift.bind.host": HOST,
            "metastore.thrift.port": self.port,
            "metastore.warehouse.dir": self.folder / "warehouse",
            "metastore.metadata.transformer.class": " ",
            "metastore.expression.proxy": f"{PACKAGE}.DefaultPartitionExpressionProxy",
            "metastore.task.threads.always": f"{PACKAGE}.events.EventCleanerTask",
            "metastore.housekeeping.threads.on": "false",
            "metastore.compactor.initiator.on": "false",
            "metastore.compactor.cleaner.on": "false",
        }
        listed = "".join(
            f"<property><name>{name}</name><value>{value}</value></property>" for name, value in settings.items()
        )
        (self.folder / "conf").mkdir()
        (self.folder / "conf/metastore-site.xml").write_text(f"<configuration>{listed}</configuration>")
        create = [*self.java, f"{PACKAGE}.tools.schematool.MetastoreSchemaTool", "-initSchema", "-dbType", "derby"]
        subprocess.run(create, cwd=self.folder, check=True, capture_output=True, **self.process_options)

    def command(self) -> Sequence[str | Path]:
        return [*self.java, f"{PACKAGE}.HiveMetaStore", "-p", str(self.port)]
