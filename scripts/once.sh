#!/usr/bin/env bash
# Usage: once.sh DESTINATION COMMAND...
# Runs the command, which fills the folder DESTINATION, unless an earlier run of it finished. Shows its output if it fails.
set -euo pipefail
destination=$1
shift

mkdir -p "$(dirname "$destination")"
exec 9>"$destination.lock"
flock 9
[ -e "$destination/.ready" ] && exit 0

echo "Installing $destination" >&2
rm -rf "$destination"
if ! output=$("$@" 2>&1); then
	echo "$output" >&2
	exit 1
fi
touch "$destination/.ready"
