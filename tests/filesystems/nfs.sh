# shellcheck shell=bash
# NFS 4.2 for rig.sh: Linux's own server and client. This machine's kernel may have neither, so
# they run with the command in the guest that guest.sh has prepared.

guest=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../target")/guest

# Runs one of the programs that are unpacked there.
unpacked() {
    local libraries=$guest/usr/lib/x86_64-linux-gnu
    PATH=$guest/usr/sbin:$guest/usr/bin LD_LIBRARY_PATH=$libraries QEMU_MODULE_DIR=$libraries/qemu "$@"
}

# Emulation needs nothing of the processor, and starts MPI ranks three times as fast as User-Mode
# Linux. Its translations are kept by address, so they serve the next process only with norandmaps.
# numpy needs the instructions of a Nehalem.
enter() {
    [[ -f $guest/initrd ]] || { echo "rig.sh: there is no guest; run tools/setup.sh filesystems" >&2 && return 1; }
    { export -p && echo "exec ${0@Q} --step in_guest ${*@Q}"; } >"$RIG/job"
    unpacked qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 2 -m 3G -nodefaults -display none -no-reboot \
        -L "$guest/usr/share/qemu" -L "$guest/usr/share/seabios" -kernel "$guest"/boot/vmlinuz-* -initrd "$guest/initrd" \
        -append "console=ttyS0 quiet panic=-1 mitigations=off init_on_alloc=0 norandmaps tsc=reliable -- $RIG/job" \
        -virtfs local,path=/,mount_tag=host,readonly=on,security_model=none,multidevs=remap \
        -drive "file=$(new_disk 2>/dev/null),format=raw,if=virtio,cache=unsafe" \
        -serial "file:$RIG/console" -serial stdio -serial "file:$RIG/status" </dev/null
    [[ -s $RIG/status ]] || { cat "$RIG/console" >&2 && return 1; }
    return "$(<"$RIG/status")"
}

in_guest() {
    private "$RIG"
    # Left to itself, each launch spends seconds on looking for hardware that the guest lacks.
    export OMPI_MCA_mtl=^ofi,psm,psm2 OMPI_MCA_osc=sm OMPI_MCA_coll=basic,libnbc,self OMPI_MCA_plm=isolated
    export PMIX_MCA_gds=hash HWLOC_PLUGINS_PATH=/nonexistent HWLOC_COMPONENTS=-x86,-linuxio
    serve "$@"
}

start_servers() {
    private /var/lib/nfs
    mkdir /var/lib/nfs/v4recovery
    touch /var/lib/nfs/etab
    mount --mkdir --options noinit_itable /dev/vda "$RIG/disk"
    mount --types nfsd nfsd /proc/fs/nfsd
    unpacked exportfs -i -o fsid=root,rw,no_root_squash,no_subtree_check "127.0.0.0/8:$RIG/disk"
    unpacked rpc.mountd --no-nfs-version 3
    unpacked rpc.nfsd --no-nfs-version 3
    # A new server would wait 90 s for the clients of an earlier one.
    echo Y >/proc/fs/nfsd/v4_end_grace
    ln -s disk "$RIG/server"
}

# Mounts with one name and one address would be one client to the server, which then would not recall
# a file from one of them when another writes it. The caches last ten times as long as is usual,
# since all else in the guest does.
start_client() {
    local number=${1##*client}
    local address=127.0.0.$((number + 1))
    echo "client$number" >/sys/module/nfs/parameters/nfs4_unique_id
    mount --internal-only --types nfs4 --options "vers=4.2,addr=$address,actimeo=600" "$address:/" "$1"
}
