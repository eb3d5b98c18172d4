#!/usr/bin/env bash
# Generates a file, sorts it under mpirun in a small part of its size, and verifies the result.
#
#     tools/demo.sh                  on a 2x2x2 hypercube
#     tools/demo.sh OPEN_MPI_5       on 4 ranks of the Open MPI 5 with that prefix, killing one
set -euo pipefail
cd "$(dirname "$0")/.."

export PATH=$PWD/target/release:$PATH
# Open MPI refuses to run as root, or with more ranks than cores, unless it is told to.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe

folder=$(mktemp -d "$PWD/target/demo.XXXXXX")
trap 'rm -rf "$folder"' EXIT
cd "$folder"

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

sort_and_kill_a_rank() {
    local launch=("$1/bin/mpirun" --with-ft ulfm --mca btl "self,sm,tcp" --mca btl_tcp_if_include lo
        --prtemca state_base_recoverable 1 -n 4 qmsort -t u64 -S 32M --report report.json in.bin out.bin)
    printf '\n$ %s\n' "${launch[*]}"
    LD_LIBRARY_PATH=$1/lib "${launch[@]}" &
    local launcher=$! ranks
    until grep -qs '"run"' out.bin.qmsort/*.log; do
        kill -0 "$launcher"
        sleep 0.05
    done
    read -ra ranks < <(cat /proc/"$launcher"/task/*/children && echo)
    show kill -KILL "${ranks[1]}"
    wait "$launcher"
    show grep -E '"failures": 1' report.json
}

if (($#)) && [[ ! -x $1/bin/mpirun ]]; then
    echo "demo.sh: there is no Open MPI 5 in $1" >&2
    exit 1
fi
show qmgen --size 1G -t u64 in.bin
if (($#)); then
    sort_and_kill_a_rank "$1"
else
    show mpirun -n 8 qmsort -t u64 -S 32M --rounds 3 in.bin out.bin
fi
show qmverify -t u64 --input in.bin out.bin
