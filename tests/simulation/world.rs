//! All that a seed decides: processes, their network, their disk, and what goes wrong.
//!
//! Every call that a process makes on the network or the disk passes through [`World::enter`].

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use foldhash::quality::{FixedState, FoldHasher};

use crate::audit::Audit;
use crate::cache::{Caches, View};
use crate::case::pick;
use crate::disk::{Disk, Ino};
use crate::fault::{Blow, Call, Fault, Tally, Verdict};
use crate::flaw::{Flaw, Synced};
use crate::heap;
use crate::jobs::Zeal;
use crate::network::{Group, Mailbox, OnDeath};

/// A process's place in [`World::processes`].
pub type Pid = usize;

/// One launch, or two that run at once.
pub struct World {
    pub random: Rng,
    pub disk: Disk,
    pub caches: Caches,
    /// The disks that new processes get, in turn.
    pub local_disks: Vec<&'static str>,
    pub opened_pipes: BTreeSet<Ino>,
    /// What has gone to stdout.
    pub printed: Vec<u8>,
    pub flaw: Option<Flaw>,
    pub audit: Audit,
    pub processes: Vec<Process>,
    /// One for each job.
    pub groups: Vec<Group>,
    pub faults: Vec<Fault>,
    /// The faults that have come to pass.
    pub struck: Vec<Blow>,
    pub calls: Tally,
    pub most_calls: u64,
    /// Whether a lock keeps other processes out.
    pub has_locks: bool,
    pub now: u64,
    /// When each process that is not asleep for good runs next.
    agenda: BTreeSet<(u64, Pid)>,
    trace: FoldHasher<'static>,
    /// The first invariant that was broken.
    pub violation: Option<String>,
}

pub struct Process {
    pub group: usize,
    pub is_alive: bool,
    /// Whether the checkpoint folder is hidden from it.
    pub is_blind: bool,
    /// Its node's own disk, if the job uses them.
    pub local_disk: Option<&'static str>,
    pub view: View,
    /// The name that it has made since it last synced a folder.
    pub named: Option<Synced>,
    pub zeal: Zeal,
    pub stop: Arc<AtomicBool>,
    pub mailbox: Mailbox,
    pub usage: Usage,
    /// The most ticks that one of its steps takes.
    pace: u64,
    /// Whether news wakes it.
    is_idle: bool,
    due: Option<u64>,
}

/// What a process has cost.
#[derive(Clone, Default)]
pub struct Usage {
    pub sent_bytes: u64,
    pub messages: u64,
    pub files: BTreeSet<PathBuf>,
}

impl World {
    pub fn new(random: Rng, disk: Disk, caches: Caches, audit: Audit) -> Self {
        Self {
            random,
            disk,
            caches,
            local_disks: Vec::new(),
            opened_pipes: BTreeSet::new(),
            printed: Vec::new(),
            flaw: None,
            audit,
            processes: Vec::new(),
            groups: Vec::new(),
            faults: Vec::new(),
            struck: Vec::new(),
            calls: Tally::default(),
            most_calls: u64::MAX,
            has_locks: true,
            now: 0,
            agenda: BTreeSet::new(),
            trace: FixedState::default().build_hasher(),
            violation: None,
        }
    }

    /// Adds a process to `group`, which first runs at `start`.
    pub fn spawn(&mut self, group: usize, start: u64) -> Pid {
        let pid = self.processes.len();
        self.processes.push(Process {
            group,
            is_alive: true,
            is_blind: false,
            local_disk: self.local_disks.iter().copied().cycle().nth(pid),
            view: self.caches.place(&mut self.random),
            named: None,
            zeal: pick(
                &mut self.random,
                &[Zeal::Inline, Zeal::Odds(0), Zeal::Odds(3), Zeal::Odds(6)],
            ),
            stop: Arc::default(),
            mailbox: Mailbox::default(),
            usage: Usage::default(),
            pace: 4 << (self.random.u32(..3) * self.random.u32(..3)),
            is_idle: false,
            due: None,
        });
        self.schedule(pid, start);
        pid
    }

