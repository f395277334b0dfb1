# shellcheck shell=bash
# Sourced. Names the release archive for this machine, such as cowork-linux-x86_64.tar.gz.
PLATFORM=$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m | sed s/arm64/aarch64/)
export ARCHIVE=cowork-$PLATFORM.tar.gz
