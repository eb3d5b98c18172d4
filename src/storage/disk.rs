//! The real filesystem.
//!
//! Bulk data bypasses the page cache: it is far larger than memory and is read once, so a copy
//! there would only cost time and evict the next chunk.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::num::NonZero;
use std::ops::Range;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use crossbeam_channel::Sender;
use memmap2::{Advice, MmapOptions};

use super::{Access, Handle, Lane, Mapped, Stat, Storage, if_present};
use crate::budget::Grain;

/// Direct I/O is synchronous, so a parallel filesystem needs several requests in flight.
const THREADS_PER_LANE: usize = 4;

/// The ranks of a killed job may hold its lock a moment longer than its launcher lives.
const LOCK_PATIENCE: (usize, Duration) = (100, Duration::from_millis(20));

/// The filesystem of this node.
#[derive(Default)]
pub struct Disk {
    lanes: [OnceLock<Option<Sender<Job>>>; 2],
}

type Job = Box<dyn FnOnce() + Send>;

impl Storage for Disk {
    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        if let Some(existing) = if_present(fs::canonicalize(path))? {
            return Ok(existing);
        }
        let path = std::path::absolute(path)?;
        let (folder, name) = path
            .parent()
            .zip(path.file_name())
            .ok_or(ErrorKind::NotFound)?;
        match fs::read_link(&path) {
            Ok(target) => self.resolve(&folder.join(target)),
            Err(_) => Ok(fs::canonicalize(folder)?.join(name)),
        }
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let found = fs::metadata(path)?;
        let in_ns = |seconds: i64, ns| seconds.wrapping_mul(1_000_000_000).wrapping_add(ns);
        Ok(Stat {
            size_bytes: found.len(),
            mode: found.mode(),
            owner: (found.uid(), found.gid()),
            identity: (found.dev(), found.ino()),
            modified_ns: in_ns(found.mtime(), found.mtime_nsec()),
            changed_ns: in_ns(found.ctime(), found.ctime_nsec()),
        })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(folder)?
            .map(|entry| Ok(entry?.file_name()))
            .collect()
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(folder)
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        fs::remove_dir(folder)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        match fs::File::open(folder).and_then(|folder| folder.sync_all()) {
            // Some network filesystems have no such call, and a drop box cannot be opened.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::InvalidInput | ErrorKind::PermissionDenied
                ) =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn Handle>> {
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(matches!(access, Access::Write | Access::Create));
        let cached = options
            .clone()
            .create(access == Access::Create)
            .mode(0o600)
            .open(path)?;
        let direct = match access {
            Access::Read => None,
            _ => options.custom_flags(libc::O_DIRECT).open(path).ok(),
        };
        Ok(Box::new(DiskFile { cached, direct }))
    }

    fn check_writable(&self, path: &Path) -> io::Result<()> {
        let check = |path: &Path| Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?);
        match if_present(check(path))? {
            Some(()) if path.is_dir() => Err(ErrorKind::IsADirectory.into()),
            Some(()) => Ok(()),
            None => check(self.resolve(path)?.parent().unwrap_or(path)),
        }
    }

    fn write_text(&self, path: &Path, text: &str) -> io::Result<()> {
        fs::write(path, text)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn set_permissions(&self, path: &Path, like: Option<&Stat>) -> io::Result<()> {
        let mode = match like {
            Some(like) => {
                // Only root may give a file away, and only to one of their groups may others.
                let (user, group) = like.owner;
                std::os::unix::fs::chown(path, None, Some(group)).ok();
                std::os::unix::fs::chown(path, Some(user), None).ok();
                like.mode & 0o7777
            }
            None => 0o666 & !umask(),
        };
        fs::set_permissions(path, Permissions::from_mode(mode))
    }

    fn spawn(&self, lane: Lane, job: Job) {
        match self.lanes[lane as usize].get_or_init(|| start_lane(lane)) {
            Some(queue) => queue.send(job).expect("its threads outlive a lane"),
            None => job(),
        }
    }
}

