"""The stores behind one interface: run their own SQL, load rows, and attach them."""

import itertools
import sqlite3

from tests.support.engine import literal

_numbers = itertools.count()


class SqlStore:
    placeholder = "%s"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def execute(self, sql):
        self.connection.execute(sql)

    def query(self, sql):
        return self.connection.execute(sql).fetchall()

    def insert(self, table, rows):
        if rows:
            values = ", ".join([self.placeholder] * len(rows[0]))
            self.connection.cursor().executemany(f"INSERT INTO {table} VALUES ({values})", rows)

    def attach_sql(self, name="db", options=""):
        return f"ATTACH {literal(self.location)} AS {name} (TYPE lookup{', ' if options else ''}{options})"

    def create_customers(self, count):
        """Ids from 0. Customer 7 is named 'c7'."""
        self.execute("CREATE TABLE customers (id BIGINT PRIMARY KEY, name TEXT)")
        self.insert("customers", [(i, f"c{i}") for i in range(count)])


class PostgresStore(SqlStore):
    name = "postgres"

    def __init__(self, server, create_options=""):
        self.server = server
        self.database = f"test_{next(_numbers)}"
        with server.connect() as connection:
            connection.execute(f"CREATE DATABASE {self.database} {create_options}")
        self.connection = server.connect(self.database)
        self.location = server.url(self.database)

    def __exit__(self, *_):
        super().__exit__()
        with self.server.connect() as connection:
            connection.execute(f"DROP DATABASE {self.database} WITH (FORCE)")

    def sessions(self, state="%"):
        """How many connections keyjoin has to this database."""
        sql = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'keyjoin' AND datname = %s AND state LIKE %s"
        return self.connection.execute(sql, [self.database, state]).fetchone()[0]


class SqliteStore(SqlStore):
    name = "sqlite"
    placeholder = "?"

    def __init__(self, path):
        self.location = str(path)
        self.connection = sqlite3.connect(path, autocommit=True)
        self.connection.execute("PRAGMA synchronous = off")

    def execute(self, sql):
        self.connection.executescript(sql)

    def insert(self, table, rows):
        self.connection.execute("BEGIN")
        super().insert(table, rows)
        self.connection.execute("COMMIT")
