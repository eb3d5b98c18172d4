#!/usr/bin/env bash
# Installs the last commit outside the checkout in each way that the manual offers, and sorts with it.
set -euo pipefail
cd "$(dirname "$0")/.."

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

# try RANKS OPTION...: installs with these options, and sorts on so many ranks, or with no launcher.
try() {
    local launcher=() root
    ((${1} == 0)) || launcher=(mpirun -n "$1")
    root=$(mktemp -d -p "$folder")
    cargo install --quiet --locked --debug --root "$root" "${@:2}" 2>&1 | grep -v 'to your PATH' || true
    (
        cd "$root"
        [[ $(echo bin/*) == "bin/qmcount bin/qmgen bin/qmsort bin/qmverify" ]]
        bin/qmgen -q -n 1e6 -t u32 in
        "${launcher[@]}" bin/qmsort -q -t u32 -S 4M in out
        bin/qmverify -q -t u32 --input in out
        echo "ok: cargo install ${*:2}: $(bin/qmsort --version | grep MPI)"
    )
}

cargo package --quiet --locked --no-verify --workspace
for crate in "$CARGO_TARGET_DIR"/package/qmsort-*.crate; do
    tar -xf "$crate" -C "$folder"
done
core=("$folder"/qmsort-core-*)
try 2 --path .
try 2 --path . --features hdf5
try 2 --git "file://$PWD" qmsort
try 2 --path "$folder"/qmsort-[0-9]* --config "patch.crates-io.qmsort-core.path = '${core[0]}'"
MPICC=false try 0 --path . --no-default-features
