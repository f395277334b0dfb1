#!/usr/bin/env bash
# A real Kubernetes of one node, for the tests: etcd, API server, scheduler, controllers, kubelet and containerd.
#
#   .ci/kubernetes.sh up | down | load
#
# It needs root, micromamba, and Debian's containerd, runc, containernetworking-plugins, iproute2 and socat. All of it lives in
# namespaces of its own, with no route out. `up` leaves a kubeconfig, and `load` takes an image's archive on stdin.
set -euo pipefail
self=$(realpath "$0")
programs=${COWORK_KUBERNETES_PROGRAMS:-${self%/.ci/*}/target/kubernetes}
state=/var/lib/cowork-ci-kubernetes
version=1.34.3
port=16443
export PATH=$programs/bin:$PATH:/usr/sbin:/sbin KUBECONFIG=$state/kubeconfig

await() {
    for _ in $(seq 600); do "$@" >/dev/null 2>&1 && return; sleep 0.2; done
    echo "$0: gave up waiting for \`$*\`; the logs are in $state" >&2
    return 1
}

# One for each hierarchy, inside the caller's own, so that the caller's limits still hold.
cgroups() {
    local controllers path mount
    while IFS=: read -r _ controllers path; do
        mount=/sys/fs/cgroup/${controllers#name=}
        [ -n "$controllers" ] || [ -e "$mount/cgroup.procs" ] || mount+=unified
        [ ! -d "$mount" ] || echo "$mount${path%/}/cowork-kubernetes"
    done </proc/self/cgroup
}

up() {
    [ -x "$programs/bin/kubelet" ] || micromamba create --quiet --yes --prefix "$programs" --channel conda-forge \
        kubernetes-{server,node,client}=$version etcd
    kubectl get node localhost >/dev/null 2>&1 && return
    down
    mkdir -p $state
    cgroups >$state/cgroups
    (
        while read -r cgroup; do
            mkdir -p "$cgroup"
            for file in cpuset.{cpus,mems}; do
                [[ $cgroup != */cpuset/* ]] || cat "$cgroup/../$file" >"$cgroup/$file"
            done
            echo $BASHPID >"$cgroup/cgroup.procs"
        done <$state/cgroups
        setsid socat TCP-LISTEN:$port,bind=127.0.0.1,fork,reuseaddr,nodelay UNIX-CONNECT:$state/api.sock &
        echo $! $BASHPID >$state/pids
        exec setsid env -i PATH="$PATH" HOME=$state COWORK_KUBERNETES_PROGRAMS="$programs" \
            unshare --net --mount --uts --ipc --cgroup --pid --fork --kill-child --mount-proc "$self" inside
    ) >$state/up.log 2>&1 </dev/null &
    await test -e $state/ready
}

down() {
    [ -e $state/pids ] || return 0
    xargs kill -9 <$state/pids 2>/dev/null || true
    while read -r cgroup; do
        [ ! -d "$cgroup" ] || await find "$cgroup" -depth -type d -exec rmdir {} +
    done <$state/cgroups
    find $state -mindepth 1 -delete
}

isolate() {
    local controllers mount setting
    ip link set lo up
    hostname localhost
    mount -t tmpfs none /run
    mount -t tmpfs none /var/log
    if [ -e /sys/fs/cgroup/cgroup.procs ]; then
        umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup
        # A cgroup that hands controllers down can hold no process.
        mkdir /sys/fs/cgroup/node && echo 1 >/sys/fs/cgroup/node/cgroup.procs
    else
        mount -t tmpfs none /sys/fs/cgroup
        while IFS=: read -r _ controllers _; do
            mount=/sys/fs/cgroup/${controllers#name=}
            case $controllers in
            '') mount --mkdir -t cgroup2 none "${mount}unified" ;;
            name=*) mount --mkdir -t cgroup -o "none,$controllers" none "$mount" ;;
            *) mount --mkdir -t cgroup -o "$controllers" none "$mount" ;;
            esac
        done </proc/self/cgroup
    fi
    # The kubelet sets these for the whole machine, unless it reads the values that it wants.
    for mount in /proc/sys/{vm,kernel}; do mount --bind -o ro "$mount" "$mount"; done
    for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
        echo "${setting#*=}" >"/run/${setting//[\/=]/_}"
        mount --bind "/run/${setting//[\/=]/_}" "/proc/sys/${setting%=*}"
    done
    mount --make-rshared /
}

# Debian's bridge enforces no policy. In a namespace whose name starts with `enforced`, this stands in for a plugin that does.
# With `unreachable`, it cuts off the pods of the probe too.
write_network() {
    mkdir cni plugins
    ln -s /usr/lib/cni/{bridge,host-local,loopback} plugins/
    cat >plugins/policy <<'SCRIPT'
#!/bin/sh
cut_off() {
    nsenter --net="$CNI_NETNS" ip neighbour add 198.51.100.1 lladdr 02:00:00:00:00:01 dev eth0 &&
        nsenter --net="$CNI_NETNS" ip route replace 198.51.100.0/24 via 198.51.100.1 dev eth0 onlink
}
case $CNI_COMMAND,$CNI_ARGS in
ADD,*K8S_POD_NAMESPACE=unreachable*) cut_off ;;
ADD,*K8S_POD_NAME=cowork-probe-*) ;;
ADD,*K8S_POD_NAMESPACE=enforced*) cut_off ;;
esac
exec jq '.prevResult // {cniVersion: "1.0.0", supportedVersions: ["1.0.0"]}'
SCRIPT
    chmod +x plugins/policy
    jq -n --arg leases $state/leases '{cniVersion: "1.0.0", name: "pods", plugins: [
        {type: "bridge", ipam: {type: "host-local", subnet: "198.51.100.0/24", dataDir: $leases}}, {type: "policy"}]}' >cni/pods.conflist
}

# No registry can be reached, so the image that holds a pod's namespaces is made of this machine's `sleep`.
import_pause_image() {
    mkdir -p pause/root
    ldd /bin/sleep | grep -o '/[^ ]*' | xargs cp --dereference --parents --target-directory pause/root /bin/sleep
    tar -C pause/root -cf pause/layer.tar .
    jq -n --arg layer "sha256:$(sha256sum pause/layer.tar | cut -c-64)" --arg architecture "$(dpkg --print-architecture)" \
        '{os: "linux", $architecture, config: {Cmd: ["/bin/sleep", "infinity"]}, rootfs: {type: "layers", diff_ids: [$layer]}}' >pause/config.json
    echo '[{"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]' >pause/manifest.json
    tar -C pause -c manifest.json config.json layer.tar | load
}

load() {
    ctr --address $state/containerd.sock --namespace k8s.io images import -
}

inside() {
    cd $state
    isolate
    write_network
    local token
    token=$(openssl rand -hex 16)
    echo "$token,admin,1,system:masters" >tokens.csv
    openssl genrsa -out accounts.key 2048
    etcd --data-dir /run/etcd --log-level warn >etcd.log 2>&1 &
    kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --secure-port $port --advertise-address 127.0.0.1 \
        --endpoint-reconciler-type none --cert-dir certs --token-auth-file tokens.csv --authorization-mode RBAC \
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key --service-account-issuer https://localhost \
        --service-cluster-ip-range 127.1.0.0/24 --kubelet-preferred-address-types Hostname >apiserver.log 2>&1 &
    socat UNIX-LISTEN:api.sock,fork TCP:127.0.0.1:$port,nodelay 2>/dev/null &

    cat >containerd.toml <<TOML
version = 2
root = "$state/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "$state/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
cni = {bin_dir = "$state/plugins", conf_dir = "$state/cni"}
TOML
    containerd --config containerd.toml >containerd.log 2>&1 &
    await ctr --address containerd.sock version
    import_pause_image

    jq -n --arg token "$token" --arg server https://127.0.0.1:$port --arg authority $state/certs/apiserver.crt '{
        apiVersion: "v1", kind: "Config", "current-context": "test", users: [{name: "admin", user: {$token}}],
        clusters: [{name: "test", cluster: {$server, "certificate-authority": $authority}}],
        contexts: [{name: "test", context: {cluster: "test", user: "admin"}}]}' >"$KUBECONFIG"
    await kubectl get --raw /readyz
    local client=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
    kube-scheduler "${client[@]}" >scheduler.log 2>&1 &
    kube-controller-manager "${client[@]}" --controllers namespace,resourcequota,serviceaccount >controllers.log 2>&1 &

    jq -n --arg runtime unix://$state/containerd.sock '{
        apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration", address: "127.0.0.1", containerRuntimeEndpoint: $runtime,
        authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}, authorization: {mode: "AlwaysAllow"},
        failSwapOn: false, oomScoreAdj: 0, cgroupDriver: "cgroupfs", resolvConf: "", makeIPTablesUtilChains: false, podPidsLimit: 1024,
        evictionHard: {"memory.available": "1Mi"}, imageGCHighThresholdPercent: 100, volumePluginDir: "/run/volumes"}' >kubelet.json
    mount --mkdir -t tmpfs none /var/lib/kubelet
    kubelet --config kubelet.json --kubeconfig "$KUBECONFIG" --root-dir $state/kubelet --cert-dir kubelet-certs >kubelet.log 2>&1 &
    await kubectl wait --timeout 0 --for condition=Ready node/localhost
    # The kubelet refuses a loopback address as its own, and the controller that lifts the taint does not run.
    kubectl patch node localhost --subresource status --type merge -p '{"status": {"addresses": [{"type": "Hostname", "address": "127.0.0.1"}]}}'
    kubectl taint node localhost node.kubernetes.io/not-ready-
    touch ready
    wait
}

case ${1:-} in
up | down | load | inside) "$1" ;;
*) echo "usage: $0 up | down | load" >&2 && exit 2 ;;
esac
