#!/usr/bin/env bash
# Usage: ensure_env.sh ENVIRONMENT_FILE PREFIX
# Creates the conda environment at PREFIX, unless a finished one is there.
set -euo pipefail
file=$1 prefix=$2

mkdir -p "$(dirname "$prefix")"
exec 9>"$prefix.lock"
flock 9
[ -e "$prefix/.ready" ] && exit 0
rm -rf "$prefix"

echo "Installing $file into $prefix" >&2
if command -v micromamba >/dev/null; then
	micromamba create --yes --quiet --prefix "$prefix" --file "$file"
elif command -v mamba >/dev/null; then
	mamba env create --yes --quiet --prefix "$prefix" --file "$file"
elif command -v conda >/dev/null; then
	conda env create --quiet --prefix "$prefix" --file "$file"
else
	echo "keyjoin installs its compiler and libraries with micromamba, mamba or conda, and found none on PATH." >&2
	echo "micromamba is one file and needs no root:" >&2
	echo "  https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
	exit 1
fi
touch "$prefix/.ready"
