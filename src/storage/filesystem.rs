//! All that qmsort does differently from one filesystem to another.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// What a kind of filesystem can be relied on for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filesystem {
    /// Whether it lies in this node. Elsewhere a sync loads servers that the whole cluster shares,
    /// a mapping faults page by page, and asking it for huge pages can crash a node of Lustre 2.16.
    pub is_local: bool,
    /// Whether any change to a file moves its times. On tmpfs a write through a mapping does not,
    /// and on GPFS and ZFS they can lag.
    pub moves_stamps: bool,
    /// Whether `fallocate` is worth calling, and is safe beside writes. On ZFS it only sets the length.
    pub reserves: bool,
    /// Whether its client has a cache of its own beneath the kernel's, which only a listing renews.
    pub hides_cache: bool,
    /// Whether its cache may write back more of a page than was changed, over another node's bytes.
    /// NFS does, but takes direct writes of any alignment.
    pub widens_writes: bool,
}

impl Filesystem {
    /// The table, by the type that `mount` shows. What it does not know is trusted with nothing.
    fn named(name: &str) -> Self {
        let (is_local, moves_stamps, reserves, hides_cache) = match name {
            "ext2" | "ext3" | "ext4" | "xfs" | "btrfs" | "f2fs" => (true, true, true, false),
            "tmpfs" | "ramfs" | "overlay" | "zfs" => (true, false, false, false),
            "nfs" | "nfs4" | "lustre" | "ceph" | "fuse.ceph-fuse" => (false, true, false, false),
            "fuse.glusterfs" => (false, true, false, true),
            _ => (false, false, false, name.starts_with("fuse")),
        };
        Self {
            is_local,
            moves_stamps,
            reserves,
            hides_cache,
            widens_writes: !is_local
                && !matches!(
                    name,
                    "lustre" | "ceph" | "fuse.ceph-fuse" | "fuse.glusterfs"
                ),
        }
    }

    /// The filesystem that holds `path`.
    pub(super) fn of(path: &Path) -> Self {
        Self::named(&mount_type(path).unwrap_or_default())
    }
}

/// `statfs` would give one number for all that go through FUSE.
fn mount_type(path: &Path) -> Option<String> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(path)
        .ok()?;
    let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).ok()?;
    let id = about
        .lines()
        .find_map(|line| line.strip_prefix("mnt_id:"))?
        .trim();
    let mounts = String::from_utf8_lossy_owned(fs::read("/proc/self/mountinfo").ok()?);
    let mount = mounts
        .lines()
        .find(|line| line.split(' ').next() == Some(id))?;
    Some(mount.split_once(" - ")?.1.split(' ').next()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_known_to_bear_it_gets_huge_pages_and_reservations() {
        assert_eq!(mount_type("/proc/self".as_ref()).unwrap(), "proc");
        for name in ["lustre", "gpfs", "beegfs", "fuse.new", ""] {
            assert!(!Filesystem::named(name).is_local, "{name}");
        }
        assert!(!Filesystem::named("zfs").reserves);
    }
}
