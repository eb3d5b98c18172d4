#!/bin/sh
# Builds the benchmark's peers under target/, from what `tools/setup.sh bench` installs.
set -eu
cd "$(dirname "$0")/.."
home=target/bench
mkdir -p "$home"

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

# The C library's headers would otherwise define some of the calls inline, and rule out null paths.
gcc -O2 -Wall -Wextra -shared -fPIC -U_FORTIFY_SOURCE -fno-delete-null-pointer-checks \
    -o "$home/delay.so" bench/peers/delay.c -ldl
