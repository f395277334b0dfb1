#!/bin/sh
# Installs one set of packages.txt, `core` or `full`, on a Debian or Ubuntu base.
set -eu
set_name=$1
lane=${COWORK_LANE:-local}
here=$(dirname "$0")

packages() {
    awk -v both="[$set_name $1]" -v own="[$set_name $1 $lane]" \
        '/^\[/ { on = ($0 == both || $0 == own); next } on && !/^#/' "$here/packages.txt"
}

# The versions that the native sandbox has, also of the libraries that the list does not pin.
locked_versions() {
    python3 -c 'import json, sys
for part in json.load(sys.stdin)["parts"]:
    if part["id"].startswith(sys.argv[1]):
        print(*("==".join(pin) for pin in part.get("libraries", {}).items()), sep="\n")' "$lane/" <"$here/parts.json"
}

install_node() {
    case $(uname -m) in
        x86_64) archive=node-v$NODE_VERSION-linux-x64.tar.gz ;;
        aarch64) archive=node-v$NODE_VERSION-linux-arm64.tar.gz ;;
        *) echo "there is no agent for $(uname -m)" >&2 && exit 1 ;;
    esac
    cd /tmp
    curl -fsSLO "$NODE_MIRROR/v$NODE_VERSION/$archive"
    curl -fsSL "$NODE_MIRROR/v$NODE_VERSION/SHASUMS256.txt" | grep " $archive\$" | sha256sum -c -
    tar -xzf "$archive" -C /usr/local --strip-components=1 --no-same-owner
    rm "$archive"
}

export DEBIAN_FRONTEND=noninteractive PIP_BREAK_SYSTEM_PACKAGES=1 PIP_NO_CACHE_DIR=1
apt-get update
packages apt | xargs apt-get install -y --no-install-recommends
rm -rf /var/lib/apt/lists/*

locked_versions >/tmp/locked.txt
# The distribution's own copies cannot be uninstalled by pip, so the pinned ones go in front of them.
if [ "$set_name" = core ]; then
    python3 -m pip install --ignore-installed pip
    install_node
    packages npm | xargs npm install --global
    npm cache clean --force
    packages pip | xargs python3 -m pip install --constraint /tmp/locked.txt --ignore-installed
else
    packages pip | xargs python3 -m pip install --constraint /tmp/locked.txt
fi
rm /tmp/locked.txt
