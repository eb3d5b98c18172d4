//! An allocator that knows which process each allocation is for, and so the peak of each.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::world::Pid;

const MOST_PROCESSES: usize = 1024;

/// The first account takes what is not measured.
static ACCOUNTS: [Account; MOST_PROCESSES + 1] = [const {
    Account {
        live_bytes: AtomicUsize::new(0),
        peak_bytes: AtomicUsize::new(0),
    }
}; MOST_PROCESSES + 1];

thread_local! {
    static IS_MEASURED: Cell<bool> = const { Cell::new(false) };
    static PAYER: Cell<usize> = const { Cell::new(0) };
}

struct Account {
    live_bytes: AtomicUsize,
    peak_bytes: AtomicUsize,
}

/// Measures the processes that this thread runs from now on. Only one thread may.
pub fn measure() {
    IS_MEASURED.set(true);
    for account in &ACCOUNTS {
        (account.peak_bytes).store(account.live_bytes.load(Relaxed), Relaxed);
    }
}

/// The most that any one process has held.
pub fn peak_bytes() -> usize {
    let peaks = ACCOUNTS
        .iter()
        .map(|account| account.peak_bytes.load(Relaxed));
    peaks.max().unwrap_or(0)
}

/// Runs `act` at the expense of a process, or of none.
pub fn charging<T>(pid: Option<Pid>, act: impl FnOnce() -> T) -> T {
    let payer = pid.filter(|_| IS_MEASURED.get()).map_or(0, |pid| pid + 1);
    let before = PAYER.replace(payer);
    let value = act();
    PAYER.set(before);
    value
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// `layout` with room at its end for its account's number, and where that is.
fn with_tag(layout: Layout) -> (Layout, usize) {
    layout.extend(Layout::new::<usize>()).unwrap()
}

// SAFETY: each allocation is the start of one of the system's, which is as aligned and longer.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let ((whole, tag), payer) = (with_tag(layout), PAYER.get());
        if payer > 0 {
            let account = &ACCOUNTS[payer];
            let before = account.live_bytes.fetch_add(layout.size(), Relaxed);
            account
                .peak_bytes
                .fetch_max(before + layout.size(), Relaxed);
        }
        // SAFETY: `whole` is not empty, and holds an aligned word at `tag`.
        unsafe {
            let start = System.alloc(whole);
            if !start.is_null() {
                start.add(tag).cast::<usize>().write(payer);
            }
            start
        }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        let (whole, tag) = with_tag(layout);
        // SAFETY: `alloc` made this allocation from the same layout, and wrote the tag.
        let payer = unsafe { start.add(tag).cast::<usize>().read() };
        if payer > 0 {
            ACCOUNTS[payer].live_bytes.fetch_sub(layout.size(), Relaxed);
        }
        // SAFETY: as above.
        unsafe { System.dealloc(start, whole) };
    }
}
