"""Stock DuckDB for Python, with the extension loaded."""

import contextlib
import json
import re
from pathlib import Path

import duckdb
import pytest

from testbed.server import BUILD


def literal(text):
    return "'" + str(text).replace("'", "''") + "'"


def write_json_lines(path, rows):
    """Under a hidden name first, as a stream's files should be written."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(".writing")
    hidden.write_text("".join(json.dumps(row) + "\n" for row in rows))
    hidden.rename(path)


@contextlib.contextmanager
def raises_named(name, *fragments):
    with pytest.raises(duckdb.Error, match=re.escape(f"[{name}]")) as caught:
        yield caught
    for fragment in fragments:
        assert fragment in str(caught.value)


class Engine:
    def __init__(self, database=":memory:"):
        self.connection = duckdb.connect(database, config={"allow_unsigned_extensions": True})
        self.connection.execute(f"LOAD {literal(BUILD / 'keyjoin.duckdb_extension')}")
        self.connection.execute("SET TimeZone = 'UTC'; SET threads = 4")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def rows(self, sql, parameters=None):
        if "/*+" in sql:
            [(sql,)] = self.connection.execute("SELECT keyjoin_apply_hints(?)", [sql]).fetchall()
        return self.connection.execute(sql, parameters).fetchall()

    def value(self, sql):
        [(value,)] = self.rows(sql)
        return value

    def column(self, sql):
        return [value for (value,) in self.rows(sql)]

    def metrics(self):
        return dict(self.rows("FROM keyjoin_metrics()"))

    def operators(self, sql):
        """The physical plan, parents first, as (name, details)."""
        [(_, plan)] = self.rows(f"EXPLAIN (FORMAT json) {sql}")
        pending, found = json.loads(plan), []
        while pending:
            node = pending.pop(0)
            found.append((node["name"].strip(), node["extra_info"]))
            pending[:0] = node["children"]
        return found

    def stream(self, name, query):
        """A view over a Parquet stream that holds the query's rows."""
        self.rows(f"COPY ({query}) TO '{name}.parquet'")
        self.rows(f"CREATE OR REPLACE VIEW {name} AS FROM stream_files('{name}.parquet')")

    def pipeline(self, name):
        result = self.connection.execute("FROM keyjoin_pipelines() WHERE name = ?", [name])
        return dict(zip([column[0] for column in result.description], result.fetchone(), strict=True))
