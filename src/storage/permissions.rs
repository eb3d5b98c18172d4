//! Who may use an output: whoever could use the file that it replaces, and nobody else.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use rustix::fs::{Access, XattrFlags, access, getxattr, removexattr, setxattr};
use rustix::io::Errno;
use rustix::thread::{CapabilitySet, capabilities};

use super::if_present;

const POSIX_ACL: &str = "system.posix_acl_access";
const NFS_ACL: &str = "system.nfs4_acl";

/// Linux's limit on an extended attribute.
const MOST_ACL_BYTES: usize = 64 << 10;

/// The tags of a POSIX ACL's entries.
const OWNING_GROUP: u8 = 0x04;
const NAMED_GROUP: u8 = 0x08;
const MASK: u8 = 0x10;
const OTHERS: u8 = 0x20;

/// Fails unless a rename could put a file at `path`, and a shell's `>` could write there too.
pub fn check_replaceable(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    access(folder, Access::WRITE_OK | Access::EXEC_OK)?;
    let Some(file) = if_present(fs::metadata(path))? else {
        return Ok(());
    };
    access(path, Access::WRITE_OK)?;
    let (folder, me) = (fs::metadata(folder)?, rustix::process::geteuid().as_raw());
    let may_replace = folder.mode() & libc::S_ISVTX == 0
        || [file.uid(), folder.uid()].contains(&me)
        || capabilities(None)?
            .effective
            .contains(CapabilitySet::FOWNER);
    may_replace.ok_or_else(|| {
        let cause = "it is another user's, in a folder where only its owner may replace it";
        io::Error::new(ErrorKind::PermissionDenied, cause)
    })
}

/// Gives the private `path` the access of `replaced` or, if there is no such thing, that of a
/// new one beside it. After a failure it is still private.
pub fn inherit(path: &Path, replaced: &Path) -> io::Result<()> {
    if fs::exists(replaced)? {
        return copy(replaced, path);
    }
    // Only `open` knows what the umask and the folder's default ACL come to.
    let model = path.with_added_extension("model");
    if path.is_dir() {
        if_present(fs::remove_dir(&model))?;
        fs::create_dir(&model)?;
        return copy(&model, path).and(fs::remove_dir(&model));
    }
    if_present(fs::remove_file(&model))?;
    File::create_new(&model)?;
    copy(&model, path).and(fs::remove_file(&model))
}

fn copy(model: &Path, path: &Path) -> io::Result<()> {
    let found = fs::metadata(model)?;
    // Only root may give a file away, and others only to one of their groups.
    chown(path, None, Some(found.gid())).ok();
    chown(path, Some(found.uid()), None).ok();
    let own = fs::metadata(path)?;
    let keeps_group = own.gid() == found.gid();
    if let Some(mut acl) = read_acl(model, POSIX_ACL)? {
        if !keeps_group {
            narrow(&mut acl);
        }
        return Ok(setxattr(path, POSIX_ACL, &acl, XattrFlags::empty())?);
    }
    // Entries from the folder's default ACL would come alive with the mode.
    if read_acl(path, POSIX_ACL)?.is_some() {
        removexattr(path, POSIX_ACL)?;
    }
    let shared = found.mode() & found.mode() >> 3 & 0o7;
    let mode = match (own.uid() == found.uid(), keeps_group) {
        (true, true) => found.mode() & 0o7777,
        (false, true) => found.mode() & 0o777,
        (_, false) => found.mode() & 0o700 | shared << 3 | shared,
    };
    match read_acl(model, NFS_ACL)?.filter(|_| keeps_group) {
        Some(acl) => Ok(setxattr(path, NFS_ACL, &acl, XattrFlags::empty())?),
        None => fs::set_permissions(path, Permissions::from_mode(mode)),
    }
}

fn read_acl(path: &Path, name: &str) -> io::Result<Option<Vec<u8>>> {
    let mut acl = vec![0; MOST_ACL_BYTES];
    match getxattr(path, name, &mut acl[..]) {
        Err(Errno::NODATA | Errno::NOTSUP) => Ok(None),
        len => Ok(Some(acl[..len?].to_vec())),
    }
}

/// In another group, anyone may have moved between the owning group and the others. So both get
/// only what every group and the others had.
fn narrow(acl: &mut [u8]) {
    // A version, and then entries of a tag, rights and an id.
    let (entries, _) = acl[4..].as_chunks_mut::<8>();
    let shared = entries
        .iter()
        .filter(|[tag, ..]| matches!(*tag, OWNING_GROUP | NAMED_GROUP | MASK | OTHERS))
        .fold(0o7, |shared, [_, _, rights, ..]| shared & rights);
    for [tag, _, rights, ..] in entries {
        if matches!(*tag, OWNING_GROUP | OTHERS) {
            *rights = shared;
        }
    }
}
