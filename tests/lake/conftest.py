import pytest

from testbed.spark import Spark
from tests.support.engine import literal
from tests.support.lake import PyIceberg, SparkOracle
from tests.support.paimon import PyPaimon

ICEBERG_AND_HIVE = {
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.catalogImplementation": "hive",
    "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.ice.type": "hadoop",
    "spark.sql.catalog.ice.warehouse": "{warehouse}/iceberg",
    "spark.sql.catalog.ice.cache-enabled": "false",
    "spark.sql.catalog.registered": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.registered.type": "hive",
    "spark.sql.catalog.registered.uri": "{metastore}",
    "spark.hadoop.iceberg.engine.hive.lock-enabled": "false",
    "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
    "spark.hadoop.hive.exec.scratchdir": "{warehouse}/../hive-scratch",
}


@pytest.fixture(scope="package")
def spark():
    with Spark(["iceberg-spark-runtime", "hive-hcatalog-core"], ICEBERG_AND_HIVE) as server:
        (server.warehouse / "iceberg/db").mkdir(parents=True)
        yield server


@pytest.fixture
def ice(spark, engine):
    """Spark's Iceberg warehouse. Its tables are `ice.db.*` in both engines."""
    engine.rows(f"ATTACH {literal(spark.warehouse / 'iceberg')} AS ice (TYPE lake, FORMAT iceberg)")
    return SparkOracle(spark, engine, spark.warehouse / "iceberg/db")


@pytest.fixture
def hive(spark, engine):
    """Spark's metastore. Its tables go by their bare names in both engines."""
    engine.rows(f"ATTACH '{spark.metastore}' AS hive (TYPE lake)")
    engine.rows("SET search_path = 'memory.main,hive.default'")
    return SparkOracle(spark, engine, spark.warehouse)


@pytest.fixture
def pypaimon(work, engine):
    """Its tables are `paimon.db.*`."""
    writer = PyPaimon(work / "paimon")
    engine.rows(f"ATTACH {literal(writer.folder)} AS paimon (TYPE lake, FORMAT paimon)")
    return writer


@pytest.fixture
def pyiceberg(work):
    return PyIceberg(work / "lake")
