"""keyjoin's lookup join for PySpark DataFrames, streaming or batch."""

from collections import Counter
from collections.abc import Mapping, Sequence

from pyspark import Accumulator, AccumulatorParam
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from keyjoin._sql import identifier
from keyjoin.spark._join import Join, JoinTask

__all__ = ["lookup_join", "metrics_accumulator"]


class _Sums(AccumulatorParam):  # type: ignore[misc]
    def zero(self, _value: Counter[str]) -> Counter[str]:
        return Counter()

    def addInPlace(self, total: Counter[str], more: Mapping[str, int]) -> Counter[str]:  # noqa: N802
        total.update(more)
        return total


def metrics_accumulator(spark: SparkSession) -> Accumulator:
    """For `lookup_join`. Its value maps each name in `keyjoin_metrics()` to its sum over all tasks."""
    return spark.sparkContext.accumulator(Counter(), _Sums())


def _key_pairs(on: str | Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    if isinstance(on, Mapping):
        return dict(on)
    return {name: name for name in ([on] if isinstance(on, str) else on)}


def lookup_join(
    df: DataFrame,
    table: str,
    on: str | Sequence[str] | Mapping[str, str],
    how: str = "inner",
    *,
    setup: str = "",
    condition: str | None = None,
    columns: Sequence[str] | Mapping[str, str] | None = None,
    partition_by_key: bool = False,
    tasks: int | None = None,
    metrics: Accumulator | None = None,
    **options: str | float,
) -> DataFrame:
    """Joins `df` to a lookup table. The result has the columns of `df`, and then those of the table.

    table: SQL for it, such as `shop.customers` or `lookup_redis(...)`.
    on: the key columns, or a map from those of `df` to those of the table.
    how: inner, left, semi or anti.
    setup: SQL that each Python worker runs once, such as CREATE SECRET and ATTACH.
    condition: more SQL for the ON clause, in which the two sides are `stream` and `lookup`.
    columns: those of the table to add, or a map from them to new names. By default all but the keys.
    partition_by_key: shuffles first, so that each key goes to one task.
    tasks: into how many partitions, and among how many tasks a rate limit is shared. By default one for each core.
    options: the lookup options, such as cache_ttl. max_keys_per_second is for all tasks together.
    """
    keys = _key_pairs(on)
    if (rate := options.get("max_keys_per_second")) is not None or partition_by_key:
        tasks = tasks or df.sparkSession.sparkContext.defaultParallelism
        if rate is not None:
            # Each task's share is at least one key a second.
            tasks = max(1, min(tasks, int(rate)))
            options["max_keys_per_second"] = int(rate) // tasks
        by_key = [df["`" + name.replace("`", "``") + "`"] for name in keys]
        df = df.repartition(tasks, *by_key) if partition_by_key else df.coalesce(tasks)

    equalities = [f"stream.{identifier(ours)} = lookup.{identifier(theirs)}" for ours, theirs in keys.items()]
    join = Join(setup, table, how, " AND ".join([*equalities, f"({condition or 'true'}\n)"]), options)
    added = join.choose_columns(to_arrow_schema(df.schema), columns, keys.values())
    schema = StructType([*df.schema.fields, *from_arrow_schema(added, prefer_timestamp_ntz=True).fields])
    return df.mapInArrow(JoinTask(join, to_arrow_schema(schema), metrics), schema)
