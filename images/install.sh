#!/bin/sh
# Installs one set of packages.txt, `core` or `full`, on a Debian or Ubuntu base.
set -eu
set_name=$1

packages() {
    awk -v section="[$set_name $1]" '/^\[/ { on = ($0 == section); next } on && !/^#/' "$(dirname "$0")/packages.txt"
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

# The distribution's own copies cannot be uninstalled by pip, so the pinned ones go in front of them.
if [ "$set_name" = core ]; then
    python3 -m pip install --ignore-installed pip
    install_node
    packages npm | xargs npm install --global
    npm cache clean --force
    packages pip | xargs python3 -m pip install --ignore-installed
else
    packages pip | xargs python3 -m pip install
fi
