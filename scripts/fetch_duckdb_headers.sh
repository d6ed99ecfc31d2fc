#!/usr/bin/env bash
# Usage: fetch_duckdb_headers.sh PYTHON REQUIREMENTS_FILE DESTINATION
set -euo pipefail
python=$1 requirements=$2 destination=$3

download=$(mktemp -d)
trap 'rm -rf "$download"' EXIT
"$python" -m pip download --no-deps --no-binary duckdb --requirement "$requirements" --dest "$download"
mkdir "$destination"
tar -xzf "$download"/duckdb-*.tar.gz -C "$destination" --strip-components=3 --wildcards \
	'*/external/duckdb/src/include' '*/external/duckdb/third_party/fmt/include' \
	'*/external/duckdb/third_party/utf8proc/include' '*/external/duckdb/extension/parquet/include' \
	'*/external/duckdb/third_party/parquet' '*/external/duckdb/third_party/fastpforlib' '*/external/duckdb/third_party/thrift' \
	'*/external/duckdb/extension/tpcds/dsdgen/queries'
