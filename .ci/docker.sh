# shellcheck shell=bash
# Sourced by .ci/run, as root.

# Starts a private Docker engine with no network, and makes a base image without a registry.
start_docker() {
    local state=/var/lib/cowork-ci run=/run/cowork-ci
    export DOCKER_HOST=unix://$run/docker.sock COWORK_TEST_BASE_IMAGE=cowork-test-base
    if ! docker info >/dev/null 2>&1; then
        rm -rf $run && mkdir -p $run $state
        setsid unshare -n dockerd -H "$DOCKER_HOST" --data-root $state --exec-root $run/exec --pidfile $run/pid \
            --bridge none --iptables=false --ip-forward=false --ip-masq=false >$run/log 2>&1 </dev/null &
        own_docker=$run/pid
        for _ in $(seq 120); do docker info >/dev/null 2>&1 && break; sleep 0.5; done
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

# Starts rootless Docker and rootless Podman for a user of their own, each with no network and with the base image.
start_rootless_engines() {
    local user=cowork-rootless run=/run/cowork-ci/rootless engine
    id $user >/dev/null 2>&1 || useradd --create-home $user
    install -d -o $user -m 700 $run
    export COWORK_TEST_ROOTLESS_DOCKER=$run/docker.sock COWORK_TEST_PODMAN=$run/podman.sock
    local as_user=(setsid unshare -n setpriv --reuid "$user" --regid "$user" --clear-groups
        env -i -C / HOME="/home/$user" USER="$user" XDG_RUNTIME_DIR="$run" PATH=/usr/sbin:/usr/bin)
    docker -H unix://$run/docker.sock version >/dev/null 2>&1 ||
        "${as_user[@]}" rootlesskit --copy-up=/run --propagation=rslave sh -c "rm -f /run/docker /run/containerd; exec dockerd \
            --rootless --bridge none --iptables=false --ip-forward=false --ip-masq=false" >$run-docker.log 2>&1 </dev/null &
    docker -H unix://$run/podman.sock version >/dev/null 2>&1 ||
        "${as_user[@]}" podman --runtime runc system service --time 0 unix://$run/podman.sock >$run-podman.log 2>&1 </dev/null &
    for engine in docker podman; do
        for _ in $(seq 120); do docker -H unix://$run/$engine.sock version >/dev/null 2>&1 && break; sleep 0.5; done
        docker -H unix://$run/$engine.sock image inspect "$COWORK_TEST_BASE_IMAGE" >/dev/null 2>&1 ||
            docker save "$COWORK_TEST_BASE_IMAGE" | docker -H unix://$run/$engine.sock load || { cat $run-$engine.log; return 1; }
    done
}

# Leaves them running if they were there before.
stop_engines() {
    [[ -n ${own_docker:-} ]] || return 0
    kill "$(cat "$own_docker")" || true
    pkill -u cowork-rootless || true
}