/// Starts all of a lane's threads or none, since a commit takes one and waits for the others.
/// They are plain threads: an idle one of rayon's would spin on a core that the sort needs.
fn start_lane(lane: Lane) -> Option<Sender<Job>> {
    let (queue, jobs) = crossbeam_channel::unbounded::<Job>();
    for jobs in vec![jobs; THREADS_PER_LANE] {
        // After a panic, someone would wait for the job for ever.
        let work = AssertUnwindSafe(move || jobs.into_iter().for_each(|job| job()));
        let work = || catch_unwind(work).unwrap_or_else(|_| std::process::abort());
        thread::Builder::new()
            .name(format!("{lane:?}"))
            .spawn(work)
            .ok()?;
    }
    Some(queue)
}

/// The system call can read the mask only by changing it, which other threads would see.
fn umask() -> u32 {
    let mask = process_status("Umask").and_then(|mask| u32::from_str_radix(&mask, 8).ok());
    mask.unwrap_or(0o022)
}

/// The first word of a field of `/proc/self/status`.
pub fn process_status(field: &str) -> Option<String> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    value.split_whitespace().next().map(str::to_owned)
}

struct DiskFile {
    cached: fs::File,
    direct: Option<fs::File>,
}

impl DiskFile {
    /// Transfers directly if the request is aligned and the filesystem takes it.
    fn transfer<T>(
        &self,
        request: (*const u8, usize, u64),
        mut transfer: impl FnMut(&fs::File) -> io::Result<T>,
    ) -> io::Result<T> {
        let (address, len, offset) = request;
        let aligned =
            (address.addr() | len | offset as usize).is_multiple_of(Grain::REAL.sector_bytes);
        match self.direct.as_ref().filter(|_| aligned).map(&mut transfer) {
            Some(Err(error)) if error.kind() == ErrorKind::InvalidInput => transfer(&self.cached),
            Some(outcome) => outcome,
            None => transfer(&self.cached),
        }
    }
}

impl Handle for DiskFile {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut done = 0;
        while done < bytes.len() {
            let (rest, offset) = (&mut bytes[done..], offset + done as u64);
            let request = (rest.as_ptr(), rest.len(), offset);
            match self.transfer(request, |file| file.read_at(rest, offset)) {
                Ok(0) => break,
                Ok(read) => done += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(done)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let request = (bytes.as_ptr(), bytes.len(), offset);
        self.transfer(request, |file| file.write_all_at(bytes, offset))
    }

    fn map(&self, range: Range<u64>) -> io::Result<Mapped> {
        let len = (range.end - range.start) as usize;
        // SAFETY: the bytes are only copied and checksummed, so a writer elsewhere can change the
        // values read but nothing else; the plan notices such a change before they count.
        let map = unsafe {
            MmapOptions::new()
                .offset(range.start)
                .len(len)
                .map(&self.cached)?
        };
        map.advise(Advice::HugePage).ok();
        // Loading the pages here turns what would be SIGBUS into an error.
        match map.advise(Advice::PopulateRead) {
            Err(error) if error.raw_os_error() == Some(libc::EFAULT) => {
                Err(io::Error::other("it was cut short, or its storage failed"))
            }
            _ => Ok(Box::new(map)),
        }
    }

    fn release(&self, range: Range<u64>) {
        if let Some(len) = NonZero::new(range.end - range.start) {
            let advice = rustix::fs::Advice::DontNeed;
            rustix::fs::fadvise(&self.cached, range.start, Some(len), advice).ok();
        }
    }

    fn size_bytes(&self) -> io::Result<u64> {
        Ok(self.cached.metadata()?.len())
    }

    fn resize(&self, size_bytes: u64) -> io::Result<()> {
        self.cached.set_len(size_bytes)
    }

    fn reserve(&self, range: Range<u64>) {
        let mode = rustix::fs::FallocateFlags::empty();
        rustix::fs::fallocate(&self.cached, mode, range.start, range.end - range.start).ok();
    }

    fn sync(&self) -> io::Result<()> {
        self.cached.sync_data()?;
        // NFS and Lustre may report a full disk only at a close, which `drop` would ignore.
        let copy = self.cached.try_clone()?.into_raw_fd();
        // SAFETY: the descriptor is open, and nothing else owns it.
        match unsafe { libc::close(copy) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn lock(&self) -> bool {
        let (tries, pause) = LOCK_PATIENCE;
        (0..tries).any(|_| {
            let held = matches!(self.cached.try_lock(), Err(TryLockError::WouldBlock));
            if held {
                thread::sleep(pause);
            }
            !held
        })
    }
}
