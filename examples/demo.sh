#!/usr/bin/env bash
# Runs enrich_orders.sql on generated data, in a temporary folder.
set -euo pipefail
examples=$(cd "$(dirname "$0")" && pwd)
# In the archive, or in a checkout.
keyjoin=$examples/../bin/keyjoin
[ -x "$keyjoin" ] || keyjoin=${KEYJOIN_BUILD:-$examples/../build}/bin/keyjoin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"${PYTHON:-python3}" "$examples/make_demo_data.py"

echo '$ keyjoin run enrich_orders.sql'
"$keyjoin" run "$examples/enrich_orders.sql"

query="FROM 'out/enriched/*.parquet' LIMIT 10"
printf '\n$ keyjoin sql "%s"\n' "$query"
"$keyjoin" sql "$query"

printf '\n$ keyjoin status state/enrich\n'
"$keyjoin" status state/enrich
