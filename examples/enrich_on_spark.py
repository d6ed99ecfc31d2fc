"""Enriches a stream in Spark. Run make_demo_data.py first, and then this with spark-submit, in the same folder."""

from pathlib import Path

from pyspark.sql import SparkSession

from keyjoin.spark import lookup_join

spark = SparkSession.builder.getOrCreate()
orders = spark.readStream.schema("id long, customer_id long, amount double").json("incoming")
database = str(Path("shop.db").resolve()).replace("'", "''")
enriched = lookup_join(
    orders,
    "shop.customers",
    on={"customer_id": "id"},
    how="left",
    setup=f"ATTACH '{database}' AS shop (TYPE lookup)",
    cache_ttl="1m",
)
writer = enriched.writeStream.option("checkpointLocation", "state/spark").trigger(availableNow=True)
writer.start("out/spark").awaitTermination()
spark.read.parquet("out/spark").show(5)
