"""Where the compiled parts are: in the wheel, or in a checkout's build folder."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_NATIVE = _PACKAGE / "_native" if (_PACKAGE / "_native").exists() else _PACKAGE.parent.parent / "build"


def extension_path() -> Path:
    """The file that DuckDB's `LOAD` takes."""
    return _NATIVE / "keyjoin.duckdb_extension"


def program_path() -> Path:
    return _NATIVE / "bin/keyjoin"
