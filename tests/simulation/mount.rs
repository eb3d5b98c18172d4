//! The storage: a process's calls on the disk. Any of them may fail, or let other processes run first.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use qmsort::internals::storage::{Access, Handle, Lane, Mapping, Stat, Storage};

use crate::audit::is;
use crate::disk::{Disk, Ino, Name};
use crate::fault::{Call, Verdict};
use crate::flaw::{Flaw, Synced};
use crate::jobs::Turn;
use crate::world::{Node, Pid, World};

impl Node {
    /// Makes a call that has `effect` if it succeeds, and `mishap` if it fails.
    fn call_or<T>(
        &self,
        call: Call,
        effect: impl FnOnce(&mut World) -> io::Result<T>,
        mishap: impl FnOnce(&mut World),
    ) -> io::Result<T> {
        self.take_turns(Turn::Kept);
        self.with(|world| {
            let verdict = world.enter(self.pid, call);
            match verdict {
                Verdict::Go => return effect(world),
                Verdict::GoAndFail => drop(effect(world)?),
                Verdict::Fail | Verdict::Full => mishap(world),
                Verdict::Refuse => {}
            }
            Err(io::Error::from_raw_os_error(match verdict {
                Verdict::Full => libc::ENOSPC,
                _ => libc::EIO,
            }))
        })
    }

    fn call<T>(
        &self,
        call: Call,
        effect: impl FnOnce(&mut World) -> io::Result<T>,
    ) -> io::Result<T> {
        self.call_or(call, effect, |_| ())
    }

    /// Notes what the next sync of a folder is for.
    fn naming(&self, path: &Path) {
        self.with(|world| world.processes[self.pid].named = Synced::name(path));
    }

    /// Makes a call on what `path` leads to.
    fn call_on<T>(
        &self,
        call: Call,
        path: &Path,
        effect: impl FnOnce(&mut World, Ino) -> T,
    ) -> io::Result<T> {
        self.call(call, |world| {
            if world.processes[self.pid].is_blind && path.to_string_lossy().contains(".qmsort") {
                return Err(ErrorKind::NotFound.into());
            }
            let ino = world.find(self.pid, path)?;
            Ok(effect(world, ino))
        })
    }
}

impl World {
    /// Has the server change the name at `path`, of which the caller's machine then knows.
    fn change<T>(
        &mut self,
        pid: Pid,
        path: &Path,
        change: impl FnOnce(&mut Disk, Name) -> io::Result<T>,
    ) -> io::Result<T> {
        let name = self.name(pid, path)?;
        let outcome = change(&mut self.disk, name.clone());
        self.learn(pid, name);
        outcome
    }

    fn shown(&self, stat: Stat) -> Stat {
        self.flaw.map_or(stat, |flaw| flaw.distort(stat))
    }
}

