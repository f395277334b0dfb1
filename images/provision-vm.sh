#!/bin/sh
# Lima runs this as root at each boot of the microvm tier's machine.
set -eu

# The guest builds each sandbox from namespaces, as an ordinary user.
sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

# A run's capability probe reports what a failed install left out, and the next boot tries again.
cd /usr/share/cowork
[ ! -e installed ] || exit 0
NODE_VERSION=$(sed -n 's/^ARG NODE_VERSION=//p' Dockerfile)
NODE_MIRROR=$(sed -n 's/^ARG NODE_MIRROR=//p' Dockerfile)
export NODE_VERSION NODE_MIRROR NPM_CONFIG_PREFIX=/usr/local/lib/node_modules_global
if sh /usr/share/cowork/install.sh core; then
    touch installed
fi
