"""Spark's standalone cluster, and a session whose Python workers import keyjoin from this checkout."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from testbed.server import HOST, Server, free_port, server_program


def spark_home() -> Path:
    return server_program("python").parent.parent / "lib/python3.12/site-packages/pyspark"


def spark_environment() -> dict[str, str]:
    """With it, this very Python can be a driver or a worker."""
    libraries = [*map(str, spark_home().glob("python/lib/*.zip")), os.environ["PYTHONPATH"]]
    return {
        "JAVA_HOME": str(server_program("java").resolve().parent.parent),
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(libraries),
        "SPARK_HOME": str(spark_home()),
        "SPARK_LOCAL_IP": HOST,
    }


class SparkDaemon(Server):
    """The master, or with one a worker of one core."""

    def __init__(self, master: "SparkDaemon | None" = None) -> None:
        super().__init__()
        self.master = master
        self.url = f"spark://{HOST}:{self.port}"
        options = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dspark.master.rest.enabled=false"
        self.process_options["env"] = {**os.environ, **spark_environment(), "SPARK_DAEMON_JAVA_OPTS": options}

    def prepare(self) -> None:
        (self.folder / "work").mkdir()

    def command(self) -> Sequence[str | Path]:
        launch = [spark_home() / "bin/spark-class"]
        address = ["--host", HOST, "--port", str(self.port), "--webui-port", str(free_port())]
        if not self.master:
            return [*launch, "org.apache.spark.deploy.master.Master", *address]
        resources = ["--cores", "1", "--memory", "1g", "--work-dir", str(self.folder / "work")]
        return [*launch, "org.apache.spark.deploy.worker.Worker", *address, *resources, self.master.url]

    def executor_process_id(self) -> int | None:
        assert self.process
        for process in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
            with contextlib.suppress(OSError):  # it has ended meanwhile
                is_child = f"\nPPid:\t{self.process.pid}\n".encode() in Path(f"/proc/{process}/status").read_bytes()
                if is_child and b"ExecutorBackend" in Path(f"/proc/{process}/cmdline").read_bytes():
                    return int(process)
        return None

    def logs(self) -> str:
        return "".join(path.read_text() for path in [self.folder / "log", *self.folder.glob("work/*/*/std*")])


@contextlib.contextmanager
def spark_session(master: str, settings: dict[str, str]) -> Iterator[Any]:
    """In a JVM of its own, which ends with it."""
    earlier_environment, earlier_handler = dict(os.environ), signal.getsignal(signal.SIGINT)
    os.environ.update(spark_environment())
    sys.path += map(str, spark_home().glob("python/lib/*.zip"))
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    common = {"spark.driver.host": HOST, "spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    common |= {"spark.sql.session.timeZone": "UTC", "spark.sql.shuffle.partitions": "2"}
    session = SparkSession.builder.master(master).config(map=common | settings).getOrCreate()
    jvm = session.sparkContext._gateway.proc
    try:
        yield session
    finally:
        session.stop()
        jvm.terminate()
        jvm.wait()
        # Otherwise the next session would try the JVM that has ended.
        SparkContext._gateway = SparkContext._jvm = None
        os.environ.clear()
        os.environ.update(earlier_environment)
        signal.signal(signal.SIGINT, earlier_handler)
