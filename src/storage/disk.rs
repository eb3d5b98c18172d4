//! The real filesystem, by name.
//!
//! A client of NFS answers from what it saw up to a minute ago. It drops the names that it has
//! cached in a folder once it sees that the folder has changed, so each folder on a path is asked
//! about afresh before the path is used.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, DirBuilder, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{AtFlags, CWD, RenameFlags, StatxFlags, renameat_with, statx};

use super::crew::Crew;
use super::device::Device;
use super::disk_file::DiskFile;
use super::{Access, Handle, Lane, Stat, Storage, if_present, permissions, stdio};

/// GlusterFS keeps what it has seen for a second, and then the kernel may keep its answer for another.
const HIDDEN_CACHE_LIFE: Duration = Duration::from_millis(2100);

/// Linux follows no more links on one path.
const MOST_LINKS: usize = 40;

/// The filesystem of this node.
#[derive(Default)]
pub struct Disk {
    crews: [Crew; 3],
    /// The folders that were asked about since the last refresh.
    fresh_folders: Mutex<HashSet<PathBuf>>,
    /// When the first of them was.
    refreshed: Mutex<Option<Instant>>,
    devices: Mutex<HashMap<u64, Arc<Device>>>,
}

impl Disk {
    /// Makes `path` lead where it does on the server, through up to `links` links.
    fn freshen(&self, path: &Path, links: usize) {
        let path = std::path::absolute(path).unwrap_or_default();
        let Some(folder) = path.parent() else { return };
        if !self.fresh_folders.lock().unwrap().contains(folder) {
            self.freshen(folder, links);
            self.renew(folder);
            self.fresh_folders.lock().unwrap().insert(folder.to_owned());
        }
        if links > 0
            && let Ok(target) = fs::read_link(&path)
        {
            self.freshen(&folder.join(target), links - 1);
        }
    }

    /// Has the client learn which names `folder` has now.
    fn renew(&self, folder: &Path) {
        ask_server(folder);
        if fs::metadata(folder)
            .is_ok_and(|found| self.device(folder, &found).filesystem.hides_cache)
        {
            // Where the listing is long or forbidden, the cache has to expire instead.
            let refreshed = *self
                .refreshed
                .lock()
                .unwrap()
                .get_or_insert_with(Instant::now);
            let time_left = || HIDDEN_CACHE_LIFE.saturating_sub(refreshed.elapsed());
            let mut entries = fs::read_dir(folder);
            if !entries
                .as_mut()
                .is_ok_and(|all| all.all(|it| it.is_ok() && !time_left().is_zero()))
            {
                thread::sleep(time_left());
            }
        }
    }

    fn device(&self, path: &Path, found: &Metadata) -> Arc<Device> {
        let mut known = self.devices.lock().unwrap();
        let device = known
            .entry(found.dev())
            .or_insert_with(|| Arc::new(Device::of(path)));
        device.clone()
    }
}

impl Storage for Disk {
    fn refresh(&self) {
        self.fresh_folders.lock().unwrap().clear();
        *self.refreshed.lock().unwrap() = None;
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.freshen(path, MOST_LINKS);
        if let Some(existing) = if_present(fs::canonicalize(path))? {
            return Ok(existing);
        }
        let path = std::path::absolute(path)?;
        let (folder, name) = path
            .parent()
            .zip(path.file_name())
            .ok_or(ErrorKind::NotFound)?;
        match fs::read_link(folder.join(name)) {
            Ok(target) => self.resolve(&folder.join(target)),
            Err(_) => Ok(fs::canonicalize(folder)?.join(name)),
        }
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.freshen(path, MOST_LINKS);
        ask_server(path);
        let found = fs::metadata(path)?;
        outwait_tick(&found);
        Ok(Stat::new(&found, self.device(path, &found).filesystem))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        self.freshen(folder, MOST_LINKS);
        fs::read_dir(folder)?
            .map(|entry| Ok(entry?.file_name()))
            .collect()
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        self.freshen(folder, MOST_LINKS);
        DirBuilder::new().mode(0o700).create(folder)?;
        grant_owner(folder, &fs::metadata(folder)?, 0o700);
        Ok(())
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        fs::remove_dir(folder)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let sync = |open: fs::File| {
            self.device(folder, &open.metadata()?)
                .time(|| open.sync_all())
        };
        match fs::File::open(folder).and_then(sync) {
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
        self.freshen(path, MOST_LINKS);
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(matches!(access, Access::Write | Access::Create));
        let cached = options
            .clone()
            .create(access == Access::Create)
            .mode(0o600)
            .open(path)?;
        let found = cached.metadata()?;
        if access == Access::Create {
            grant_owner(path, &found, 0o600);
        }
        let direct = match access {
            Access::Read => None,
            _ => options.custom_flags(libc::O_DIRECT).open(path).ok(),
        };
        let device = self.device(path, &found);
        Ok(Box::new(DiskFile {
            cached,
            direct,
            device,
        }))
    }

    fn open_pipe(&self, path: &Path) -> io::Result<Box<dyn io::Read + Send>> {
        stdio::open_pipe(path)
    }

    fn print(&self, bytes: &[u8]) -> io::Result<()> {
        stdio::print(bytes)
    }

    fn check_replaceable(&self, path: &Path) -> io::Result<()> {
        permissions::check_replaceable(&self.resolve(path)?)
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

    fn swap(&self, a: &Path, b: &Path) -> io::Result<()> {
        Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn inherit_access(&self, path: &Path, replaced: &Path) -> io::Result<()> {
        if_present(self.stat(replaced))?;
        permissions::inherit(path, replaced)
    }

    fn make_private(&self, path: &Path) -> io::Result<()> {
        let mode = if path.is_dir() { 0o700 } else { 0o600 };
        fs::set_permissions(path, Permissions::from_mode(mode))
    }

    fn spawn(&self, lane: Lane, job: Box<dyn FnOnce() + Send>) {
        self.crews[lane as usize].spawn(lane, job);
    }

    fn has_dear_syncs(&self) -> bool {
        let devices = self.devices.lock().unwrap();
        devices.values().any(|device| device.has_dear_syncs())
    }
}

/// Has the client fetch the attributes of `path` again.
fn ask_server(path: &Path) {
    let asked = statx(
        CWD,
        path,
        AtFlags::STATX_FORCE_SYNC,
        StatxFlags::BASIC_STATS,
    );
    if asked.err() == Some(rustix::io::Errno::NOSYS) {
        // Before Linux 4.11 only opening it does that.
        fs::File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)
            .ok();
    }
}

/// Where times are whole seconds, as on Lustre, a change shows only once their second is over.
fn outwait_tick(found: &Metadata) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    if found.is_file() && (found.ctime(), found.ctime_nsec()) == (now.as_secs() as i64, 0) {
        thread::sleep(Duration::from_secs(now.as_secs() + 1) - now);
    }
}

/// A umask such as 277 would lock the owner out of what was just made.
fn grant_owner(path: &Path, found: &Metadata, rights: u32) {
    if found.mode() & rights != rights {
        fs::set_permissions(path, Permissions::from_mode(found.mode() | rights)).ok();
    }
}
