#!/usr/bin/env bash
# Usage: create_env.sh ENVIRONMENT_FILE PREFIX
set -euo pipefail
file=$1 prefix=$2

if command -v micromamba >/dev/null; then
	micromamba create --yes --prefix "$prefix" --file "$file"
elif command -v mamba >/dev/null; then
	mamba env create --yes --prefix "$prefix" --file "$file"
elif command -v conda >/dev/null; then
	conda env create --prefix "$prefix" --file "$file"
else
	echo "keyjoin installs its compiler and libraries with micromamba, mamba or conda, and found none on PATH." >&2
	echo "micromamba is one file and needs no root:" >&2
	echo "  https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
	exit 1
fi
