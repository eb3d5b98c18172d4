#!/usr/bin/env bash
# Runs a command under mpirun on four hosts that are network namespaces on a bridge, and prints the
# bytes that each received. Start it in network and mount namespaces of its own, which hold them all.
set -euo pipefail

# mpirun calls this script in the place of ssh, to start its daemon on a host.
if [[ $1 == 10.77.0.* ]]; then
    host=host${1##*.}
    shift
    exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
fi

mount -t tmpfs tmpfs /run
ip link set lo up
ip link add switch type bridge
ip address add 10.77.0.254/24 dev switch
ip link set switch up
for number in 1 2 3 4; do
    ip netns add "host$number"
    ip link add "port$number" master switch up type veth peer name eth0 netns "host$number"
    ip -netns "host$number" address add "10.77.0.$number/24" dev eth0
    ip -netns "host$number" link set eth0 up
    ip -netns "host$number" link set lo up
done

TMPDIR=/run mpirun --allow-run-as-root --host 10.77.0.1,10.77.0.2,10.77.0.3,10.77.0.4 -n 4 --bind-to none \
    --mca plm_rsh_agent "$0" --mca plm_rsh_no_tree_spawn 1 --mca rtc ^hwloc --mca pml ob1 --mca btl self,tcp \
    --mca btl_tcp_if_include 10.77.0.0/24 --mca oob_tcp_if_include 10.77.0.0/24 "$@"

for number in 1 2 3 4; do
    ip netns exec "host$number" cat /proc/net/dev | awk '$1 == "eth0:" { print $2 }'
done
