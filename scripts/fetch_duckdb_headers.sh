#!/usr/bin/env bash
# Usage: fetch_duckdb_headers.sh PYTHON REQUIREMENTS_FILE DESTINATION
set -euo pipefail
python=$1 requirements=$2 destination=$3

mkdir -p "$(dirname "$destination")"
exec 9>"$destination.lock"
flock 9
[ -e "$destination/.ready" ] && exit 0

echo "Fetching DuckDB's headers into $destination" >&2
download=$(mktemp -d)
trap 'rm -rf "$download"' EXIT
"$python" -m pip download --quiet --no-deps --no-binary duckdb --requirement "$requirements" --dest "$download"
rm -rf "$destination"
mkdir "$destination"
tar -xzf "$download"/duckdb-*.tar.gz -C "$destination" --strip-components=3 --wildcards \
	'*/external/duckdb/src/include' '*/external/duckdb/third_party/fmt/include' \
	'*/external/duckdb/third_party/utf8proc/include'
touch "$destination/.ready"
