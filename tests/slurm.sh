#!/bin/bash
# Runs docs/examples/sort.sbatch on a real Slurm: a cluster of one node, made for this test.
#
#     sudo tests/slurm.sh [FOLDER OF THE PROGRAMS]
#
# Needs root, two cores, Open MPI, a C compiler, iproute2, slurm-wlm and munge. The daemons keep
# their files in a temporary folder and listen on the loopback of a private network namespace, so
# they cannot meet another Slurm. It takes about a minute, as Slurm looks at time limits every 30 s.
set -euo pipefail

if [ "${1:-}" != --isolated ]; then
    exec unshare --net --uts "$0" --isolated "$@"
fi
root=$(realpath "$(dirname "$0")/..")
PATH=$(realpath "${2:-$root/target/release}"):$PATH:/usr/sbin
work=$(mktemp -d)
daemons=()
unset "${!SLURM_@}" "${!SBATCH_@}"
export SLURM_CONF=$work/slurm.conf OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1

fail() {
    echo "FAILED: $*" >&2
    tail -n 20 "$work"/*.out "$work"/*.log >&2
    exit 1
}

# await WHAT COMMAND...: waits up to two minutes for the command to succeed.
await() {
    local deadline=$((SECONDS + 120))
    until "${@:2}"; do
        ((SECONDS < deadline)) || fail "waited in vain for $1"
        sleep 0.2
    done
}

is_idle() { [ "$(sinfo --noheader --format %t 2>/dev/null)" = idle ]; }
has_no_jobs() { [ -z "$(squeue --noheader 2>/dev/null)" ]; }
job_shows() { [[ $(scontrol show job "$job") == *"$1"* ]]; }
has_line() { grep -qsF -- "$1" "$2"; }

start_daemon() {
    "$@" >"$work/$1.log" 2>&1 &
    daemons+=($!)
}

stop_cluster() {
    rm -f "$work/paused"
    if ((${#daemons[@]})); then
        if scancel --me 2>/dev/null; then
            (await "the jobs to end" has_no_jobs) || true
        fi
        kill "${daemons[@]}" 2>/dev/null || true
        wait "${daemons[@]}" || true
    fi
    rm -rf "$work"
}

start_cluster() {
    hostname localhost
    ip link set lo up
    # With 127.0.0.1 alone, getaddrinfo takes IPv4 to be absent.
    ip address add 127.0.0.2/8 dev lo
    cat >"$SLURM_CONF" <<END
ClusterName=qmsort
SlurmctldHost=localhost
AuthInfo=socket=$work/munge.socket,cred_expire=5
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost CPUs=$(nproc) Sockets=1 CoresPerSocket=$(nproc) ThreadsPerCore=1 RealMemory=1024
PartitionName=all Nodes=localhost Default=YES
END
    # No plugin above uses cgroups, and the first version's is content to leave them alone.
    echo CgroupPlugin=cgroup/v1 >"$work/cgroup.conf"
    mkdir "$work/state" "$work/spool"
    mungekey --create --keyfile "$work/munge.key"
    start_daemon munged --foreground --force --key-file "$work/munge.key" \
        --socket "$work/munge.socket" --pid-file "$work/munge.pid" --seed-file "$work/munge.seed"
    await munged test -S "$work/munge.socket"
    start_daemon slurmctld -D
    start_daemon slurmd -D
    await "the node" is_idle
}

# submit NAME SLURM_OPTIONS QMSORT_OPTION...: sorts in.bin into NAME, with its log in NAME.out.
submit() {
    local options
    read -ra options <<<"$2"
    job=$(sbatch --parsable --output "$1.out" "${options[@]}" \
        "$root/docs/examples/sort.sbatch" in.bin "$1" -t u64 "${@:3}")
}

# follows_allocation SLURM_OPTIONS PHRASE: qmsort's first line, with no options, has the phrase.
follows_allocation() {
    rm -f plain plain.out
    submit plain "$1"
    await "the job to end" has_no_jobs
    job_shows JobState=COMPLETED || fail "the job with $1 failed"
    has_line "$2" plain.out || fail "with $1, qmsort did not run on $2"
    echo "ok: $1 gives $2"
}

survives_time_limit() {
    # The sort is held while it forms runs, so that a small one meets the limit.
    cc -shared -fPIC -O -o faults.so "$root/tests/support/faults.c"
    LD_PRELOAD=$work/faults.so FAULT="pwrite .runs 40 pause 0" \
        submit long "--ntasks=2 --cpus-per-task=1 --mem=400M --time=1 --signal=B:USR1@15" -S 4M
    await "the sort to begin" test -e paused
    await "the warning" has_line "Forwarding signal" long.out
    # mpirun says so just before it does it.
    sleep 1
    await "the job to end" release
    cat long.out
    has_line "stopped with status 75" long.out || fail "the warning did not stop the sort"
    if ! job_shows Restarts=1 || ! job_shows JobState=COMPLETED; then
        fail "the job was not requeued once and completed"
    fi
    has_line '"resumed": true' long.report.json || fail "the second launch did not resume"
    qmverify -t u64 --input in.bin long
    echo "ok: warned, requeued and resumed"
}

release() {
    rm -f paused
    has_no_jobs
}

reports_failure() {
    submit wrong "--ntasks=2 --cpus-per-task=1 --mem=400M" --header 3
    await "the job to end" has_no_jobs
    if ! job_shows Restarts=0 || ! job_shows JobState=FAILED; then
        fail "a failed sort did not fail its job"
    fi
    echo "ok: a failed sort fails its job, and is not requeued"
}

trap stop_cluster EXIT
cd "$work"
start_cluster
qmgen -q -t u64 --size 32M in.bin
follows_allocation "--ntasks=1 --cpus-per-task=1 --mem=400M" "1 rank of 1 thread and up to 200.00 MiB"
follows_allocation "--ntasks=1 --cpus-per-task=2 --mem=600M" "1 rank of 2 threads and up to 300.00 MiB"
follows_allocation "--ntasks=2 --cpus-per-task=1 --mem-per-cpu=200M" "2 ranks of 1 thread and up to 100.00 MiB"
reports_failure
survives_time_limit
