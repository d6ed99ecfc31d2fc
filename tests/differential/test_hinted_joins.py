"""Random joins give the same rows with a hint as without. Without one, DuckDB runs them on its own."""

import random
from collections import Counter

import pytest

# Each makes a key of the number n, with values that are equal but differ in their bytes.
KEYS = [
    "n",
    "n::HUGEINT << 70",
    "'a longer text than is inlined ' || n",
    "(if(i % 2 = 0, 'a', 'A') || n) COLLATE NOCASE",
    "CASE n WHEN 0 THEN if(i % 2 = 0, 0.0::DOUBLE, '-0.0'::DOUBLE) WHEN 1 THEN 'nan'::DOUBLE ELSE n / 4 END",
    "if(i % 2 = 0, to_days(n::INT), to_hours(24 * n))",
    "if(n IS NULL, NULL, [n // 2, nullif(n % 2, 0)])",
    "if(n IS NULL, NULL, {a: n // 3, b: nullif(n % 3, 0)::VARCHAR})",
]
EQUALITIES = ["{0}.k = {1}.k", "{1}.k IS NOT DISTINCT FROM {0}.k", "{0}.k = {1}.k AND {1}.v = {0}.v + 1"]
RESIDUALS = ["{0}.v < {1}.v", "{0}.v + {1}.v > 4", "({0}.v = 1 OR {1}.v = 2)", "{0}.v > 1", "{1}.v IS NULL"]
HINTS = ["BROADCAST", "MERGE", "SHUFFLE_HASH", "SHUFFLE_REPLICATE_NL"]


def create_tables(engine, draw):
    key = draw.choice(KEYS)
    large = draw.random() < 0.2
    for name in "abc":
        rows = draw.choice([0, 2500, 5000] if large and name != "c" else [0, 1, 7, 40, 40, 40])
        keys = draw.choice([3, 1000, 6000] if name == "b" and large else [1000, 6000] if rows > 40 else [3, 10])
        salt = draw.randrange(10**6)
        engine.rows(f"""
            CREATE OR REPLACE TABLE {name} AS
            SELECT i, {key} AS k, nullif(hash(i, {salt}, 1) % 6, 5)::INT AS v, [i || ' in a list'] AS payload
            FROM (SELECT i, if(hash(i, {salt}, 2) % 9 = 0, NULL, hash(i, {salt}) % {keys})::BIGINT AS n
                  FROM range({rows}) t(i))""")
    return large


def condition(draw, left, right, needs_key):
    terms = [draw.choice(EQUALITIES)] if needs_key or draw.random() < 0.8 else []
    terms += draw.sample(RESIDUALS, draw.choice([0, 0, 1, 2] if terms else [1, 2]))
    return " AND ".join(terms).format(left, right)


def query(draw, large):
    """Its text, with <HINT> where a hint may stand, and the relations that each may name."""
    on, kind = condition(draw, "a", "b", large), draw.choice(["", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"])
    columns = "a.i, a.payload" + ("" if kind in ("SEMI", "ANTI") else ", b.i, b.payload")
    where = draw.choice(["true", "true", "a.v <> 2", "a.v IS NULL OR a.i % 2 = 0"])
    subquery = f"(SELECT <HINT> {{}} FROM b WHERE {on})"
    negation = draw.choice(["", "NOT"])
    return draw.choice(
        [
            *[(f"SELECT <HINT> {columns} FROM a {kind} JOIN b ON {on} WHERE {where}", "ab")] * 4,
            (f"SELECT <HINT> count(*) FROM a {kind} JOIN b ON {on} WHERE {where}", "ab"),
            (f"SELECT <HINT> a.i, b.i FROM a, b WHERE {on} ORDER BY ALL LIMIT 20", "ab"),
            (
                f"SELECT <HINT> {columns}, c.i FROM a {kind} JOIN b ON {on} {draw.choice(['', 'LEFT', 'FULL'])} JOIN c"
                f" ON {condition(draw, 'a', 'c', True)} WHERE {where}",
                "abc",
            ),
            (f"SELECT i FROM a WHERE ({where}) AND {negation} EXISTS {subquery.format(1)}", "b"),
            (f"SELECT i FROM a WHERE v {negation} IN (SELECT <HINT> v FROM b WHERE i % 2 = 0)", "b"),
            (f"SELECT i, {subquery.format('max(b.i)')} FROM a", "b"),
        ]
    )


@pytest.mark.parametrize("threads", [1, 4])
def test_hints_change_no_row(engine, request, seed, report, threads):
    engine.rows(f"SET threads = {threads}")
    draw, followed = random.Random(seed * 10 + threads), Counter()
    for case in range(request.config.getoption("cases")):
        if case % 10 == 0:
            large = create_tables(engine, draw)
        sql, relations = query(draw, large)
        hints = " ".join(f"{draw.choice(HINTS)}({name})" for name in draw.sample(relations, len(relations) // 2 + 1))
        hinted = sql.replace("<HINT>", f"/*+ {hints} */")
        rows = [Counter(map(repr, engine.rows(each))) for each in (hinted, sql.replace("<HINT>", ""))]
        assert rows[0] == rows[1], f"case {case}: {hinted}"
        followed.update(name for name, details in engine.operators(hinted) if "Hint" in details)
    report(dict(followed))
    assert len(followed) == 5


@pytest.mark.parametrize("hint", HINTS[:3])
@pytest.mark.parametrize("kind", ["", "LEFT", "FULL", "SEMI", "ANTI"])
def test_on_enough_rows_for_every_thread(engine, hint, kind):
    engine.rows("""
        CREATE TABLE a AS SELECT i, nullif(hash(i) % 300000, 7) AS k FROM range(400000) t(i);
        CREATE TABLE b AS SELECT i, if(i < 5000, 11, nullif(hash(i, 1) % 500000, 7)) AS k FROM range(400000) t(i)""")
    total = "count(*), sum(hash(a.i))" if kind in ("SEMI", "ANTI") else "count(*), sum(hash(a.i, b.i))"
    sql = f"SELECT {{}} {total} FROM a {kind} JOIN b ON a.k = b.k AND a.i % 5 <> b.i % 5"
    assert engine.rows(sql.format(f"/*+ {hint}(b) */")) == engine.rows(sql.format(""))
