#!/bin/sh
# Installs the benchmark's peers under target/. Needs python3-venv, g++, libstxxl-dev and libhwy-dev.
set -eu
cd "$(dirname "$0")/.."
home=target/bench
mkdir -p "$home"

if ! target/venv/bin/python -c 'import numpy, duckdb, pyarrow' 2>/dev/null; then
    python3 -m venv target/venv
    target/venv/bin/pip install --quiet --disable-pip-version-check 'numpy>=2.4' duckdb pyarrow
fi

# compile NAME LIBRARY...: builds bench/peers/NAME.cpp, unless the program is newer than the sources.
compile() {
    name=$1
    shift
    if [ ! -x "$home/$name" ] || [ -n "$(find bench/peers -name '*.[ch]pp' -newer "$home/$name")" ]; then
        echo "compiling $name"
        g++ -std=c++17 -O3 -march=native -fopenmp -pthread -DNDEBUG -Wno-deprecated-declarations \
            -o "$home/$name" "bench/peers/$name.cpp" "$@"
    fi
}

compile disk_passes
compile stxxl_sort -lstxxl -lhwy_contrib -lhwy
