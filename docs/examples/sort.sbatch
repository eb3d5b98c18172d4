#!/bin/bash
# A sort that outlives its time limit: warned, it saves its work, is requeued, and resumes.
#
#     sbatch [SLURM OPTIONS] sort.sbatch INPUT OUTPUT [QMSORT OPTIONS]
#     sbatch --mem-per-cpu=1G sort.sbatch in.bin out.bin -t u64
#
# qmsort takes its memory and threads from the allocation.
#
#SBATCH --job-name=qmsort
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=8
#SBATCH --time=1:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# An old OUTPUT survives a failure, and a fault-tolerant mpirun may exit with 0 after one. The
# report is written only once OUTPUT is published, so it is the proof.
report=$2.report.json
rm -f "$report"

# The nodes' own disks spare the shared filesystem, if they have room. Many sites empty them between
# launches, so a requeued job that finds its runs gone keeps the next ones on the shared filesystem.
disk=${SLURM_TMPDIR:-${TMPDIR:-/tmp}}
free=$(df -B1 --output=avail -t ext4 -t xfs -t btrfs "$disk" 2>/dev/null | tail -n 1)
scratch=()
if compgen -G "$disk/qm-*.qmsort" >/dev/null && ((SLURM_RESTART_COUNT > 0)) ||
    ((SLURM_RESTART_COUNT == 0 && free * SLURM_JOB_NUM_NODES > 3 * $(stat -Lc %s "$1"))); then
    scratch=(--local-scratch "$disk")
fi

# In the background, since the shell runs no trap while it waits for a command in the foreground.
mpirun qmsort --report "$report" "${scratch[@]}" "$@" &
launcher=$!

warned=false
trap 'warned=true; kill -USR1 "$launcher"' USR1
wait "$launcher"
status=$?
if $warned; then
    # The warning ended that wait, not the sort.
    trap '' USR1
    wait "$launcher"
    status=$?
fi

if [ -s "$report" ]; then
    exit 0
elif [ "$status" -eq 75 ] || $warned; then
    echo "the sort stopped with status $status; requeueing it"
    scontrol requeue "$SLURM_JOB_ID"
else
    exit $((status == 0 ? 1 : status))
fi
