#!/bin/sh
# Runs a rank in a mount namespace of its own, in which the folder `local` is its node's disk.
# Rank N gets the Nth of the folders in $DISKS. With $DISK_SIZE, it gets an empty disk of that size.
set -eu
disk=$(echo "${DISKS:-}" | cut -d ' ' -f $((OMPI_COMM_WORLD_RANK + 1)))
mount="mount --bind $disk local"
[ -z "${DISK_SIZE:-}" ] || mount="mount -t tmpfs -o size=$DISK_SIZE tmpfs local"
exec unshare --map-current-user --keep-caps --mount sh -ec "$mount; exec \"\$@\"" sh "$@"
