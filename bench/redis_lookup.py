"""Distinct keys looked up in Redis hashes, against a bare pipelined hiredis client."""

import statistics
import struct
import tempfile
from pathlib import Path

import duckdb

from bench.measure import Target, program, run_process, spread
from testbed.redis import PASSWORD, Redis

KEYS = 2_000_000
PIPELINES = [(depth, connections) for depth in (256, 2048) for connections in (1, 2)]
FILL = """for id = 1, ARGV[1] do
    redis.call('HSET', 'customer:' .. id, 'name', 'customer-' .. id, 'tier', 'gold', 'score', id % 1000 / 10) end"""


def write_keys(folder: Path) -> None:
    keys = f"SELECT 1 + i * 2654435761 % {KEYS} AS id FROM range({KEYS}) t(i)"
    duckdb.execute(f"COPY ({keys}) TO '{folder}/keys.parquet'")
    (folder / "keys").write_bytes(struct.pack(f"<{KEYS}q", *(key for (key,) in duckdb.execute(keys).fetchall())))


def time_bare_client(server: Redis, folder: Path, pipeline: tuple[int, int]) -> float:
    seconds, found = run_process(
        program("floor_redis"), str(server.port), PASSWORD, folder / "keys", *map(str, pipeline)
    ).output.split()
    if int(found) != KEYS:
        raise RuntimeError(f"the bare client found {found} hashes")
    return float(seconds)


def time_keyjoin(server: Redis, folder: Path) -> float:
    columns = "{id: 'BIGINT', name: 'VARCHAR', tier: 'VARCHAR', score: 'DOUBLE'}"
    query = f"""SELECT count(*) FILTER (name = 'customer-' || id AND tier = 'gold' AND score = id % 1000 / 10)
        FROM stream_files('keys.parquet')
        JOIN lookup_redis('{server.url()}', 'customer:{{id}}', columns = {columns}) USING (id)"""
    done = run_process(program("keyjoin"), "sql", "--no-header", query, cwd=folder)
    if int(done.output) != KEYS:
        raise RuntimeError(f"only {done.output} rows are right")
    return done.seconds


def run(rounds: int) -> list[Target]:
    with Redis("--busy-reply-threshold", "600000") as server, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        server.connect().eval(FILL, 0, KEYS)
        write_keys(folder)
        best = min(PIPELINES, key=lambda pipeline: time_bare_client(server, folder, pipeline))
        bare, ours = zip(
            *((time_bare_client(server, folder, best), time_keyjoin(server, folder)) for _ in range(rounds)),
            strict=True,
        )
    print(f"\nRedis lookups of {KEYS:,} distinct keys; medians of {rounds} rounds")
    print(
        f"  bare hiredis client {spread(bare)}, {KEYS / statistics.median(bare):,.0f} keys/s;"
        f" depth and connections {best}"
    )
    print(f"  keyjoin             {spread(ours)}, {KEYS / statistics.median(ours):,.0f} keys/s", flush=True)
    return [
        Target(
            "Redis lookups, share of the bare client's keys/s",
            statistics.median(bare) / statistics.median(ours),
            0.7,
            False,
        )
    ]
