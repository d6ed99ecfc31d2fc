"""Spares a Python worker two chores that Spark has it repeat for each task, which can take longer than the lookups."""

import functools
import gc
import re
import sys
import zipimport

_SPARKS_ARCHIVES = re.compile(r".*/(pyspark\.zip|py4j[^/]*\.zip|spark-core[^/]*\.jar)")


@functools.cache
def _exempt_modules_from_collection() -> None:
    """A full collection follows each task. What is alive after the first one is mostly pandas and pyarrow."""
    gc.collect()
    gc.freeze()


def prepare_for_next_task() -> None:
    _exempt_modules_from_collection()
    # Each task invalidates the import caches, and before Python 3.13 each importer then reads its whole archive's index
    # again. These archives never change, and an import that needs one makes a new importer.
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter) and _SPARKS_ARCHIVES.fullmatch(importer.archive):
            del sys.path_importer_cache[path]
