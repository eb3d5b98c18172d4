#!/usr/bin/env bash
# Installs what a Debian or Ubuntu machine with Rust still lacks.
#
#     tools/setup.sh build | test | filesystems | ulfm | lint | bench
#
# System packages go through sudo, and only those that are missing. All else goes under target/.
set -euo pipefail
cd "$(dirname "$0")/.."

sudo=()
((EUID == 0)) || sudo=(sudo)

apt_update() {
    "${sudo[@]}" apt-get update -qq || true
}

apt_install() {
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "setup.sh: there is no apt-get here; going on as if you have ${missing[*]}" >&2
        return 0
    fi
    echo "setup.sh: installing ${missing[*]}" >&2
    apt_update
    # On a cluster they may come from modules, and nobody has sudo.
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null ||
        echo "setup.sh: could NOT install ${missing[*]}; going on as if you have them" >&2
}

# Debian starts a server when it installs one, unless this program forbids it.
without_daemons() (
    policy=/usr/sbin/policy-rc.d
    if [[ ! -e $policy ]]; then
        trap '"${sudo[@]}" rm -f "$policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' | "${sudo[@]}" install /dev/stdin "$policy"
    fi
    "$@"
)

conda_install() {
    micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$2" >/dev/null
}

takes_requirements() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null
}

# Makes target/venv, or makes it again if its Python is too old and a newer one can be had.
make_venv() {
    local python=python3
    if ! takes_requirements "$python" && command -v micromamba >/dev/null; then
        python=target/python/bin/python
        [[ -x $python ]] || conda_install "$PWD/target/python" python=3.14
    else
        python3 -c 'import ensurepip' 2>/dev/null || apt_install python3 python3-venv
    fi
    if [[ ! -x target/venv/bin/pip ]] || takes_requirements "$python"; then
        rm -rf target/venv
        "$python" -m venv target/venv
    fi
}

pip_install() {
    local versions=(--constraint tools/requirements.txt)
    takes_requirements target/venv/bin/python || make_venv
    if ! takes_requirements target/venv/bin/python; then
        echo "setup.sh: $(target/venv/bin/python --version) is too OLD for tools/requirements.txt; taking the newest $* that it runs" >&2
        versions=(--upgrade)
    fi
    target/venv/bin/pip install --quiet --disable-pip-version-check "${versions[@]}" "$@"
}

for_build() {
    local packages=(build-essential pkg-config libclang-dev libhdf5-dev)
    # An MPI that is already there, from a cluster's modules for one, is the one to build with.
    command -v mpicc >/dev/null && command -v mpirun >/dev/null || packages+=(libopenmpi-dev openmpi-bin)
    apt_install "${packages[@]}"
}

# Debian 12 and Ubuntu 24.04 have Open MPI 4, which cannot outlive a rank.
for_ulfm() {
    local prefix=${QMSORT_OPENMPI5:-$PWD/target/openmpi5}
    [[ -x $prefix/bin/mpirun ]] && return 0
    if ! command -v micromamba >/dev/null; then
        echo "setup.sh: NO Open MPI 5: install micromamba, or set QMSORT_OPENMPI5 to the prefix of one" >&2
        return 0
    fi
    conda_install "$prefix" openmpi=5
}

case ${1:-} in
build) for_build ;;
ulfm) for_build && for_ulfm ;;
test)
    for_build
    apt_install libopenmpi-dev openmpi-bin mpich libmpich-dev iproute2 acl zstd hdf5-tools
    for_ulfm
    pip_install numpy h5py snakemake
    ;;
filesystems)
    for_build
    for_ulfm
    without_daemons apt_install iproute2 procps kmod e2fsprogs fuse3 glusterfs-server glusterfs-client \
        ceph-mon ceph-osd ceph-mds ceph-fuse ceph-common
    pip_install numpy h5py
    [[ -f target/guest/initrd ]] || { apt_update && tests/filesystems/guest.sh; }
    ;;
lint)
    for_build
    apt_install shellcheck
    pip_install ruff mypy numpy h5py duckdb pyarrow mpi4py
    ;;
bench)
    for_build
    apt_install libstxxl-dev libhwy-dev zstd
    for_ulfm
    pip_install numpy h5py duckdb pyarrow mpi4py mpsort
    ;;
*)
    echo "usage: tools/setup.sh build | test | filesystems | ulfm | lint | bench" >&2
    exit 2
    ;;
esac
