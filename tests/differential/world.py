"""Random schemas and data, held both in a store and in DuckDB's own tables.

s(id, a, b, n, x)       the stream. `a` and `b` are its keys, whose types may differ from the store's
t(k1, k2, v, w, nxt)    a lookup table. `nxt` is a key of u
u(k, label)             a lookup table with unique keys
d(n, m)                 a static table
"""

import json
from dataclasses import dataclass

TEXTS = ["", "a", "A", "a ", " a", "b", "o'b", 'say "x"', "back\\slash", "\\", "é", "e\u0301", "日本", "🦆", "{a,b}"]
TEXTS += [
    "NULL",
    "%",
    "%41",
    "a:b",
    ":",
    "a/b",
    "..",
    "?q=1#f",
    "line\nbreak",
    "nul\0",
    "'); DROP TABLE t; --",
    "ß",
    "ss",
]
UUIDS = [
    f"{prefix}-0000-4000-8000-00000000000{last}" for prefix in ("00000000", "8000abcd", "ffffffff") for last in "1f"
]
NUMBERS = ["0", "1", "2", "-1", "7", "1.5", "1.25", "1.255", "0.1", "32767", "32768", "-2147483649", "16777217"]
NUMBERS += ["9007199254740992", "9007199254740993", "9223372036854775807", "9223372036854775808"]
TIMES = ["2026-03-08", "2026-03-09", "2026-03-08 02:30:00", "2026-03-08 03:30:00", "2026-03-08 07:30:00", "1969-12-31"]
TIMES += [
    "2026-03-08 00:00:00.001",
    "2026-03-08 00:00:00.000001",
    "2026-03-08 00:00:00.000000001",
    "2026-11-01 01:30:00",
]
EXACT_NUMBERS = ["SMALLINT", "INTEGER", "BIGINT", "DECIMAL(9,2)", "DECIMAL(30,6)"]


@dataclass
class Family:
    """Types that SQL can compare, and values, as text, that are likely to collide."""

    values: list
    stored_types: list
    more_stream_types: list


INTEGERS = Family(["0", "1", "2", "-1"], ["BIGINT"], [])
TEXT = Family(TEXTS, ["VARCHAR"], [])
STORABLE_TEXT = Family([text for text in TEXTS if "\0" not in text], ["VARCHAR"], [])
FAMILIES = [
    TEXT,
    TEXT,
    Family(NUMBERS, EXACT_NUMBERS, ["TINYINT", "UBIGINT", "HUGEINT", "DECIMAL(18,3)"]),
    Family(NUMBERS, [*EXACT_NUMBERS, "DOUBLE"], ["FLOAT"]),
    Family(["0.0", "-0.0", "nan", "-nan", "inf", "-inf", "0.1", "1.5", "1e300"], ["FLOAT", "DOUBLE"], []),
    Family([*UUIDS, UUIDS[3].upper()], ["UUID"], ["VARCHAR"]),
    Family(TIMES, ["DATE", "TIMESTAMP", "TIMESTAMPTZ"], ["TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"]),
    Family(["", "\\x00", "\\x00\\x00", "a", "A", "a ", "\\xFF\\x27\\x5C"], ["BLOB"], []),
    Family(["true", "false"], ["BOOLEAN"], []),
]


class World:
    def __init__(self, rng, engine, store, families=FAMILIES, is_large=False):
        self.rng, self.engine, self.store, self.is_large = rng, engine, store, is_large
        usable = [family for family in families if set(family.stored_types) & set(store.types)]
        chosen = [rng.choice(usable), rng.choice(usable)]
        self.pools = [rng.sample(family.values, min(len(family.values), rng.randint(2, 7))) for family in chosen]
        if is_large:
            chosen[0], self.pools[0] = INTEGERS, [str(i) for i in range(6000)]
        self.key_types = [
            rng.choice([kind for kind in family.stored_types if kind in store.types]) for family in chosen
        ]
        stream_types = [rng.choice(family.stored_types + family.more_stream_types) for family in chosen]
        is_utc = engine.value("SELECT current_setting('TimeZone')") == "UTC"
        self.key_depends_on_time_zone = not is_utc and [self.key_types[0], stream_types[0]].count("TIMESTAMPTZ") == 1
        self.keys = ["k1"] if not store.is_sql and rng.random() < 0.5 else ["k1", "k2"]
        small = ["0", "1", "2", "3", "4"]
        self.words = words = rng.sample(STORABLE_TEXT.values, 3)

        t = {"k1": self.key_types[0], "k2": self.key_types[1], "v": "BIGINT", "w": "VARCHAR", "nxt": "BIGINT"}
        self._store(
            "t", t, self.keys, [*self.pools, small, words, small], 3000 if is_large else rng.choice([0, 1, 6, 25, 25])
        )
        self._store("u", {"k": "BIGINT", "label": "VARCHAR"}, ["k"], [small, words], 5, is_unique=True)
        self._fill("d", {"n": "INTEGER", "m": "INTEGER"}, [small, small], 6)
        s = {"a": stream_types[0], "b": stream_types[1], "n": "INTEGER", "x": "VARCHAR"}
        self._fill("unnumbered", s, [*self.pools, small, words], 5000 if is_large else rng.choice([0, 1, 8, 20, 20]))
        # Read back, so that both sides have the types that Parquet can keep.
        engine.stream("stream", "SELECT rowid AS id, * FROM unnumbered")
        engine.rows("CREATE TABLE s AS FROM 'stream.parquet'")

    def _fill(self, table, columns, pools, count):
        null_share = self.rng.choice([0, 0.1, 0.3])
        values = [
            [None if self.rng.random() < null_share else self.rng.choice(pool) for _ in range(count)] for pool in pools
        ]
        selected = ", ".join(
            f"TRY_CAST(unnest(?::JSON::VARCHAR[]) AS {kind}) AS {name}" for name, kind in columns.items()
        )
        self.engine.rows(f"CREATE TABLE {table} AS SELECT {selected}", list(map(json.dumps, values)))

    def _store(self, table, columns, keys, pools, count, is_unique=False):
        """Rows that the store cannot hold leave the local copy too."""
        self._fill(table, columns, pools, count)
        kept, seen = {}, set()
        for rowid, *row in self.engine.rows(f"SELECT rowid, * FROM {table}"):
            key = tuple(row[: len(keys)])
            is_repeated = (is_unique or self.store.has_unique_keys) and self.store.address_of(key) in seen
            if all(map(self.store.can_hold, row)) and (self.store.is_sql or None not in key) and not is_repeated:
                kept[rowid] = row
                seen.add(self.store.address_of(key))
        self.engine.rows(f"DELETE FROM {table} WHERE rowid NOT IN (SELECT unnest('{list(kept)}'::BIGINT[]))")
        self.store.load(table, columns, keys, list(kept.values()))
