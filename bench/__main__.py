"""Usage: make bench [BENCH_ARGS='--rounds 3 postgres']"""

import argparse
import sys

from bench import postgres_lookup

BENCHMARKS = {"postgres": postgres_lookup.run}


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument("names", nargs="*", choices=BENCHMARKS, help="all of them by default")
    parser.add_argument("--rounds", type=int, default=5, help="how often each program is timed")
    arguments = parser.parse_args()
    targets = [target for name in arguments.names or BENCHMARKS for target in BENCHMARKS[name](arguments.rounds)]
    print()
    for target in targets:
        print(target)
    return 0 if all(target.is_met for target in targets) else 1


sys.exit(main())