    /// Counts a call, lets the faults strike that are due, and says how the call is to end.
    pub fn enter(&mut self, pid: Pid, call: Call) -> Verdict {
        let process = &self.processes[pid];
        if self.groups[process.group].on_death == OnDeath::Exit
            && process.mailbox.knows_of_death(self.now)
        {
            self.kill([pid]);
        }
        if !self.processes[pid].is_alive {
            return Verdict::Refuse;
        }
        self.record((pid, call, self.now));
        let nth = self.calls.count(call);
        if self.calls.total() > self.most_calls {
            self.violate("the job makes calls without end".into());
        }
        let is_full = self.struck.contains(&Blow::DiskFull) && call.takes_space();
        let mut verdict = if is_full { Verdict::Full } else { Verdict::Go };
        let is_due = |fault: &Fault| (fault.call, fault.nth) == (call, nth);
        while let Some(due) = self.faults.iter().position(is_due) {
            let blow = self.faults.remove(due).blow;
            verdict = self.strike(pid, &blow).unwrap_or(verdict);
            self.struck.push(blow);
        }
        verdict
    }

    fn strike(&mut self, pid: Pid, blow: &Blow) -> Option<Verdict> {
        let members = self.groups[self.processes[pid].group].members.clone();
        let anyone = members[self.random.usize(..members.len())];
        match blow {
            Blow::Death => self.kill([pid]),
            Blow::DeathElsewhere => self.kill([anyone]),
            Blow::Kill => self.kill(members),
            Blow::PowerCut => self.kill_all(),
            Blow::Stop => self.processes[anyone].stop.store(true, Ordering::Relaxed),
            Blow::Error => return Some(Verdict::Fail),
            Blow::DiskFull => return Some(Verdict::Full),
            Blow::FalseError => return Some(Verdict::GoAndFail),
            Blow::Damage => self.disk.damage(".runs", &mut self.random),
            Blow::Edit(path, bytes) => self.disk.replace(path, &bytes.0, &mut self.random),
        }
        (!self.processes[pid].is_alive).then_some(Verdict::Fail)
    }

    /// From now on these processes' calls fail without effect, so they soon run to their ends.
    pub fn kill(&mut self, pids: impl IntoIterator<Item = Pid>) {
        let dies = |&pid: &Pid| std::mem::take(&mut self.processes[pid].is_alive);
        for pid in pids.into_iter().filter(dies).collect::<Vec<_>>() {
            self.disk.end_process(pid);
            self.schedule(pid, self.now);
            self.mourn(pid);
        }
    }

    fn kill_all(&mut self) {
        self.kill(0..self.processes.len());
    }

    /// Ends the launch, and fails the seed.
    pub fn violate(&mut self, what: String) {
        self.violation.get_or_insert(what);
        self.kill_all();
    }

    /// Adds to the trace, by which a replay is known to be exact.
    pub fn record(&mut self, event: impl Hash) {
        event.hash(&mut self.trace);
    }

    pub fn trace(&self) -> u64 {
        self.trace.finish()
    }

    /// When a step that `pid` begins now is over.
    pub fn after_step(&mut self, pid: Pid) -> u64 {
        self.now + self.random.u64(1..=self.processes[pid].pace)
    }

    /// Has `pid` run again once it has taken a step.
    pub fn occupy(&mut self, pid: Pid) {
        let end = self.after_step(pid);
        self.schedule(pid, end);
    }

    /// Has `pid` run again only when news reaches it.
    pub fn idle(&mut self, pid: Pid, next_news: Option<u64>) {
        self.processes[pid].is_idle = true;
        if let Some(time) = next_news {
            self.schedule(pid, time);
        }
    }

    /// Says that news reaches `pid` at `time`.
    pub fn wake(&mut self, pid: Pid, time: u64) {
        let process = &self.processes[pid];
        if process.is_idle && process.due.is_none_or(|due| time < due) {
            self.schedule(pid, time);
        }
    }

    /// The process whose turn it is.
    pub fn next(&mut self) -> Option<Pid> {
        let (time, pid) = self.agenda.pop_first()?;
        self.now = self.now.max(time);
        (self.processes[pid].is_idle, self.processes[pid].due) = (false, None);
        Some(pid)
    }

    fn schedule(&mut self, pid: Pid, time: u64) {
        if let Some(due) = self.processes[pid].due.replace(time) {
            self.agenda.remove(&(due, pid));
        }
        self.agenda.insert((time, pid));
    }
}

/// A process's way into the world. It is the process's transport and its storage.
#[derive(Clone)]
pub struct Node {
    pub world: Arc<Mutex<World>>,
    pub pid: Pid,
}

impl Node {
    /// What `act` allocates is the simulator's, and does not count as the process's.
    pub fn with<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        heap::charging(None, || act(&mut self.world.lock().unwrap()))
    }
}
