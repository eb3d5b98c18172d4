//! Runs the real stages of every process as a coroutine, one at a time, in the agenda's order.
//!
//! All share a rayon pool of one thread, which is this one. A process gives way only while the pool
//! has nothing queued, so no process ever runs, or waits for, another's work.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};
use std::{ptr, thread};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use qmsort::internals::budget::Grain;
use qmsort::internals::cluster::Rank;
use qmsort::internals::driver;
use qmsort::internals::launch::Platform;
use qmsort::{Job, Report, Result};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::heap;
use crate::world::{Node, World};

/// What `driver::run` returned, unless the process was dead by then.
pub type Outcome = Option<Result<Report>>;

thread_local! {
    static POOL: RefCell<Weak<ThreadPool>> = const { RefCell::new(Weak::new()) };
    static RUNNING: Cell<*const Yielder<(), ()>> = const { Cell::new(ptr::null()) };
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// Runs `test` on a new thread, which may call [`run`].
pub fn host<T: Send>(test: impl FnOnce() -> T + Send) -> T {
    let pool = Arc::new(ThreadPoolBuilder::new().num_threads(1).build().unwrap());
    pool.install(|| {
        POOL.set(Arc::downgrade(&pool));
        test()
    })
}

/// Runs all processes to their ends, each on the job of its group.
pub fn run(world: World, jobs: &[Job], grain: Grain) -> (World, Vec<Outcome>) {
    let world = Arc::new(Mutex::new(world));
    let (mut coroutines, mut outcomes) = (Vec::new(), Vec::new());
    loop {
        let mut locked = world.lock().unwrap();
        for pid in coroutines.len()..locked.processes.len() {
            let process = &locked.processes[pid];
            let mut job = jobs[process.group].clone();
            job.stop = process.stop.clone();
            job.local_scratch = process.local_disk.map(Into::into);
            let world = world.clone();
            let (node, seed) = (Node { world, pid }, locked.random.u64(..));
            coroutines.push(Some(start(node, job, grain, seed)));
            outcomes.push(None);
        }
        let Some(pid) = locked.next() else {
            match coroutines.iter().position(Option::is_some) {
                Some(pid) => locked.violate(format!("process {pid} waits for ever")),
                None => break,
            }
            continue;
        };
        drop(locked);
        let Some(mut coroutine) = coroutines[pid].take() else {
            continue;
        };
        match heap::charging(Some(pid), || coroutine.resume(())) {
            CoroutineResult::Yield(()) => coroutines[pid] = Some(coroutine),
            CoroutineResult::Return(outcome) => {
                outcomes[pid] = outcome;
                spare_stack(coroutine.into_stack());
            }
        }
    }
    let world = Arc::into_inner(world).expect("every process has let go of its files");
    (world.into_inner().unwrap(), outcomes)
}

/// Whether the running process may call [`give_way`].
pub fn may_give_way() -> bool {
    rayon_core::current_thread_has_pending_tasks() == Some(false) && !thread::panicking()
}

/// Returns when it is the running process's turn again.
pub fn give_way() {
    let yielder = RUNNING.get();
    // SAFETY: only a process calls this, and it has named its yielder, which lives as long as it does.
    unsafe { &*yielder }.suspend(());
    RUNNING.set(yielder);
}

pub fn take_stack() -> DefaultStack {
    SPARE_STACKS.with_borrow_mut(Vec::pop).unwrap_or_default()
}

pub fn spare_stack(stack: DefaultStack) {
    heap::charging(None, || {
        SPARE_STACKS.with_borrow_mut(|stacks| stacks.push(stack))
    });
}

fn start(node: Node, job: Job, grain: Grain, seed: u64) -> Coroutine<(), (), Outcome> {
    Coroutine::with_stack(take_stack(), move |yielder, ()| {
        RUNNING.set(yielder);
        let platform = Platform {
            storage: Arc::new(node.clone()),
            grain,
            seed,
        };
        let mut rank = Rank::new(Box::new(node.clone()));
        rank.use_pool(
            POOL.with_borrow(Weak::upgrade)
                .expect("this is a host's thread"),
        );
        let outcome = catch_unwind(AssertUnwindSafe(|| driver::run(&job, platform, &mut rank)));
        let outcome = node.with(|world| {
            if outcome.is_err() {
                world.violate(format!("process {} panicked", node.pid));
            }
            world.disk.end_process(node.pid);
            let was_alive = std::mem::take(&mut world.processes[node.pid].is_alive);
            outcome.ok().filter(|_| was_alive)
        });
        // Reads that nobody waits for still hold their files.
        while node.step_job() {}
        outcome
    })
}
