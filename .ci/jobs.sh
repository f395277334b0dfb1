# shellcheck shell=bash
# Sourced by .ci/run. Runs a function beside the others, and prints its output in one piece.

declare -A job_pids
job_logs=target/ci-logs

start_job() {
    mkdir -p $job_logs
    # Job control gives it a process group, and keeps it from ignoring SIGINT, which some tests send.
    set -m
    # With `&&` in place of `;`, a failing command would no longer end the function.
    ("$1"; echo "== $1 ended at $SECONDS s") >"$job_logs/$1" 2>&1 </dev/null &
    job_pids[$1]=$!
    set +m
}

# Fails if the job did.
finish_job() {
    local code=0
    wait "${job_pids[$1]}" || code=$?
    unset "job_pids[$1]"
    cat "$job_logs/$1"
    ((code == 0)) || echo "== $1 FAILED" >&2
    return $code
}

stop_jobs() {
    local pid
    for pid in "${job_pids[@]}"; do
        kill -- "-$pid" 2>/dev/null || true
    done
}