impl Storage for Node {
    fn refresh(&self) {
        self.with(|world| {
            if !world.flaw.is_some_and(Flaw::ignores_refresh) {
                world.refresh(self.pid);
            }
        });
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.check_writable(path).map(|()| path.to_owned())
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.call_on(Call::Look, path, |world, ino| {
            let stat = world.fresh_stat(self.pid, ino);
            world.shown(stat)
        })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        self.call_on(Call::Look, folder, |world, ino| {
            world.forget_names(self.pid, ino);
            let names = world.disk.list(ino).map(|(name, _)| name.clone());
            let mut names: Vec<_> = names.collect();
            world.random.shuffle(&mut names);
            names
        })
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        self.naming(folder);
        self.call(Call::Create, |world| {
            world.change(self.pid, folder, Disk::create_folder)
        })
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        self.call(Call::Remove, |world| {
            world.change(self.pid, folder, Disk::remove)
        })
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.call_on(Call::SyncFolder, folder, |world, ino| {
            let has_runs = world.disk.has_runs();
            let named = world.processes[self.pid].named.take();
            if world.flaw
                != Some(Flaw::Sync(
                    named.unwrap_or(Synced::folder(folder, has_runs)),
                ))
            {
                world.disk.sync_folder(ino);
            }
        })
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn Handle>> {
        let ino = match access {
            Access::Create => {
                self.naming(path);
                self.call(Call::Create, |world| {
                    let found = world.find(self.pid, path);
                    found.or_else(|_| world.change(self.pid, path, Disk::create_file))
                })?
            }
            _ => self.call_on(Call::Open, path, |_, ino| ino)?,
        };
        self.with(|world| {
            let usage = &mut world.processes[self.pid].usage;
            usage.files.insert(path.to_owned());
            world.fresh_stat(self.pid, ino);
            world.audit.opened(self.pid, path, access);
        });
        Ok(Box::new(OpenFile {
            node: self.clone(),
            path: path.to_owned(),
            ino,
            access,
            has_written: AtomicBool::new(false),
        }))
    }

    fn open_pipe(&self, path: &Path) -> io::Result<Box<dyn io::Read + Send>> {
        let bytes = self.call_on(Call::Open, path, |world, ino| {
            if !world.opened_pipes.insert(ino) {
                world.violate("a pipe is read twice".into());
            }
            world.disk.inode(ino).bytes.clone()
        })?;
        Ok(Box::new(Pipe(self.clone(), bytes.into())))
    }

    fn print(&self, bytes: &[u8]) -> io::Result<()> {
        self.take_turns(Turn::Shared);
        let print = |world: &mut World| io::Write::write_all(&mut world.printed, bytes);
        self.call_or(Call::Write, print, |world| {
            let len = world.random.usize(..=bytes.len());
            world.printed.extend(&bytes[..len]);
        })
    }

    fn check_replaceable(&self, path: &Path) -> io::Result<()> {
        self.check_writable(path)
    }

    fn check_writable(&self, path: &Path) -> io::Result<()> {
        self.call_on(Call::Look, path.parent().unwrap(), |_, _| ())
    }

    fn write_text(&self, path: &Path, text: &str) -> io::Result<()> {
        self.open(path, Access::Create)?
            .write_at(text.as_bytes(), 0)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.naming(to);
        self.call(Call::Rename, |world| {
            let old = world.name(self.pid, from)?;
            world.change(self.pid, to, |disk, new| disk.rename(old.clone(), new))?;
            world.learn(self.pid, old);
            world.check(|audit, disk| audit.renamed(from, to, disk));
            Ok(())
        })
    }

    fn swap(&self, a: &Path, b: &Path) -> io::Result<()> {
        self.naming(b);
        self.call(Call::Rename, |world| {
            let first = world.name(self.pid, a)?;
            world.change(self.pid, b, |disk, second| {
                disk.trade(first.clone(), second)
            })?;
            world.learn(self.pid, first);
            world.check(|audit, disk| audit.renamed(a, b, disk));
            Ok(())
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call(Call::Remove, |world| {
            // Once all is printed the checkpoint goes, and a kill may leave any part of it.
            let is_printed = world.printed == world.audit.right[0];
            world.audit.ledger.take_if(|_| is_printed);
            world.change(self.pid, path, Disk::remove_file)
        })
    }

    fn inherit_access(&self, path: &Path, replaced: &Path) -> io::Result<()> {
        self.call_on(Call::Look, path, |world, ino| {
            let like = world
                .find(self.pid, replaced)
                .map(|like| world.disk.stat(like));
            world
                .disk
                .inode(ino)
                .set_rights(like.map_or(0o644, |like| like.mode));
        })
    }

    fn make_private(&self, path: &Path) -> io::Result<()> {
        self.call_on(Call::Look, path, |world, ino| {
            world.disk.inode(ino).set_rights(0o600)
        })
    }

    fn spawn(&self, lane: Lane, job: Box<dyn FnOnce() + Send>) {
        self.start_job(lane, job);
    }

    /// Else the time on the wall would pace them.
    fn has_dear_syncs(&self) -> bool {
        false
    }

    fn assist(&self) -> bool {
        self.await_job();
        true
    }
}

/// Gives a few bytes at a time.
struct Pipe(Node, VecDeque<u8>);

impl io::Read for Pipe {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.call(Call::Read, |world| {
            let len = world.random.usize(1..500).min(bytes.len());
            self.1.read(&mut bytes[..len])
        })
    }
}

struct Copied(Vec<u8>);

impl Mapping for Copied {
    fn load(&self, range: Range<usize>) -> io::Result<&[u8]> {
        Ok(&self.0[range])
    }

    fn unload(&self, _: Range<usize>) {}
}

struct OpenFile {
    node: Node,
    path: PathBuf,
    ino: Ino,
    access: Access,
    has_written: AtomicBool,
}

impl OpenFile {
    /// Lets the process's other threads get ahead. A log is used under a mutex.
    fn share_turn(&self) {
        if !is(&self.path, "log") {
            self.node.take_turns(Turn::Shared);
        }
    }

    /// Gives the file the length that `size_bytes` makes of its present one.
    fn set_length(&self, size_bytes: impl FnOnce(usize) -> usize) -> io::Result<()> {
        self.share_turn();
        self.node.call(Call::Resize, |world| {
            let size_bytes = size_bytes(world.disk.inode(self.ino).bytes.len());
            world.disk.resize(self.node.pid, self.ino, size_bytes);
            world.fresh_stat(self.node.pid, self.ino);
            world.check(|audit, disk| audit.resized(&self.path, disk));
            Ok(())
        })
    }

    fn write(&self, world: &mut World, bytes: &[u8], offset: usize) {
        world.record((self.ino, offset, bytes));
        world.disk.write(self.node.pid, self.ino, bytes, offset);
        world.fresh_stat(self.node.pid, self.ino);
        self.has_written.store(true, Relaxed);
        world.check(|audit, disk| audit.wrote(self.node.pid, &self.path, bytes, offset, disk));
    }
}

impl Handle for OpenFile {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        self.share_turn();
        self.node.call(Call::Read, |world| {
            world.audit.saved(&self.path);
            let end = world.cached_stat(self.node.pid, self.ino).size_bytes as usize;
            let stored = &world.disk.inode(self.ino).bytes;
            let stored = stored.get(offset as usize..end.min(stored.len()));
            io::Read::read(&mut stored.unwrap_or_default(), bytes)
        })
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        assert!(matches!(self.access, Access::Write | Access::Create));
        self.share_turn();
        let whole = |world: &mut World| {
            self.write(world, bytes, offset as usize);
            Ok(())
        };
        self.node.call_or(Call::Write, whole, |world| {
            let len = world.random.usize(..=bytes.len());
            self.write(world, &bytes[..len], offset as usize);
        })
    }

    fn map(&self, range: Range<u64>) -> io::Result<Box<dyn Mapping>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        match self.read_at(&mut bytes, range.start)? == bytes.len() {
            true => Ok(Box::new(Copied(bytes))),
            false => Err(io::Error::other("it was cut short")),
        }
    }

