#!/usr/bin/env bash
# Usage: check-glibc.sh VERSION PROGRAM...
# Fails if a program needs a newer glibc than that version.
set -euo pipefail
oldest=$1
shift
for program in "$@"; do
    needed=$(readelf --version-info "$program" | sed -n 's/.*Name: GLIBC_\([0-9.]\{1,\}\) .*/\1/p' | sort -V | tail -n 1)
    if [[ -z $needed ]] || ! printf '%s\n' "$needed" "$oldest" | sort -V -C; then
        echo "$program needs glibc ${needed:-of an unknown version}, and must run with $oldest" >&2
        exit 1
    fi
done
