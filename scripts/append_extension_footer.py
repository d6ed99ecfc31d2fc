"""Copy a shared library and append the footer that DuckDB checks before it loads an extension.

Usage: append_extension_footer.py LIBRARY OUTPUT EXTENSION_VERSION
"""

import sys
from pathlib import Path

import duckdb

FIELD_BYTES = 32
SIGNATURE_BYTES = 256
FOOTER_FORMAT = "4"


def footer(extension_version: str) -> bytes:
    [(platform,)] = duckdb.sql("PRAGMA platform").fetchall()
    fields = [FOOTER_FORMAT, platform, f"v{duckdb.__version__}", extension_version, "CPP", "", "", ""]
    # DuckDB reads the fields from last to first. A signature of zeros marks the extension as unsigned.
    return b"".join(field.encode().ljust(FIELD_BYTES, b"\0") for field in reversed(fields)) + bytes(SIGNATURE_BYTES)


if __name__ == "__main__":
    library, output, version = sys.argv[1:]
    Path(output).write_bytes(Path(library).read_bytes() + footer(version))