    fn prefetch(&self, _: Range<u64>) -> io::Result<()> {
        Ok(())
    }

    fn release(&self, _: Range<u64>) {}

    fn stat(&self) -> io::Result<Stat> {
        self.node.call(Call::Look, |world| {
            let stat = world.cached_stat(self.node.pid, self.ino);
            Ok(world.shown(stat))
        })
    }

    fn resize(&self, size_bytes: u64) -> io::Result<()> {
        self.set_length(|_| size_bytes as usize)
    }

    fn reserve(&self, range: Range<u64>) {
        self.set_length(|old| old.max(range.end as usize)).ok();
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let pid = self.node.pid;
        let synced = Synced::file(&self.path, self.access, self.has_written.load(Relaxed));
        let sync = |world: &mut World| {
            if synced.is_none_or(|synced| world.flaw != Some(Flaw::Sync(synced))) {
                world.disk.sync(pid, self.ino);
                world.audit.saved(&self.path);
            }
            Ok(())
        };
        let lose = |world: &mut World| world.disk.fail_sync(pid, self.ino);
        self.share_turn();
        let outcome = self.node.call_or(Call::Sync, sync, lose);
        // What is written between a sync and its line in the log is not covered by it.
        self.share_turn();
        outcome
    }

    fn lock(&self) -> bool {
        let pid = self.node.pid;
        self.node.with(|world| {
            !(world.has_locks && world.processes[pid].is_alive)
                || *world.disk.inode(self.ino).locked_by.get_or_insert(pid) == pid
        })
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        let pid = self.node.pid;
        self.node.with(|world| {
            let inode = world.disk.inode(self.ino);
            inode.locked_by.take_if(|holder| *holder == pid);
            let is_alive = world.processes[pid].is_alive;
            world.audit.closed(pid, is_alive, &self.path, self.access);
        });
    }
}
