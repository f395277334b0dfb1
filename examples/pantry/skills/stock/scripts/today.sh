#!/bin/bash
set -euo pipefail
case "${1:-}" in
--long) date '+%A, %d %B %Y' ;;
*) date +%F ;;
esac
