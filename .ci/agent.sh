#!/usr/bin/env bash
# Usage: agent.sh COWORK
# Prints the path of the latest baseline's agent in the tests' cache, which holds others too. It downloads it if need be,
# and with it what every run needs of the toolchain.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

home=$(mktemp -d)
clean=(env -i HOME="$home" PATH="$PATH" XDG_CACHE_HOME="$root/target/tmp")
for name in $(compgen -e | grep -iE '^npm_|^pip_|^conda|_proxy$|cert'); do
    clean+=("$name=${!name}")
done
clean+=(npm_config_userconfig="$HOME/.npmrc" "$1")
trap '"${clean[@]}" daemon stop >/dev/null 2>&1 || true; rm -rf "$home"' EXIT
[[ $(uname -sm) != "Linux x86_64" ]] || "${clean[@]}" toolchain fetch --core >/dev/null
"${clean[@]}" agent fetch
