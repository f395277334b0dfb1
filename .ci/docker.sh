# shellcheck shell=bash
# Sourced by .ci/run, as root: starts a private Docker engine with no network, and makes a base image without a registry.

start_docker() {
    local state=/var/lib/cowork-ci run=/run/cowork-ci
    export DOCKER_HOST=unix://$run/docker.sock COWORK_TEST_BASE_IMAGE=cowork-test-base
    if ! docker info >/dev/null 2>&1; then
        rm -rf $run && mkdir -p $run $state
        setsid unshare -n dockerd -H "$DOCKER_HOST" --data-root $state --exec-root $run/exec --pidfile $run/pid \
            --bridge none --iptables=false --ip-forward=false --ip-masq=false >$run/log 2>&1 </dev/null &
        trap 'kill "$(cat /run/cowork-ci/pid)"' EXIT
        for _ in $(seq 120); do docker info >/dev/null 2>&1 && break || sleep 0.5; done
        docker info >/dev/null || { cat $run/log; return 1; }
    fi
    if ! docker image inspect $COWORK_TEST_BASE_IMAGE >/dev/null 2>&1; then
        local root
        root=$(mktemp -d)
        chmod 755 "$root"
        debootstrap --variant=minbase --include=python3,curl,ca-certificates bookworm "$root" | tail -n 1
        tar -C "$root" -c . | docker import - $COWORK_TEST_BASE_IMAGE
        rm -rf "$root"
    fi
}
